#pragma once

#include <map>
#include <span>
#include <string>
#include <vector>

#include "code/operands.h"
#include "model/code.h"

namespace prof {

/// Finds the memory instructions that a stalled instruction waits for.
///
/// A warp has six scoreboards. A slow instruction raises one until its result is written, and another until it has read
/// its registers. A later instruction can wait for any of them. In Instruction::scoreboards, bits 0 to 2 number the
/// first and bits 3 to 5 the second, with 7 for none. Bits 6 to 11 are a mask of the scoreboards to wait for.
class Scoreboards {
 public:
  /// Why one instruction waits for another, with the most direct cause first.
  enum class Tie { kNeedsResult, kOverwritesAddress, kOverwritesInput, kOverwritesResult, kSharesScoreboard };

  struct Wait {
    size_t producer = 0;  ///< This indexes the instructions.
    Tie tie = Tie::kSharesScoreboard;
    unsigned register_number = 0;
  };

  /// The instructions are those of one function, and have to outlive this object.
  explicit Scoreboards(std::span<const Instruction> instructions);

  /// Searches backwards along every path that leads to the instruction. The most direct cause comes first.
  std::vector<Wait> waits_of(size_t index) const;
  /// Returns text such as "needs R4 from LDG at 0x01a0".
  std::string describe(const Wait& wait) const;

 private:
  Wait tie(size_t consumer, size_t producer) const;

  std::span<const Instruction> instructions_;
  std::vector<Operands> operands_;
  std::multimap<uint32_t, size_t> branches_;  ///< This maps an offset to the indices of the branches to it.
};

}  // namespace prof
