#pragma once

#include <optional>
#include <span>
#include <string>
#include <vector>

#include "metrics/advice.h"
#include "metrics/collective.h"
#include "model/result.h"

namespace prof {

/// Returns true if the kernel is known to exchange data with other ranks, and so may wait for them.
bool communicates(const Result& result);

class Readings;

struct RuleInfo {
  /// A limit of an earlier kind explains one of a later kind: strided loads saturate the DRAM, which stalls the warps.
  enum class Depth { kCause, kSaturation, kParallelism, kSymptom };
  /// Which results a rule applies to. Most exclude kernels that communicate, as polling for a peer would set them off.
  enum class Scope { kLocalWork, kLocalKernels, kAnyWork, kCollectives };

  /// It returns nothing if it has nothing to say, and leaves Advice::rule for its caller to fill in.
  std::optional<Advice> (*check)(Readings&);
  Depth depth;
  Scope scope;
  std::string id;
  std::vector<std::string> aliases;  ///< Users may type these names too.
  std::string finds;
  std::vector<std::string> sections;  ///< The rule is about the first of these, and needs metrics from all of them.
  std::string cause;                  ///< Its limits have this Advice::cause, unless they name their own.
};

/// Returns the rules in the order of their depth.
const std::vector<RuleInfo>& list_rules();

/// Applies the `chosen` rules, or else all that are about a section which the result has. Limits come first.
/// A rule that was chosen by name always says which metric it lacks. `timing` is set if the result communicates.
std::vector<Advice> advise(const Result& result, const std::optional<CollectiveTiming>& timing,
                           std::span<const std::string> chosen);

}  // namespace prof
