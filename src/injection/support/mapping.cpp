#include "injection/support/mapping.h"

#include <link.h>

#include <filesystem>
#include <span>

namespace prof {

Mapping mapping_at(uintptr_t address) {
  std::pair<uintptr_t, Mapping> search{address, {}};
  dl_iterate_phdr(
      [](dl_phdr_info* info, size_t /*size*/, void* state) {
        auto& [wanted, found] = *static_cast<decltype(search)*>(state);
        for (const auto& segment : std::span(info->dlpi_phdr, info->dlpi_phnum)) {
          if (segment.p_type != PT_LOAD || wanted - info->dlpi_addr - segment.p_vaddr >= segment.p_memsz) continue;
          std::error_code ignored;
          found = {*info->dlpi_name != 0 ? info->dlpi_name : std::filesystem::read_symlink("/proc/self/exe", ignored),
                   info->dlpi_addr};
          return 1;
        }
        return 0;
      },
      &search);
  return search.second;
}

}  // namespace prof
