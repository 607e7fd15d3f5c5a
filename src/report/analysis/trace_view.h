#pragma once

#include <functional>
#include <string>
#include <vector>

#include "report/store/store.h"

namespace prof {

/// A report's trace or, if it has none, its gated launches, as tracks on one clock.
class TraceView {
 public:
  struct Row {
    Process process;
    std::string title;
    bool simulated = false;
  };

  /// One kernel's or copy's name, over all ranks.
  struct Total {
    std::string name;
    std::string kind;
    uint64_t calls = 0;
    double total_ns = 0;
    double least_rank_ns = 0;
    double greatest_rank_ns = 0;
    int busiest_rank = 0;
  };

  explicit TraceView(Store& store);

  const std::vector<Row>& rows() const { return rows_; }
  /// The earliest event's.
  int64_t start_ns() const { return start_ns_; }
  /// By their start. `lane` is the first on which the event lies beside the earlier ones, or inside one if `nested`.
  void for_each_event(size_t row, bool nested, const std::function<void(const TraceEvent&, size_t lane)>& visit);
  /// The most time first.
  std::vector<Total> totals();

 private:
  void read_gates();

  Store& store_;
  std::vector<Row> rows_;
  std::vector<int64_t> tracks_;
  std::vector<std::vector<TraceEvent>> gates_;
  int64_t start_ns_ = 0;
};

}  // namespace prof
