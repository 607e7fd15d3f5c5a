#include "code/scoreboard.h"

#include <fmt/format.h>

#include <algorithm>

namespace prof {
namespace {

constexpr unsigned kScoreboards = 6;

/// Returns a mask of the scoreboards that the instruction raises.
unsigned raised_by(const Instruction& instruction) {
  return (1U << (instruction.scoreboards & 7) | 1U << (instruction.scoreboards >> 3 & 7)) & ((1U << kScoreboards) - 1);
}

unsigned awaited_by(const Instruction& instruction) { return instruction.scoreboards >> kScoreboards; }

/// "DEPBAR.LE SB0, 0x1" waits for all instructions that raised scoreboard 0 except the latest.
unsigned partly_awaited_by(const Instruction& instruction) {
  unsigned mask = 0;
  for (unsigned number = 0; number < kScoreboards; ++number) {
    if (instruction.text.find(fmt::format("DEPBAR.LE SB{}", number)) != std::string::npos) mask |= 1U << number;
  }
  return mask;
}

}  // namespace

Scoreboards::Scoreboards(std::span<const Instruction> instructions) : instructions_(instructions) {
  for (const Instruction& instruction : instructions) {
    if (const auto target = operands_.emplace_back(instruction.text).target)
      branches_.emplace(*target, operands_.size() - 1);
  }
}

std::vector<Scoreboards::Wait> Scoreboards::waits_of(size_t index) const {
  std::vector<std::pair<size_t, unsigned>> paths;
  const auto step_back = [&](size_t from, unsigned mask) {
    if (from > 0 && operands_[from - 1].falls_through()) paths.emplace_back(from - 1, mask);
    for (auto [branch, end] = branches_.equal_range(instructions_[from].offset); branch != end; ++branch)
      paths.emplace_back(branch->second, mask);
  };
  step_back(index, awaited_by(instructions_[index]) | partly_awaited_by(instructions_[index]));
  std::map<size_t, unsigned> followed;
  std::set<size_t> producers;
  while (!paths.empty()) {
    const size_t at = paths.back().first;
    const unsigned mask = paths.back().second & ~followed[at];
    paths.pop_back();
    if (mask == 0) continue;
    followed[at] |= mask;
    if ((raised_by(instructions_[at]) & mask) != 0 && operands_[at].goes_to_memory()) producers.insert(at);
    step_back(at, mask & ~awaited_by(instructions_[at]));
  }
  std::vector<Wait> waits;
  // Among equal causes the latest producer comes first, as it is the last to finish.
  std::for_each(producers.rbegin(), producers.rend(), [&](size_t producer) { waits.push_back(tie(index, producer)); });
  std::ranges::stable_sort(waits, {}, &Wait::tie);
  return waits;
}

Scoreboards::Wait Scoreboards::tie(size_t consumer, size_t producer) const {
  const Operands& later = operands_[consumer];
  const Operands& earlier = operands_[producer];
  for (const auto& [ours, theirs, kind] : {std::tuple{&later.inputs, &earlier.written, Tie::kNeedsResult},
                                           {&later.addresses, &earlier.written, Tie::kNeedsResult},
                                           {&later.written, &earlier.addresses, Tie::kOverwritesAddress},
                                           {&later.written, &earlier.inputs, Tie::kOverwritesInput},
                                           {&later.written, &earlier.written, Tie::kOverwritesResult}}) {
    const auto common = std::find_first_of(ours->begin(), ours->end(), theirs->begin(), theirs->end());
    if (common != ours->end()) return {producer, kind, *common};
  }
  return {producer};
}

std::string Scoreboards::describe(const Wait& wait) const {
  const std::string who =
      fmt::format("{} at {:#06x}", operands_[wait.producer].opcode, instructions_[wait.producer].offset);
  switch (wait.tie) {
    case Tie::kNeedsResult:
      return fmt::format("needs R{} from {}", wait.register_number, who);
    case Tie::kOverwritesAddress:
      return fmt::format("overwrites R{}, from which {} has yet to take its address", wait.register_number, who);
    case Tie::kOverwritesInput:
      return fmt::format("overwrites R{}, from which {} has yet to take its data", wait.register_number, who);
    case Tie::kOverwritesResult:
      return fmt::format("overwrites R{}, which {} has yet to write", wait.register_number, who);
    default:
      return fmt::format("waits on the scoreboard of {}, on behalf of a later instruction", who);
  }
}

}  // namespace prof
