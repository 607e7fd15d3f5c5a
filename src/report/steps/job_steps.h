#pragma once

#include <optional>
#include <vector>

#include "report/steps/stragglers.h"

namespace prof {

/// One piece of work over all the ranks that do it. Times are in nanoseconds.
struct WorkRow {
  struct Member {
    size_t rank = 0;  ///< This indexes JobSteps::ranks, and `work` that rank's works.
    size_t work = 0;
  };
  /// The median durations with no communication running, and beside it, on the ranks that have run it both ways.
  struct Overlap {
    double alone = 0;
    double beside = 0;
    double per_step = 0;  ///< The difference adds up to this much in a step of the average rank.
  };

  uint64_t key = 0;
  const EventName* name = nullptr;
  bool shape_varies = false;
  std::vector<Member> members;
  double share = 0;  ///< This is its share of the average rank's step. Work that overlaps makes the shares exceed 1.
  double calls = 0;  ///< A rank that does it runs it this often in a step.
  double each = 0;   ///< This is the median duration.
  std::optional<Overlap> overlap;
  std::optional<double> transfer;  ///< This is a collective's median duration from its last rank's arrival on.
  std::optional<double> bus_bytes_a_second;  ///< This is reckoned over `transfer`.
  /// There is one for each of JobSteps::sampled_metrics, from the rank that has the median value.
  std::vector<Estimate> estimates;
};

struct GpuSharing {
  size_t most_on_a_gpu = 1;
  std::vector<size_t> ranks;  ///< These have a GPU in common with another.
  bool is_certain = true;     ///< Without UUIDs, all that is known is that the hosts and device numbers are equal.
};

/// All that a trace says about a job's steps.
struct JobSteps {
  std::vector<RankSteps> ranks;  ///< Each has at least one step or slice.
  /// If false, most ranks repeat no sequence of launches, and their "steps" are slices of time.
  bool has_step = false;
  double step_ns = 0;
  std::vector<WorkRow> works;                ///< The greatest share comes first.
  std::vector<std::string> sampled_metrics;  ///< Some rank has samples of these that can be used.
  GpuSharing sharing;
  Waiting waiting;
  Stragglers stragglers;
  bool is_cut_short = false;  ///< A process had more events than are analysed.
  bool lacks_work = false;    ///< NVTX filters have left launches out of the trace.
  bool has_trace = true;
};

/// Numbers the ranks' steps alike, follows the waiting, and finds the stragglers.
JobSteps join_ranks(std::vector<RankSteps> ranks);

}  // namespace prof
