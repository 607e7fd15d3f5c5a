#pragma once

#include <cstdint>
#include <functional>
#include <string>
#include <vector>

namespace prof {

/// A launch that the page shows, described so that a new run of the same job can select it.
struct WantedLaunch {
  /// Says which of a rank's earlier launches `skip` counts.
  enum class Counting : uint8_t {
    kNone,      ///< The report does not tell how many came before.
    kSelected,  ///< It counts those that passed the run's own filters.
    kFunction,  ///< It counts those of the same function.
    kFunctionOnGpu,
  };

  std::string run;
  std::string function;  ///< It is empty for a whole graph or a range.
  Counting counting = Counting::kNone;
  uint64_t skip = 0;
  std::vector<int> ranks;  ///< These ranks make the launch after that many others.
};

struct RerunCommand {
  std::string text;  ///< It is empty if no command can be given.
  std::string note;  ///< It says why there is none, or that it selects more than the wanted launch.
  /// If `prof` ran below a launcher, one of these has to go in front. The report does not say which; the likeliest is
  /// first.
  std::vector<std::string> launchers;
};

using CommandFor = std::function<RerunCommand(const WantedLaunch&)>;

}  // namespace prof
