#include "injection/stacks/symbols.h"

#include <dwarf.h>
#include <elfutils/libdwfl.h>

#include <map>
#include <string>
#include <vector>

namespace {

// Debug files are found by build id alone: the standard search may ask a debuginfod server, and stall a launch.
constexpr Dwfl_Callbacks kCallbacks{.find_debuginfo = dwfl_build_id_find_debuginfo};

/// Returns null if the file cannot be read. Files stay open until the process ends.
Dwfl_Module* module_of(const char* path) {
  static auto* const modules = new std::map<std::string, Dwfl_Module*>();
  const auto [entry, added] = modules->try_emplace(path);
  if (Dwfl* session = added ? dwfl_begin(&kCallbacks) : nullptr) {
    entry->second = dwfl_report_elf(session, path, path, -1, 0, true);
    dwfl_report_end(session, nullptr, nullptr);
    if (entry->second == nullptr) dwfl_end(session);
  }
  return entry->second;
}

Dwarf_Die* unit_at(Dwfl_Module* module, Dwarf_Addr address, Dwarf_Addr& bias) {
  Dwarf_Die* unit = dwfl_module_addrdie(module, address, &bias);
  if (unit != nullptr && dwarf_haspc(unit, address - bias) > 0) return unit;
  // Clang writes no index of addresses.
  for (unit = nullptr; (unit = dwfl_module_nextcu(module, unit, &bias)) != nullptr;) {
    if (dwarf_haspc(unit, address - bias) > 0) break;
  }
  return unit;
}

const char* symbol_of(Dwarf_Die& function) {
  Dwarf_Attribute attribute;
  const char* name = dwarf_formstring(dwarf_attr_integrate(&function, DW_AT_linkage_name, &attribute));
  return name != nullptr ? name : dwarf_diename(&function);
}

Dwarf_Word number_of(Dwarf_Die& die, unsigned name) {
  Dwarf_Attribute attribute;
  Dwarf_Word number = 0;
  dwarf_formudata(dwarf_attr(&die, name, &attribute), &number);
  return number;
}

/// Adds the functions that were inlined at the address, innermost first. Returns false if no code below `parent` is
/// there. dwarf_getscopes would miss functions that link-time optimisation took from another unit.
bool find_inlined(Dwarf_Die& parent, Dwarf_Addr address, std::vector<Dwarf_Die>& inlined) {
  Dwarf_Die child;
  for (int end = dwarf_child(&parent, &child); end == 0; end = dwarf_siblingof(&child, &child)) {
    const bool holds = dwarf_haspc(&child, address) > 0;
    const bool is_inlined = dwarf_tag(&child) == DW_TAG_inlined_subroutine;
    // A lambda's code is described inside the function that defines it, but lies outside.
    const bool inside = (holds || !is_inlined) && find_inlined(child, address, inlined);
    if (holds && is_inlined) inlined.push_back(child);
    if (holds || inside) return true;
  }
  return false;
}

}  // namespace

void prof_describe_address(const char* path, uint64_t address, ProfFrameSink sink, void* user) {
  Dwfl_Module* module = module_of(path);
  if (module == nullptr) return sink(user, nullptr, nullptr, 0);
  const char* file = nullptr;
  int line = 0;
  Dwarf_Addr bias = 0;
  if (Dwarf_Die* unit = unit_at(module, address, bias)) {
    if (Dwarf_Line* row = dwarf_getsrc_die(unit, address - bias)) {
      file = dwarf_linesrc(row, nullptr, nullptr);
      dwarf_lineno(row, &line);
    }
    Dwarf_Files* files = nullptr;
    dwarf_getsrcfiles(unit, &files, nullptr);
    std::vector<Dwarf_Die> inlined;
    find_inlined(*unit, address - bias, inlined);
    for (Dwarf_Die& scope : inlined) {
      sink(user, symbol_of(scope), file, line);
      file = dwarf_filesrc(files, number_of(scope, DW_AT_call_file), nullptr, nullptr);
      line = static_cast<int>(number_of(scope, DW_AT_call_line));
    }
  }
  GElf_Off offset = 0;
  GElf_Sym symbol{};
  const char* name = dwfl_module_addrinfo(module, address, &offset, &symbol, nullptr, nullptr, nullptr);
  // In a stripped file, the nearest symbol belongs to some other function.
  sink(user, offset < symbol.st_size ? name : nullptr, file, line);
}
