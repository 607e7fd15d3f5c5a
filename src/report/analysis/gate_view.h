#pragma once

#include <optional>
#include <string>
#include <vector>

#include "model/traffic.h"
#include "report/store/store.h"

namespace prof {

/// Compares one piece of work across the ranks. Times are in nanoseconds, and are empty where they are not known.
struct GateView {
  struct Rank {
    int rank = 0;
    std::string host;
    std::optional<double> late;  ///< The rank arrived this long after the median rank.
    std::optional<double> duration;
    /// The rank waited this long for the last to arrive, as it would without a gate, and then within the kernel.
    std::optional<double> waiting;
    std::optional<double> work;
    std::optional<uint64_t> bytes;  ///< Ranks may differ in this, as in an uneven all-to-all.
  };

  std::optional<uint64_t> gate;
  std::string kernel;
  std::optional<Traffic> traffic;  ///< This is the first rank's.
  bool communicates = false;
  bool shares_gpu = false;
  size_t launches = 0;       ///< The arrival times are medians over this many launches.
  bool is_start_up = false;  ///< Those were the ranks' first gates, which show only how they started up.
  std::optional<double> skew;
  std::optional<double> shortest;
  std::vector<Rank> ranks;
};

GateView view_gate(const std::vector<Result>& results, Store& store);

/// Returns the duration metric or, if the result lacks it, the median duration of its launches.
std::optional<double> duration_of(const Result& result);
bool shares_gpu(const std::vector<Result>& results);

}  // namespace prof
