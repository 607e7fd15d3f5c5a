#include "injection/support/host_memory.h"

#include <link.h>
#include <sched.h>

#include <algorithm>
#include <atomic>
#include <filesystem>
#include <fstream>
#include <optional>
#include <thread>

#include "injection/support/threads.h"

namespace prof {
namespace {

/// Reads the number that follows the word in the file or, with no word, the file's first number.
std::optional<uint64_t> number_in(const std::filesystem::path& path, const std::string& word = "") {
  std::ifstream file(path);
  for (std::string read; !word.empty() && file >> read && read != word;) {
  }
  uint64_t number = 0;
  return file >> number ? std::optional(number) : std::nullopt;
}

/// Checks the control group and all its parents, as Slurm sets the limit on the job, several levels up.
uint64_t room_in_groups(const std::filesystem::path& root, std::filesystem::path group, const char* limit_file,
                        const char* usage_file) {
  uint64_t room = UINT64_MAX;
  for (;; group = group.parent_path()) {
    const auto folder = root / group.relative_path();
    if (const auto limit = number_in(folder / limit_file)) {
      const uint64_t cached = number_in(folder / "memory.stat", "inactive_file").value_or(0);
      const uint64_t used = std::max(number_in(folder / usage_file).value_or(0), cached) - cached;
      room = std::min(room, *limit - std::min(used, *limit));
    }
    if (!group.has_relative_path()) return room;
  }
}

}  // namespace

uint64_t host_room_bytes() {
  uint64_t room = 1024 * number_in("/proc/meminfo", "MemAvailable:").value_or(0);
  std::ifstream groups("/proc/self/cgroup");
  for (std::string id, controllers, group;
       std::getline(groups, id, ':') && std::getline(groups, controllers, ':') && std::getline(groups, group);) {
    if (controllers.empty()) {
      room = std::min(room, room_in_groups("/sys/fs/cgroup", group, "memory.max", "memory.current"));
    } else if (controllers == "memory") {
      room = std::min(room,
                      room_in_groups("/sys/fs/cgroup/memory", group, "memory.limit_in_bytes", "memory.usage_in_bytes"));
    }
  }
  return room;
}

std::vector<std::unique_ptr<char[]>> allocate_paged_in(std::span<const size_t> sizes) {
  constexpr size_t kPageBytes = 4096;
  constexpr size_t kMostThreads = 8;
  constexpr size_t kLeastBuffersPerThread = 16;
  std::vector<std::unique_ptr<char[]>> buffers;
  buffers.reserve(sizes.size());
  for (const size_t size : sizes) buffers.push_back(std::make_unique_for_overwrite<char[]>(size));

  std::atomic<size_t> next = 0;
  const auto touch = [&] {
    for (size_t i = 0; (i = next++) < sizes.size();) {
      for (size_t offset = 0; offset < sizes[i]; offset += kPageBytes) buffers[i][offset] = 0;
    }
  };
  cpu_set_t cores{};
  sched_getaffinity(0, sizeof cores, &cores);
  const size_t threads =
      std::min({kMostThreads, static_cast<size_t>(CPU_COUNT(&cores)), sizes.size() / kLeastBuffersPerThread});
  const SignalsBlocked blocked;
  std::vector<std::jthread> helpers;
  for (size_t i = 1; i < threads; ++i) helpers.emplace_back(touch);
  touch();
  helpers.clear();  // Joins them.
  return buffers;
}

LoadedFile loaded_file_at(uintptr_t address) {
  std::pair<uintptr_t, LoadedFile> search{address, {}};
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
