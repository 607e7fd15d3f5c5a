#pragma once

#include <cmath>
#include <cstddef>
#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "report/analysis/presentation.h"

namespace prof {

/// One figure in the baseline and now.
struct Change {
  double before = 0;
  double now = 0;
  double noise = 0;  ///< The two runs' own variation could explain a difference of this much.

  double difference() const { return now - before; }
  bool is_real() const { return std::abs(difference()) > noise; }
  /// Returns nothing if it was 0 and is not now.
  std::optional<double> percent() const {
    if (before == now) return 0;
    if (before == 0) return std::nullopt;
    return 100 * difference() / std::abs(before);
  }
};

/// The step, or one of its parts on the average rank.
struct PartChange {
  std::string name;
  int depth = 0;  ///< It is a part of the nearest row above that has a lower depth.
  Change time_ns;
};

struct MetricChange {
  std::string name;
  std::string label;
  std::string unit;
  Change median;  ///< This is over the kernel's results on all ranks.
};

/// A kernel, collective, copy or fill that either report has.
struct WorkChange {
  enum class Presence : uint8_t { kBoth, kNew, kGone };

  std::string name;
  /// This has a collective's description, and the grid and block of results. It may be empty.
  std::string detail;
  /// If the baseline has another name or detail for this work, this gives those that differ.
  std::string detail_before;
  Presence presence = Presence::kBoth;
  bool communicates = false;  ///< Its times are then without the waiting, where that is known.
  Change calls;
  Change time_ns;                     ///< All the calls take this long together.
  std::vector<MetricChange> metrics;  ///< Only results have these. They are all that both reports have.
  std::string remark;                 ///< This says if NCCL has chosen another algorithm or protocol.
};

/// How a report differs from a baseline.
struct Comparison {
  /// What the calls and times of `works` cover.
  enum class Span : uint8_t {
    kStep,    ///< They are for one step of the average rank.
    kTrace,   ///< They are sums over the whole trace and all ranks, as one of the two has no step.
    kLaunch,  ///< They are for one launch of each kernel, as one of the two reports does not know the step.
  };

  std::vector<std::string> verdict;   ///< It has at least one sentence, and the first gives the overall figure.
  std::vector<std::string> remarks;   ///< A reader has to know these before trusting the numbers.
  std::vector<std::string> commands;  ///< These made the baseline and the report. It is empty if one is not known.
  std::vector<PartChange> parts;      ///< It is empty unless both reports have a trace with a step.
  bool compares_traces = false;
  Span span = Span::kLaunch;
  /// These are from the traces if both reports have one, and else from the results. They are sorted by the time that
  /// they account for, and those that are within the noise come last.
  std::vector<WorkChange> works;
  size_t changed_works = 0;  ///< This many of the `works` are beyond the noise.
  /// These are the kernels that have results in either report, sorted in the same way. Only they have metrics.
  std::vector<WorkChange> results;
  bool simulated = false;
};

/// The style says which metrics are compared, and how they are labelled.
Comparison compare_reports(Store& store, Store& baseline, const PageStyle& style);

}  // namespace prof
