#pragma once

#include <cstdint>
#include <optional>
#include <set>
#include <string>
#include <string_view>

namespace prof {

/// What the text of a SASS instruction says about it. Registers are the general ones, by number.
struct Operands {
  explicit Operands(std::string_view text);

  /// A global, local, texture or surface access: what a long scoreboard waits for.
  bool goes_to_memory() const;
  /// The next instruction may follow it.
  bool falls_through() const;

  std::string opcode;  ///< Without its modifiers.
  bool conditional = false;
  std::optional<uint32_t> target;  ///< Of a branch or call within the function.
  std::set<unsigned> written;
  std::set<unsigned> addresses;
  std::set<unsigned> inputs;  ///< The others that it reads.
};

}  // namespace prof
