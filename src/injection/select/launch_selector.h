#pragma once

#include <atomic>
#include <mutex>
#include <optional>

#include "filter/quota.h"
#include "filter/selection.h"
#include "filter/window.h"
#include "injection/context/context.h"
#include "injection/graphs/graph_plan.h"
#include "injection/select/filter_stats_collector.h"
#include "passes/work_model.h"

namespace prof {

/// What is about to be launched: a kernel, a graph or one of its nodes, or the first of those in a range.
struct LaunchInfo {
  const LaunchCall& call;
  const char* symbol = nullptr;  ///< Of a kernel or node.
  uint32_t correlation_id = 0;
  Workload workload = Workload::kKernel;
  const GraphPlan* plan = nullptr;
  size_t node = 0;
  CUstream graph_stream = nullptr;   ///< A node may run on a stream of ours.
  const KernelName* name = nullptr;  ///< Of a graph or range, which -k has already had its say on.
  /// If set, the launch is yet to come, and will serve these calls. See DeviceGroup.
  const std::vector<NcclCall>* foreseen_calls = nullptr;
  bool is_only_counted = false;  ///< Nothing can be set up for it.
};

/// A launch that has passed the filters.
struct Screened {
  /// How it takes part. All of these are paired with the other ranks' launches.
  enum class Role {
    kFull,
    kContinueOnly,  ///< Not the invocation that --kernel-id asks for.
    kBystander,     ///< Keeps step for other ranks.
    kSkipped,       ///< Is not held.
  };

  Launch launch;
  Traits traits;
  /// The signature without the launch's position in its range or graph, if it has one there.
  std::optional<WorkKey> alias;
  Selection::Gating gating = Selection::Gating::kNone;
  Role role = Role::kFull;
  bool is_sync_only = false;  ///< --ranks or --devices leaves it out, whether or not it is also skipped.
  Quota::Scope scope = 0;
  uint64_t index = 0;  ///< Counts the process's launches that passed the filters.
  bool has_stacks = false;
};

/// Takes a process's launches through the filters and the counts. Any thread may use it.
class LaunchSelector {
 public:
  explicit LaunchSelector(SupervisorClient& head);

  Window& window() { return window_; }
  FilterStatsCollector& filter_stats() { return filter_stats_; }

  /// True if the kernel's name, the window or NVTX rules the launch out, and nothing else has to see it.
  bool rejects_at_once(CUfunction function, const char* symbol);
  /// Nothing if the launch is not selected.
  std::optional<Screened> screen(Context& context, const LaunchInfo& subject);
  bool passes(const KernelName& name) const { return selection_.passes(name); }
  /// False if no node of the graph can be selected now. Its nodes have then been counted.
  bool may_select(const GraphPlan& plan);
  /// Fills in what only a result needs. On the launching thread.
  void describe(const Context& context, const LaunchInfo& subject, Screened& screened);

  bool may_open(const Screened& screened);
  /// Whether the user has asked for certain launches, rather than for the first that come.
  bool picks_launches() const;
  /// The new result's number; nothing if -c has been reached meanwhile.
  std::optional<uint64_t> take(const Screened& screened);
  /// For a result that -c does not count.
  uint64_t number();
  /// True if -c lets no launch in these contexts open a result.
  bool exhausted(const std::vector<Context*>& contexts);

 private:
  bool comes_early();
  bool passes_nvtx();
  void add_stacks(Screened& screened);
  /// The hurdle at which the launch falls. If there is none, `screened` is filled in.
  std::optional<RejectReason> filter(Context& context, const LaunchInfo& subject, const KernelName& name, bool early,
                                     std::optional<Screened>& screened);
  void add_traits(const LaunchInfo& subject, Screened& screened) const;
  /// Gives the launch its role, and says what keeps it from a full one.
  std::optional<RejectReason> cast(Context& context, Screened& screened, bool early);

  SupervisorClient& head_;
  const Settings& settings_;
  const Selection selection_;
  const bool rank_collects_;
  const bool has_shortcut_;
  Window window_;
  FilterStatsCollector filter_stats_;
  std::atomic<uint64_t> early_launches_ = 0;

  std::mutex mutex_;
  Quota quota_;
  Tally invocations_;
  uint64_t launches_ = 0;
  uint64_t results_ = 0;
};

}  // namespace prof
