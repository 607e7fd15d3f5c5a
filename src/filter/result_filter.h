#pragma once

#include <map>
#include <tuple>
#include <unordered_set>

#include "filter/quota.h"
#include "filter/selection.h"
#include "model/filter_stats.h"
#include "model/result.h"

namespace prof {

/// Applies the filters to a stored report. Each result counts as one launch, and the counts start anew in each process.
class ResultFilter {
 public:
  explicit ResultFilter(const Settings& settings) : settings_(settings), selection_(settings) {}

  /// A process's results have to come in the order of their launches.
  bool passes(const Result& result);
  /// Describes the results that did not pass.
  const FilterStats& filter_stats() const { return filter_stats_; }

 private:
  struct Counts {
    Quota quota;
    uint64_t results = 0;
    Tally invocations;
  };

  std::optional<RejectReason> reject_reason(const Result& result);

  Settings settings_;
  Selection selection_;
  std::map<std::tuple<std::string, int, std::string, int>, Counts> counts_;
  FilterStats filter_stats_;
  std::unordered_set<uint64_t> noted_;
  size_t noted_bytes_ = 0;
};

}  // namespace prof
