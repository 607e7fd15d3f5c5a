#pragma once

#include <atomic>
#include <map>
#include <optional>
#include <set>
#include <string>

#include "base/clock.h"
#include "injection/support/mutex.h"
#include "protocol/agent.h"

namespace prof {

/// Records what the rank is doing, for its heartbeats. From those the head tells a rank that is slow from one that is
/// stuck. Any thread may use it.
class Activity {
 public:
  /// While one from `busy` lives, the agent itself is delaying this thread, so the rank is on its way to its next gate.
  class BusyScope {
   public:
    BusyScope(std::atomic<int>& count, int change) : count_(count), change_(change) { count_ += change_; }
    BusyScope(const BusyScope&) = delete;
    BusyScope& operator=(const BusyScope&) = delete;
    ~BusyScope() { count_ -= change_; }

   private:
    std::atomic<int>& count_;
    int change_;
  };
  [[nodiscard]] BusyScope busy() { return {busy_threads_, 1}; }
  /// Suspends an enclosing `busy`, while the thread only waits for other ranks.
  [[nodiscard]] BusyScope waiting() { return {busy_threads_, -1}; }

  /// Why a kernel that never ends would matter: a measurement blocks on it, or it waits for other ranks.
  enum class Watch { kMeasured, kCommunicating };
  void kernel_began(uint32_t context, Watch watch, const std::string& kernel) {
    const std::lock_guard lock(mutex_);
    running_[{context, watch}] = {kernel, Clock::now()};
  }
  void kernel_ended(uint32_t context, Watch watch) {
    const std::lock_guard lock(mutex_);
    running_.erase({context, watch});
  }

  Heartbeat heartbeat() {
    const std::lock_guard lock(mutex_);
    Heartbeat beat{.busy = busy_threads_ > 0};
    for (const auto& [key, running] : running_) {
      auto& longest = key.second == Watch::kMeasured ? beat.measured : beat.communicating;
      const double seconds = to_seconds(Clock::now() - running.since);
      if (!longest || seconds > longest->seconds) longest = {running.kernel, seconds};
    }
    return beat;
  }

  /// The time that the agent has spent on its own work since the ranks last left a barrier together.
  std::atomic<int64_t> overhead_ns = 0;
  /// CUPTI has been used to measure, and so has registered exit handlers of its own.
  std::atomic<bool> has_measured = false;

 private:
  struct Running {
    std::string kernel;
    Instant since;
  };

  std::atomic<int> busy_threads_ = 0;
  Mutex mutex_{LockLevel::kLeaf};
  std::map<std::pair<uint32_t, Watch>, Running> running_;
};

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
  bool is_rank_certain = true;
  Instant job_began;  ///< The job started at this time by our steady clock.
};

/// This process as a rank of the job: its configuration, where its results and notices go, and what `prof` has asked
/// of it. Any thread may use it.
class Rank {
 public:
  Rank(RankConfig config, MessageSink& sink) : config_(std::move(config)), sink_(sink) {}

  Process process() const {
    Process process = config_.process;
    process.rank = number();
    return process;
  }
  /// The number of a worker that the program has started itself is a guess, until NCCL has told the true one.
  int number() const { return number_.load().rank; }
  void renumber(int rank, bool is_certain) { number_ = {rank, is_certain}; }
  /// Says whether a list such as --ranks has this process, or may yet turn out to.
  bool may_be_in(const auto& ranks) const {
    const Number now = number_;
    return !now.is_certain || ranks.contains(now.rank);
  }
  /// Returns "Rank 3" or, in place of a guess, "Process 4711".
  std::string name() const {
    const Number now = number_;
    return now.is_certain ? "Rank " + std::to_string(now.rank) : "Process " + std::to_string(config_.process.pid);
  }
  bool is_number_certain() const { return number_.load().is_certain; }
  std::string name_and_host() const { return name() + " on " + config_.process.host; }
  const Settings& settings() const { return config_.settings; }
  int64_t clock_offset_ns() const { return config_.clock_offset_ns; }
  Instant job_began() const { return job_began_; }
  /// A capture counts its time from when the ranks are let go. Call this before any thread asks for that.
  void begin_at(Instant start) { job_began_ = start; }
  /// Returns the time by `prof`'s clock.
  int64_t now_ns() const { return to_nanoseconds(Clock::now()) + clock_offset_ns(); }

  MessageSink& sink() { return sink_; }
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

  /// These keep what the head has said about --top.
  void ask_for_tally() { is_asked_for_tally_ = true; }
  bool is_asked_for_tally() const { return is_asked_for_tally_; }
  void set_top_choice(const TopChoice& choice) {
    const std::lock_guard lock(mutex_);
    if (!top_choice_) top_choice_ = choice;
  }
  std::optional<TopChoice> top_choice() {
    const std::lock_guard lock(mutex_);
    return top_choice_;
  }

  /// While this is set, the ranks are at different places in the step, so a gate would pair the wrong launches.
  bool is_staggered() const { return is_staggered_; }
  void set_staggered(bool is_staggered) { is_staggered_ = is_staggered; }

  /// True once profiling is over, or `prof` has gone.
  bool stopped() const { return stopped_; }
  /// Returns false if it had already stopped.
  bool stop() { return !stopped_.exchange(true); }

 private:
  struct alignas(uint64_t) Number {
    int rank = 0;
    bool is_certain = true;
  };

  const RankConfig config_;
  std::atomic<Number> number_{{config_.process.rank, config_.is_rank_certain}};
  Instant job_began_ = config_.job_began;
  MessageSink& sink_;
  Activity activity_;
  std::atomic<bool> stopped_ = false;
  std::atomic<bool> is_asked_for_tally_ = false;
  std::atomic<bool> is_staggered_ = false;

  Mutex mutex_{LockLevel::kLeaf};
  std::set<std::string> told_;
  std::map<uint32_t, bool> yield_requests_;
  std::optional<TopChoice> top_choice_;
};

}  // namespace prof
