#pragma once

#include <atomic>
#include <memory>

#include "communicator/communicator.h"
#include "injection/link/pending_answers.h"
#include "injection/seam/rank.h"

namespace prof {

/// The agent's connection to the `prof` above it, through shared memory. Any thread may use it.
/// Its own thread, "prof-link", sends the heartbeats and reads what arrives. It is therefore never destroyed.
class ProfConnection : public MessageSink {
 public:
  /// --target-processes or its filter leaves this process out.
  struct NotTargeted : std::exception {};

  /// Connects, and waits to be given a rank. Throws NotTargeted, or a CommunicatorError if `prof` cannot be reached.
  explicit ProfConnection(const std::string& socket);

  Rank& rank() { return rank_; }
  PendingAnswers& answers() { return answers_; }

  void send(AgentToProf message) override;
  /// Reads the link on the calling thread for a moment. An answer that comes meanwhile is spared two wake-ups.
  void spin_for_answer(uint64_t ticket);
  /// Stops profiling because `prof` is lost, and tells the user why. The text has to stay valid.
  void give_up(const char* why);
  /// In a forked child: closes its copy of the socket, so that `prof` still notices the rank's death.
  void abandon() const;

 private:
  RankConfig join(const std::string& socket);
  void listen();
  /// Returns false once the link has closed. The caller holds `reading_`.
  bool handle(const Event& event);
  /// Tells a `prof` that was only held up that it has missed results. Returns false while that cannot be sent.
  /// The caller holds `sending_`.
  bool report_gap();
  /// Called once `prof` has ended. A launcher kills only its own children, so this process would be left waiting for
  /// ranks that are gone.
  void end_with_launcher() const;

  std::unique_ptr<Link> link_;
  int launcher_pid_ = 0;
  Rank rank_;
  PendingAnswers answers_;
  Mutex reading_{LockLevel::kLinkReading};
  Mutex sending_{LockLevel::kLinkSending};
  std::atomic<const char*> gap_ = nullptr;  ///< Why `prof` lacks some of our results, until it has been told.
  std::string listener_failure_;
  std::atomic<int> silent_beats_ = 0;
};

}  // namespace prof
