#pragma once

#include <atomic>
#include <condition_variable>
#include <functional>
#include <map>
#include <memory>
#include <mutex>
#include <optional>
#include <set>

#include "communicator/communicator.h"
#include "injection/support/threads.h"
#include "protocol/agent.h"

namespace prof {

/// The agent's conversation with the head, by way of the `prof` above it. Any thread may use it.
class SupervisorClient {
 public:
  /// --target-processes or its filter leaves this process out.
  struct NotTargeted : std::exception {};

  /// Connects and waits to be given a rank. Throws NotTargeted, or a CommunicatorError if `prof` cannot be reached.
  explicit SupervisorClient(const std::string& socket);

  const Process& process() const { return process_; }
  const Settings& settings() const { return settings_; }

  /// By `prof`'s clock, which differs from ours only across time namespaces.
  int64_t now_ns() const { return to_nanoseconds(Clock::now()) + clock_offset_ns_; }
  int64_t clock_offset_ns() const { return clock_offset_ns_; }

  void send(const AgentToProf& message);
  /// Says it once, however often it is called with that text.
  void tell(Notice::Level level, const std::string& text);

  /// Waits at a gate. Calls `yield` if the gate asks for this context's counters.
  /// If `prof` has gone, the answer is to launch unmeasured.
  Release arrive(GateArrival arrival, const std::function<void()>& yield);
  Release arrive(ReplayStep step, const std::function<void()>& yield);
  Release arrive(BarrierArrival arrival);
  /// Waits until the instant that the release names, if any.
  void await(const Release& release) const;
  /// Asks this process's own `prof`. If that has gone, the answer is that there is nothing to measure.
  ResumeState recall(ResumeQuery launch);
  /// True once, if another process has asked for the context's counters.
  bool take_yield_request(uint32_t context);

  /// Profiling is over, or `prof` has gone.
  bool stopped() const { return stopped_; }

  /// Heartbeats say when the agent itself, not the program, keeps this rank from its next gate.
  /// A `change` of 1 marks such a time, and one of -1 a pause in it.
  class Busy {
   public:
    Busy(SupervisorClient& head, int change) : head_(head), change_(change) { head_.busy_ += change_; }
    Busy(const Busy&) = delete;
    Busy& operator=(const Busy&) = delete;
    ~Busy() { head_.busy_ -= change_; }

   private:
    SupervisorClient& head_;
    int change_;
  };

  /// And since when a kernel has been running in a context, so that `prof` can name one that never ends.
  enum class WatchKind { kMeasured, kCommunicating };
  void running(uint32_t context, WatchKind concern, const std::string& kernel);
  void ended(uint32_t context, WatchKind concern);

  /// In a forked child: lets go of the socket, so that the rank's death still closes it.
  void abandon() const;

 private:
  struct Wait {
    std::optional<std::variant<Release, ResumeState>> answer;
    bool yield = false;
  };
  struct Running {
    std::string kernel;
    Instant since;
  };

  template <class Question>
  Release ask_release(Question question, const std::function<void()>& yield);
  template <class Answer, class Question>
  Answer ask(Question question, const std::function<void()>& yield);
  /// Reads the link itself for a moment, which spares the answer two wake-ups.
  void await_briefly(const Wait& wait);
  void listen();
  /// With `reading_` held. False once the link has closed.
  bool take(const Event& event);
  void deliver(ProfToAgent& message);
  Heartbeat heartbeat();
  void dismiss(const char* why);
  /// With `send_mutex_` held. Tells a `prof` that was only held up what it has missed. False while that cannot be sent.
  bool report_gap();
  /// Once `prof` has ended. A launcher kills only its own children, and this rank's peers will be gone.
  void end_with_launcher() const;

  std::unique_ptr<Link> link_;
  Process process_;
  Settings settings_;
  int64_t clock_offset_ns_ = 0;
  std::atomic<int64_t> lead_ns_ = 0;
  int launcher_pid_ = 0;
  std::mutex send_mutex_;
  std::atomic<const char*> gap_ = nullptr;  ///< Why `prof` lacks some of our results, until it has been told.
  std::mutex reading_;
  std::atomic<int> silent_beats_ = 0;

  std::mutex mutex_;
  std::condition_variable changed_;
  uint64_t last_ticket_ = 0;
  std::map<uint64_t, Wait> waits_;
  std::set<uint32_t> yield_requests_;
  std::map<std::pair<uint32_t, WatchKind>, Running> running_;
  std::set<std::string> told_;
  std::atomic<int> busy_ = 0;
  std::atomic<bool> stopped_ = false;
};

}  // namespace prof
