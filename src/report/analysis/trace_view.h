#pragma once

#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "report/store/store.h"

namespace prof {

/// Shows a report's trace as tracks on one clock. A report without a trace shows its gated launches instead.
class TraceView {
 public:
  struct Row {
    Process process;
    std::string title;
    bool simulated = false;
    std::optional<int64_t> track;  ///< This is its id in the store. A row without one shows `gated`.
    std::vector<TraceEvent> gated;
  };

  explicit TraceView(Store& store);

  const std::vector<Row>& rows() const { return rows_; }
  /// Returns the start of the earliest event.
  int64_t start_ns() const { return start_ns_; }
  /// Visits a row's events by their start. Each gets the first `subtrack`, or line within the row, on which it overlaps
  /// no earlier event. With `nested`, a push/pop range may also lie wholly inside an earlier event.
  void for_each_event(const Row& row, bool nested,
                      const std::function<void(const TraceEvent&, size_t subtrack)>& visit);

 private:
  void read_gates();

  Store& store_;
  std::vector<Row> rows_;
  int64_t start_ns_ = 0;
};

/// Returns true if a result or a track comes from the simulated driver.
bool is_simulated(Store& store);

bool has_notice(Store& store, std::string_view text);

/// A report gets this notice when --import's filters drop some of a GPU's events.
inline constexpr const char* kThinnedOutNotice =
    "Filters have left some of the GPUs' work out of this trace. Its time looks idle, and the trace has no sampled "
    "counters.";
bool is_thinned_out(Store& store);

}  // namespace prof
