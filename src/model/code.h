#pragma once

#include <compare>
#include <cstdint>
#include <string>
#include <vector>

// A kernel's instructions, and what was measured of each.
namespace prof {

struct FunctionId {
  uint32_t module = 0;  ///< CUPTI's checksum of the cubin.
  std::string name;     ///< Mangled.

  auto operator<=>(const FunctionId&) const = default;
};

/// How often a warp was found at an instruction, for one reason.
struct Stall {
  std::string reason;
  uint64_t samples = 0;
  uint64_t not_issued = 0;  ///< Those in which its scheduler issued nothing else either.

  bool operator==(const Stall&) const = default;
};

struct InstructionCounts {
  uint32_t offset = 0;
  uint64_t executed = 0;  ///< By warps.
  uint64_t threads = 0;
  std::vector<Stall> stalls;

  uint64_t samples() const {
    uint64_t sum = 0;
    for (const Stall& stall : stalls) sum += stall.samples;
    return sum;
  }
  bool operator==(const InstructionCounts&) const = default;
};

struct FunctionCounts {
  FunctionId function;
  std::vector<InstructionCounts> instructions;  ///< By offset. Those with nothing to count are left out.

  bool operator==(const FunctionCounts&) const = default;
};

/// What is not known is empty, or 0.
struct Instruction {
  uint32_t offset = 0;
  std::string text;
  std::string file;
  uint32_t line = 0;
  uint32_t scoreboards = 0;  ///< See code/scoreboard.h.

  bool operator==(const Instruction&) const = default;
};

/// A function's instructions by offset or, in a message, a run of them.
struct Disassembly {
  FunctionId function;
  std::vector<Instruction> instructions;
};

struct SourceFile {
  std::string path;
  std::string text;
};

}  // namespace prof
