#pragma once

#include <atomic>
#include <map>
#include <set>
#include <string>

#include "injection/seam/activity.h"

namespace prof {

/// Takes what the agent has to say to its `prof`. ProfConnection implements it, and unit tests keep the messages.
class MessageSink {
 public:
  virtual ~MessageSink() = default;
  virtual void send(AgentToProf message) = 0;
};

/// What `prof` tells a process when it admits it to the job.
struct RankConfig {
  Process process;
  Settings settings;
  int64_t clock_offset_ns = 0;  ///< Turns our steady clock into `prof`'s. They differ only across time namespaces.
};

/// This process as a rank of the job: its configuration, where its results and notices go, and what `prof` has asked
/// of it. Any thread may use it.
class Rank {
 public:
  Rank(RankConfig config, MessageSink& sink) : config_(std::move(config)), sink_(sink) {}

  const Process& process() const { return config_.process; }
  const Settings& settings() const { return config_.settings; }
  int64_t clock_offset_ns() const { return config_.clock_offset_ns; }
  /// Returns the time by `prof`'s clock.
  int64_t now_ns() const { return to_nanoseconds(Clock::now()) + clock_offset_ns(); }

  void send(AgentToProf message) { sink_.send(std::move(message)); }
  /// Sends a notice for the user, once however often it is called with that text.
  void tell(Notice::Level level, const std::string& text) {
    if (const std::lock_guard lock(mutex_); !told_.insert(text).second) return;
    send(Notice{level, text});
  }
  Activity& activity() { return activity_; }

  /// Notes whether another process wants the counters which the context holds.
  void set_yield_request(uint32_t context, bool is_wanted) {
    const std::lock_guard lock(mutex_);
    yield_requests_[context] = is_wanted;
  }
  bool has_yield_request(uint32_t context) {
    const std::lock_guard lock(mutex_);
    return yield_requests_[context];
  }

  /// True once profiling is over, or `prof` has gone.
  bool stopped() const { return stopped_; }
  /// Returns false if it had already stopped.
  bool stop() { return !stopped_.exchange(true); }

 private:
  const RankConfig config_;
  MessageSink& sink_;
  Activity activity_;
  std::atomic<bool> stopped_ = false;

  Mutex mutex_{LockLevel::kLeaf};
  std::set<std::string> told_;
  std::map<uint32_t, bool> yield_requests_;
};

}  // namespace prof
