#pragma once

#include <atomic>
#include <memory>

#include "communicator/communicator.h"
#include "injection/link/pending_answers.h"
#include "injection/seam/rank.h"

namespace prof {

/// Hears what concerns a job on standby, on the thread that reads the link. Standby implements it.
class StandbyListener {
 public:
  virtual void on_order(StandbyOrder& order) = 0;
  /// The capture cannot go on, if there is one. The text has to stay valid. The caller may be in the middle of sending.
  virtual void on_link_trouble(const char* why) = 0;

 protected:
  ~StandbyListener() = default;
};

/// The agent's connection to the `prof` above it, through shared memory. Any thread may use it.
/// Its own thread, "prof-link", sends the heartbeats and reads what arrives. It is therefore never destroyed.
class ProfConnection : public MessageSink {
 public:
  /// --target-processes or its filter leaves this process out.
  struct NotTargeted : std::exception {};

  /// Connects, and waits to be given a rank. Throws NotTargeted, or a CommunicatorError if `prof` cannot be reached.
  explicit ProfConnection(const std::string& socket);

  /// Starts the thread. The listener is null unless the job is on standby.
  void start(StandbyListener* standby);

  /// On standby this rank is never profiled, and each capture has one of its own.
  Rank& rank() { return rank_; }
  /// The capture's rank gets what `prof` says about profiling, until this is called with null.
  void set_capture(std::shared_ptr<Rank> capture);
  PendingAnswers& answers() { return answers_; }

  void send(AgentToProf message) override;
  /// Returns false if `prof` has not made room for the message in that time. That is no reason to give up on it.
  bool try_to_send(const AgentToProf& message, Duration timeout);
  /// Reads the link on the calling thread for a moment. An answer that comes meanwhile is spared two wake-ups.
  void spin_for_answer(uint64_t ticket);
  /// Gives up on `prof` or, on standby, on the capture alone. The text has to stay valid.
  void stop_profiling(const char* why);
  /// In a forked child: closes its copy of the socket, so that `prof` still notices the rank's death.
  void abandon() const;

 private:
  RankConfig join(const std::string& socket);
  /// Stops for good because `prof` is lost, and tells the user why.
  void give_up(const char* why);
  /// Returns the rank that is being profiled, or else the job's own.
  std::shared_ptr<Rank> profiled_rank();
  void beat();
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
  StandbyListener* standby_ = nullptr;
  Mutex capture_mutex_{LockLevel::kLeaf};
  std::shared_ptr<Rank> capture_;
  PendingAnswers answers_;
  Mutex reading_{LockLevel::kLinkReading};
  Mutex sending_{LockLevel::kLinkSending};
  std::atomic<const char*> gap_ = nullptr;  ///< Why `prof` lacks some of our results, until it has been told.
  std::string listener_failure_;
  std::atomic<int> silent_beats_ = 0;
};

}  // namespace prof
