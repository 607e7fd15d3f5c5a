#pragma once

#include <compare>
#include <cstdint>
#include <string>
#include <vector>

// These describe a kernel's instructions, and what was measured for each.
namespace prof {

struct FunctionId {
  uint32_t module = 0;  ///< This is CUPTI's checksum of the cubin.
  std::string name;     ///< The name is mangled.

  auto operator<=>(const FunctionId&) const = default;
};

/// Counts how often a warp was sampled at one instruction with one stall reason.
struct Stall {
  std::string reason;
  uint64_t samples = 0;
  uint64_t not_issued = 0;  ///< In this many of the samples, the warp's scheduler issued nothing else either.

  bool operator==(const Stall&) const = default;
};

struct InstructionCounts {
  uint32_t offset = 0;
  uint64_t executed = 0;  ///< Warps executed the instruction this many times.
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
  std::vector<InstructionCounts> instructions;  ///< They are sorted by offset. Those with no counts are left out.

  bool operator==(const FunctionCounts&) const = default;
};

/// One SASS instruction. A field that is not known is empty or 0.
struct Instruction {
  uint32_t offset = 0;
  std::string text;
  std::string file;
  uint32_t line = 0;
  uint32_t scoreboards = 0;  ///< code/scoreboard.h explains the bits.

  bool operator==(const Instruction&) const = default;
};

/// A function's instructions, sorted by offset. One message may carry only a part of them.
struct Disassembly {
  FunctionId function;
  std::vector<Instruction> instructions;
};

struct SourceFile {
  std::string path;
  std::string text;
};

}  // namespace prof
