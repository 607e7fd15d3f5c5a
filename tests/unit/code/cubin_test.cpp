#include "code/cubin.h"

#include <elf.h>
#include <gmock/gmock.h>

namespace prof {
namespace {

using testing::ElementsAre;

template <class Record>
std::string bytes_of(const Record& record) {
  return {reinterpret_cast<const char*>(&record), sizeof record};
}

/// Each symbol with its section's name, which is empty if it is undefined. One table holds all names.
std::string make_cubin(const std::vector<std::pair<std::string, std::string>>& symbols) {
  std::string names(1, '\0');
  const auto add_name = [&](const std::string& name) {
    const auto offset = static_cast<uint32_t>(names.size());
    names.append(name).push_back('\0');
    return offset;
  };
  std::vector<Elf64_Shdr> sections(3);
  std::string table;
  for (const auto& [name, section] : symbols) {
    table += bytes_of(
        Elf64_Sym{add_name(name), STT_OBJECT, 0, static_cast<uint16_t>(section.empty() ? 0 : sections.size())});
    sections.push_back({add_name(section)});
  }
  sections[1] = {.sh_type = SHT_STRTAB, .sh_offset = sizeof(Elf64_Ehdr), .sh_size = names.size()};
  sections[2] = {
      .sh_type = SHT_SYMTAB, .sh_offset = sizeof(Elf64_Ehdr) + names.size(), .sh_size = table.size(), .sh_link = 1};
  std::string image = bytes_of(Elf64_Ehdr{.e_ident = {ELFMAG0, ELFMAG1, ELFMAG2, ELFMAG3},
                                          .e_shoff = sections[2].sh_offset + table.size(),
                                          .e_shnum = static_cast<uint16_t>(sections.size()),
                                          .e_shstrndx = 1});
  image += names + table;
  for (const Elf64_Shdr& section : sections) image += bytes_of(section);
  return image;
}

TEST(Cubin, FindsTheStateOfAModule) {
  const CubinSymbols symbols = read_cubin(make_cubin({{"k", ".text.k"},
                                                      {"count", ".nv.global"},
                                                      {"seed", ".nv.global.init"},
                                                      {"$str", ".nv.global.init"},
                                                      {"peers", ".nv.constant3"},
                                                      {"vprintf", ""}}));
  EXPECT_THAT(symbols.kernels, ElementsAre("k"));
  EXPECT_THAT(symbols.variables, ElementsAre("count", "seed"));
  EXPECT_THAT(symbols.constants, ElementsAre("peers"));
  EXPECT_TRUE(symbols.prints);
  EXPECT_FALSE(symbols.uses_heap || symbols.uses_nvshmem);
  EXPECT_TRUE(read_cubin(make_cubin({{"malloc", ""}})).uses_heap);
  EXPECT_TRUE(read_cubin(make_cubin({{"nvshmemi_device_state_d", ".nv.constant3"}})).uses_nvshmem);
}

TEST(Cubin, ReadsNothingOutsideADamagedImage) {
  const std::string whole = make_cubin({{"count", ".nv.global"}});
  for (size_t at = 0; at < whole.size(); ++at) {
    const std::vector<char> cut(whole.begin(), whole.begin() + static_cast<ptrdiff_t>(at));
    EXPECT_TRUE(read_cubin({cut.data(), cut.size()}).variables.empty());
    std::string damaged = whole;
    damaged[at] = '\xff';
    EXPECT_LE(read_cubin(damaged).variables.size(), 1);
  }
}

}  // namespace
}  // namespace prof
