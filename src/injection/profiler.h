#pragma once

#include "injection/context.h"
#include "injection/head_client.h"
#include "injection/peer_memory.h"
#include "injection/screening.h"

namespace prof {

/// Takes a launch that passes the filters through its gate to the counters.
class Profiler {
 public:
  explicit Profiler(HeadClient& head) : head_(head), screening_(head) {}

  PeerMemory& peer_memory() { return peer_memory_; }
  Screening& screening() { return screening_; }

  /// A launch that is watched or measured holds its context's lane until it has returned.
  enum class Handling { kNone, kWatched, kMeasured };

  /// From a launch's entry callback.
  Handling before_launch(Context& context, const LaunchCall& call, const CUpti_CallbackData& data);

 private:
  struct Selected;

  bool profile(Context& context, Selected& selected, Arrival arrival);
  void find_group(Context& context, Selected& selected, Arrival& arrival) const;
  /// Nothing if -c has been reached meanwhile.
  std::optional<Result> make_result(const Context& context, const Selected& selected, const Release& release);

  HeadClient& head_;
  Screening screening_;
  PeerMemory peer_memory_;
};

}  // namespace prof
