#pragma once

#include <map>
#include <span>
#include <string>
#include <vector>

#include "code/operands.h"
#include "model/code.h"

namespace prof {

/// Finds the memory instructions that another waits for.
///
/// A warp has six scoreboards. The compiler has a slow instruction raise one until its result has come, another
/// until it has read its registers, and a later instruction wait for some. In Instruction::scoreboards, bits 0 to 2
/// give the first and bits 3 to 5 the second, with 7 for none. Bits 6 to 11 are those to wait for.
class Scoreboards {
 public:
  /// From the plainest cause to the least.
  enum class Tie { kNeedsResult, kOverwritesAddress, kOverwritesInput, kOverwritesResult, kSharesScoreboard };

  struct Wait {
    size_t producer = 0;  ///< An index into the instructions.
    Tie tie = Tie::kSharesScoreboard;
    unsigned register_number = 0;
  };

  /// Keeps a view of the instructions, which are all of one function.
  explicit Scoreboards(std::span<const Instruction> instructions);

  /// Along every path that leads to the instruction, the plainest first.
  std::vector<Wait> waits_of(size_t index) const;
  /// As "needs R4 from LDG at 0x01a0".
  std::string describe(const Wait& wait) const;

 private:
  Wait tie(size_t consumer, size_t producer) const;

  std::span<const Instruction> instructions_;
  std::vector<Operands> operands_;
  std::multimap<uint32_t, size_t> branches_;  ///< By their targets.
};

}  // namespace prof
