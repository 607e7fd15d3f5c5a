#pragma once

#include <algorithm>
#include <functional>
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
  };

  explicit TraceView(Store& store);

  const std::vector<Row>& rows() const { return rows_; }
  /// Returns the start of the earliest event.
  int64_t start_ns() const { return start_ns_; }
  /// Visits a row's events by their start. Each gets the first `lane`, or line within the row, on which it overlaps no
  /// earlier event. With `nested`, a push/pop range may also lie wholly inside an earlier event.
  void for_each_event(size_t row, bool nested, const std::function<void(const TraceEvent&, size_t lane)>& visit);
  bool simulated() const { return std::ranges::any_of(rows_, &Row::simulated); }

 private:
  void read_gates();

  Store& store_;
  std::vector<Row> rows_;
  std::vector<int64_t> tracks_;
  std::vector<std::vector<TraceEvent>> gates_;
  int64_t start_ns_ = 0;
};

}  // namespace prof
