#pragma once

#include <functional>
#include <unordered_map>

#include "injection/context.h"
#include "injection/head_client.h"
#include "injection/screening.h"
#include "injection/survey.h"
#include "injection/timekeeper.h"

namespace prof {

/// What was done before a launch, and so what is left to do after it.
enum class Handling : uint8_t {
  kNone,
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
      : head_(head), holdings_(holdings), contexts_(std::move(contexts)), screening_(head), timekeeper_(head) {}

  Screening& screening() { return screening_; }

  /// These come in pairs, on one thread.
  Handling before_launch(Context& context, const Subject& subject);
  void after_launch(Context& context, Handling handling, bool succeeded);

 private:
  struct Selected;

  Handling profile(Context& context, Selected& selected, Arrival arrival);
  Handling measure(Context& context, Selected& selected, Arrival arrival, const Release& release);
  void start_together(Context& context, Selected& selected, Handling handling);
  void find_group(Selected& selected, Arrival& arrival) const;
  Intent intend(Context& context, Selected& selected);
  Intent intend_by_earlier_runs(Context& context, Selected& selected);
  Stance choose(Context& context, const Selected& selected, bool ready);
  /// Nothing if -c has been reached meanwhile.
  std::optional<Result> make_result(const Context& context, const Selected& selected, const Release& release);
  void name_mode(const Selected& selected, const Release& release, Result& result) const;
  void note_replay(WorkKey work, std::string obstacle);

  HeadClient& head_;
  const Holdings& holdings_;
  Contexts contexts_;
  Screening screening_;
  Timekeeper timekeeper_;

  std::mutex mutex_;
  uint64_t replays_ = 0;
  std::unordered_map<WorkKey, std::string> replayed_;  ///< With what would stop a replay again.
};

}  // namespace prof
