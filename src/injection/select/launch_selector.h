#pragma once

#include <atomic>
#include <memory>
#include <optional>

#include "filter/quota.h"
#include "filter/selection.h"
#include "filter/time_window.h"
#include "filter/window.h"
#include "injection/context/context.h"
#include "injection/graphs/graph_plan.h"
#include "injection/select/filter_stats_collector.h"
#include "injection/select/top_selection.h"
#include "passes/work_model.h"

namespace prof {

/// What is about to be launched: a kernel, a graph or one of its nodes, or the first of those in a range.
struct LaunchInfo {
  const LaunchCall& call;
  const char* symbol = nullptr;  ///< The mangled name of a kernel or node.
  uint32_t correlation_id = 0;
  Workload workload = Workload::kKernel;
  const GraphPlan* plan = nullptr;
  size_t node = 0;
  /// The stream that a node's graph was launched on. The node itself may run on one of ours.
  CUstream graph_stream = nullptr;
  const KernelName* name = nullptr;  ///< The name of a graph or range. -k is not applied to it.
  /// If set, the launch has yet to come, and will serve these NCCL calls. See DeviceGroup.
  const std::vector<NcclCall>* foreseen_calls = nullptr;
  bool is_only_counted = false;   ///< No CUDA call may be made now, so the launch cannot be gated or measured.
  bool is_before_window = false;  ///< The launch counts as made before the end of --delay, whatever the time is by now.
};

/// A launch that has passed the filters.
struct FilteredLaunch {
  /// Says how the launch takes part. Whatever its role, it is paired with a launch of each other rank.
  enum class Role {
    kFull,
    kContinueOnly,  ///< --kernel-id or --duration lets it open no result, but it may carry a pass for an earlier one.
    kSyncOnly,      ///< It waits at its gate, for the sake of the ranks that measure.
    kSkipped,       ///< -s, --launch-skip-before-match or --delay lets it go ahead at once.
  };

  Launch launch;
  Traits traits;
  /// If the launch's position in its range or graph is part of its key, this is the key without that position.
  std::optional<WorkKey> alias;
  Selection::Gating gating = Selection::Gating::kNone;
  Role role = Role::kFull;
  bool is_sync_only = false;  ///< --ranks or --devices leaves it out, whether or not it is also skipped.
  Quota::Scope scope = 0;
  uint64_t index = 0;  ///< Counts the process's launches that passed the filters.
  bool has_stacks = false;
  /// By this rank's clock it comes before the end of --delay, or after that of --duration. The other ranks may have
  /// made the same launch on the other side of that edge, so its gate has to know.
  bool is_before_window = false;
  bool is_after_window = false;
};

/// Takes a process's launches through the filters and the counts. Any thread may use it.
class LaunchSelector {
 public:
  explicit LaunchSelector(Rank& rank);

  /// Counts --delay and --duration from the rank's new start. No other thread may be using the selector.
  void follow_start();
  Window& window() { return window_; }
  /// Returns when --duration ends, as far as is known by now.
  Instant window_end();
  /// These tell of a launch inside the window: that it goes to its gate, and that the gate may open results.
  void note_arrival();
  void note_open_gate();
  /// True during --delay, and while --top still traces.
  bool is_before_window() const { return is_in_delay() || (top_ && top_->is_tallying()); }
  bool is_in_delay() const { return settings_.delay_s > 0 && Clock::now() < time_window_.begin; }
  /// Returns null without --top.
  TopSelection* top() { return top_.get(); }
  FilterStatsCollector& filter_stats() { return filter_stats_; }

  /// True if the kernel's name, the window or NVTX rules the launch out, and nothing else has to see it.
  bool rejects_at_once(CUfunction function, const char* symbol);
  /// Returns nothing if the launch is not selected.
  std::optional<FilteredLaunch> filter(Context& context, const LaunchInfo& info);
  bool passes(const KernelName& name) const { return selection_.passes(name); }
  /// False if no node of the graph can be selected now. Its nodes have then been counted.
  bool may_select(const GraphPlan& plan);
  /// Fills in what only a result needs, such as call stacks. Call it on the launching thread.
  void describe(const Context& context, const LaunchInfo& info, FilteredLaunch& filtered);

  /// True if the launch could open a result without exceeding -c.
  bool may_open(const FilteredLaunch& filtered);
  /// True if the user has asked for certain launches, rather than for the first that come.
  bool picks_launches() const;
  /// Counts a new result against -c, and returns its number. Returns nothing if -c has been reached meanwhile.
  std::optional<uint64_t> take(const FilteredLaunch& filtered);
  /// Returns the number for a result that -c does not count.
  uint64_t number();
  /// True if -c lets no launch in these contexts open a result. It does not consider --duration.
  bool exhausted(const std::vector<Context*>& contexts);
  bool rank_collects() const { return rank_.may_be_in(selection_.ranks); }

 private:
  /// True if --delay rules the launch out, and neither a gate nor a count has to know of it.
  bool waits_for_delay() const;
  /// Counts a launch against --launch-skip-before-match, and returns true if that skips it.
  bool comes_early();
  bool passes_nvtx();
  void add_stacks(FilteredLaunch& filtered);
  /// Applies the filters after -k. Returns why the launch is rejected or, if it is not, fills in `filtered`.
  std::optional<RejectReason> apply_filters(Context& context, const LaunchInfo& info, const KernelName& name,
                                            bool early, std::optional<FilteredLaunch>& filtered);
  void add_traits(const LaunchInfo& info, FilteredLaunch& filtered) const;
  /// Gives the launch its role, and returns why that is not kFull.
  std::optional<RejectReason> assign_role(Context& context, const LaunchInfo& info, FilteredLaunch& filtered,
                                          bool early);

  Rank& rank_;
  const Settings& settings_;
  const Selection selection_;
  const bool has_shortcut_;  ///< The settings let `rejects_at_once` decide.
  Window window_;
  TimeWindow time_window_;
  const std::unique_ptr<TopSelection> top_;
  FilterStatsCollector filter_stats_;
  std::atomic<uint64_t> early_launches_ = 0;

  Mutex mutex_{LockLevel::kLeaf};
  GatedWindowEnd window_end_{settings_, time_window_};
  Quota quota_;
  Tally invocations_;
  uint64_t launches_ = 0;
  uint64_t results_ = 0;
};

}  // namespace prof
