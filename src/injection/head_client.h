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
#include "model/message.h"

namespace prof {

/// Starts a thread that takes none of the program's signals. The agent is never destroyed, so it is never joined.
void start_agent_thread(const char* name, std::function<void()> body);

/// The agent's conversation with the head, by way of the `prof` above it. Any thread may use it.
class HeadClient {
 public:
  /// Connects and waits to be given a rank. Throws if `prof` cannot be reached.
  explicit HeadClient(const std::string& socket);

  const Process& process() const { return process_; }
  const Settings& settings() const { return settings_; }

  void send(Message message);
  /// Says it once, however often it is called with that text.
  void tell(Notice::Level level, const std::string& text);

  /// Waits at a gate. Calls `yield` if the gate asks for this context's counters.
  /// If `prof` has gone, the answer is to launch unmeasured.
  Release arrive(Arrival arrival, const std::function<void()>& yield);
  /// True once, if another process has asked for the context's counters.
  bool take_yield_request(uint32_t context);

  /// Profiling is over, or `prof` has gone.
  bool dismissed() const { return dismissed_; }

  /// Heartbeats say when the agent itself is holding up a launch.
  void add_busy(int threads) { busy_ += threads; }
  /// And which measured kernel is running, so that `prof` can name one that never ends.
  void measuring(uint32_t context, const std::string& kernel, bool communicates);
  void done_measuring(uint32_t context);

  /// In a forked child: lets go of the socket, so that the rank's death still closes it.
  void abandon() const;

 private:
  struct Wait {
    std::optional<Release> release;
    bool yield = false;
  };
  struct Running {
    std::string kernel;
    bool communicates = false;
    Instant since;
  };

  void listen();
  void deliver(const Message& message);
  Heartbeat heartbeat();
  void dismiss(const char* why);

  std::unique_ptr<Link> link_;
  Process process_;
  Settings settings_;
  std::mutex send_mutex_;

  std::mutex mutex_;
  std::condition_variable changed_;
  uint64_t last_ticket_ = 0;
  std::map<uint64_t, Wait> waits_;
  std::set<uint32_t> yield_requests_;
  std::map<uint32_t, Running> running_;
  std::set<std::string> told_;
  std::atomic<int> busy_ = 0;
  std::atomic<bool> dismissed_ = false;
};

}  // namespace prof
