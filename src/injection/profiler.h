#pragma once

#include <atomic>
#include <mutex>

#include "filter/selection.h"
#include "injection/context.h"
#include "injection/head_client.h"
#include "injection/peer_memory.h"

namespace prof {

/// Takes a launch through the filters and its gate to the counters.
class Profiler {
 public:
  explicit Profiler(HeadClient& head) : head_(head), selection_(head.settings()), quota_(head.settings()) {}

  PeerMemory& peer_memory() { return peer_memory_; }

  /// A launch that is watched or measured holds its context's lane until it has returned.
  enum class Handling { kNone, kWatched, kMeasured };

  /// From a launch's entry callback.
  Handling before_launch(Context& context, const LaunchCall& call, const CUpti_CallbackData& data);
  bool quota_exhausted();

 private:
  struct Selected;

  bool profile(Context& context, const Selected& selected, Arrival arrival);
  void find_group(Selected& selected, Arrival& arrival) const;
  /// Nothing if -c has been reached meanwhile.
  std::optional<Result> make_result(const Context& context, const Selected& selected, const Release& release);

  HeadClient& head_;
  const Selection selection_;
  PeerMemory peer_memory_;
  std::mutex mutex_;
  Quota quota_;
  uint64_t launches_ = 0;
  uint64_t results_ = 0;
};

}  // namespace prof
