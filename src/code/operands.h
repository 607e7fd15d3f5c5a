#pragma once

#include <cstdint>
#include <optional>
#include <set>
#include <string>
#include <string_view>

namespace prof {

/// What the text of a SASS instruction says about it. Only general registers are tracked, by number.
struct Operands {
  explicit Operands(std::string_view text);

  /// Returns true for a global, local, texture or surface access, which is what a long scoreboard waits for.
  bool goes_to_memory() const;
  /// Returns true if the next instruction in the listing can run right after this one.
  bool falls_through() const;

  std::string opcode;  ///< It has no modifiers: "LDG" for "LDG.E.64".
  bool conditional = false;
  std::optional<uint32_t> target;  ///< A branch or call within the function goes to this offset.
  std::set<unsigned> written;
  std::set<unsigned> addresses;  ///< It reads these registers to form an address.
  std::set<unsigned> inputs;     ///< It reads these registers as data.
};

}  // namespace prof
