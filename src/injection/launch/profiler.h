#pragma once

#include <functional>
#include <unordered_map>

#include "injection/context/arrival_timer.h"
#include "injection/context/context.h"
#include "injection/launch/unheld_launches.h"
#include "injection/link/supervisor_client.h"
#include "injection/memory/replay_safety.h"
#include "injection/select/launch_selector.h"
#include "passes/replay_choice.h"

namespace prof {

/// What was done before a launch, and so what is left to do after it.
enum class Handling : uint8_t {
  kNone,
  kNoted,  ///< A graph that is left alone this time, but may be run node by node another time.
  kCaptured,
  // These hold the context's lane.
  kWatched,  ///< Or it has only met other ranks.
  kTimed,
  // These are not admitted.
  kMeasured,
  kReplayed,
};

/// Takes a launch that passes the filters through its gate to the counters.
class Profiler {
 public:
  using Contexts = std::function<std::vector<Context*>()>;

  Profiler(SupervisorClient& head, const ProcessMemory& process_memory, Contexts contexts)
      : head_(head),
        process_memory_(process_memory),
        contexts_(std::move(contexts)),
        selector_(head),
        arrival_timer_(head),
        unheld_(head) {}

  LaunchSelector& selector() { return selector_; }
  UnheldLaunches& unheld() { return unheld_; }

  /// These come in pairs, on one thread.
  Handling before_launch(Context& context, const LaunchInfo& subject);
  void after_launch(Context& context, Handling handling, bool succeeded);

 private:
  struct Selected;

  Handling profile(Context& context, Selected& selected, GateArrival arrival);
  Handling measure(Context& context, Selected& selected, const GateArrival& arrival, const Release& release);
  void start_together(Context& context, Selected& selected, Handling handling);
  void find_group(Selected& selected, GateArrival& arrival) const;
  void identify(Context& context, Selected& selected) const;
  /// Where each piece of work gets one result: whether the launch would open its work's.
  bool is_wanted(Context& context, const Selected& selected);
  bool has_allowance(const Selected& selected);
  Intent intend(Context& context, Selected& selected);
  /// With -c reached: a result whose launch has stopped recurring, and that this launch could replace.
  std::optional<WorkKey> find_stale(Context& context, const Selected& selected) const;
  PassRequest make_candidate(Context& context, const Selected& selected, const Release& release);
  Intent intend_by_earlier_runs(Context& context, Selected& selected);
  ReplayCapability choose(Context& context, const Selected& selected, bool ready);
  /// Nothing if -c has been reached meanwhile.
  std::optional<Result> make_result(Context& context, const Selected& selected, const Release& release);
  void name_mode(const Selected& selected, const Release& release, Result& result) const;
  void note_replay(WorkKey work, std::string obstacle);

  SupervisorClient& head_;
  const ProcessMemory& process_memory_;
  Contexts contexts_;
  LaunchSelector selector_;
  ArrivalTimer arrival_timer_;
  UnheldLaunches unheld_;
  std::atomic<bool> once_per_work_ = false;  ///< The settings ask for it, and a result takes several passes.

  std::mutex mutex_;
  uint64_t replays_ = 0;
  Allowance allowance_{Clock::now()};
  std::unordered_map<WorkKey, std::string> replayed_;  ///< With what would stop a replay again.
};

}  // namespace prof
