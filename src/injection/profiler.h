#pragma once

#include <functional>
#include <unordered_map>

#include "injection/context.h"
#include "injection/head_client.h"
#include "injection/screening.h"
#include "injection/survey.h"
#include "injection/timekeeper.h"
#include "injection/unheld_launches.h"
#include "lockstep/replay_choice.h"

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

  Profiler(HeadClient& head, const Holdings& holdings, Contexts contexts)
      : head_(head),
        holdings_(holdings),
        contexts_(std::move(contexts)),
        screening_(head),
        timekeeper_(head),
        unheld_(head) {}

  Screening& screening() { return screening_; }
  UnheldLaunches& unheld() { return unheld_; }

  /// These come in pairs, on one thread.
  Handling before_launch(Context& context, const Subject& subject);
  void after_launch(Context& context, Handling handling, bool succeeded);

 private:
  struct Selected;

  Handling profile(Context& context, Selected& selected, Arrival arrival);
  Handling measure(Context& context, Selected& selected, Arrival arrival, const Release& release);
  void start_together(Context& context, Selected& selected, Handling handling);
  void find_group(Selected& selected, Arrival& arrival) const;
  void identify(Context& context, Selected& selected) const;
  /// Where each piece of work gets one result: whether the launch would open its work's.
  bool is_wanted(Context& context, const Selected& selected);
  bool has_allowance(const Selected& selected);
  Intent intend(Context& context, Selected& selected);
  /// With -c reached: a result whose launch has stopped recurring, and that this launch could replace.
  std::optional<WorkKey> find_stale(Context& context, const Selected& selected) const;
  Candidate make_candidate(Context& context, const Selected& selected, const Release& release);
  Intent intend_by_earlier_runs(Context& context, Selected& selected);
  Stance choose(Context& context, const Selected& selected, bool ready);
  /// Nothing if -c has been reached meanwhile.
  std::optional<Result> make_result(Context& context, const Selected& selected, const Release& release);
  void name_mode(const Selected& selected, const Release& release, Result& result) const;
  void note_replay(WorkKey work, std::string obstacle);

  HeadClient& head_;
  const Holdings& holdings_;
  Contexts contexts_;
  Screening screening_;
  Timekeeper timekeeper_;
  UnheldLaunches unheld_;
  std::atomic<bool> once_per_work_ = false;  ///< The settings ask for it, and a result takes several passes.

  std::mutex mutex_;
  uint64_t replays_ = 0;
  Allowance allowance_{Clock::now()};
  std::unordered_map<WorkKey, std::string> replayed_;  ///< With what would stop a replay again.
};

}  // namespace prof
