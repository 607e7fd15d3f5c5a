#pragma once

#include <optional>

#include "base/clock.h"
#include "base/poll.h"
#include "communicator/communicator.h"
#include "protocol/clock_sync.h"
#include "protocol/message.h"

namespace prof {

inline constexpr Duration kHeartbeatInterval = std::chrono::milliseconds(200);

/// Measures silence in our own heartbeats rather than by the clock. If we were stopped too, as when Slurm suspends
/// a job, the others' silence proves nothing.
class HeartbeatClock {
 public:
  /// True if a heartbeat is due.
  bool beat(Instant now) {
    if (now < next_) return false;
    next_ = now + kHeartbeatInterval;
    elapsed_ += kHeartbeatInterval;
    return true;
  }
  Instant next() const { return next_; }
  Duration elapsed() const { return elapsed_; }

 private:
  Instant next_;
  Duration elapsed_{};
};

/// A `prof`'s way to the head, which may be itself. No call waits.
///
/// The conversation: PeerHello is answered by JobStart or JoinRejected; then the agents' messages pass both ways;
/// RunEnded is answered by NextRun; PeerDone is answered by JobDoneAck, which may also come unasked.
class HeadLink {
 public:
  /// Only the head's own `prof` gets records and filter statistics: they are what the other peers have uploaded.
  /// A Notice among the records has been printed by its peer, and is for the report only.
  using Incoming = std::variant<JobUpdate, ReportRecord, FilterStats>;

  virtual ~HeadLink() = default;

  virtual void send(ProfToHead message) = 0;
  /// Queues it behind earlier uploads, where it delays no gate.
  virtual void upload(const Upload& upload) = 0;
  /// Call it until it returns nothing.
  virtual std::optional<Incoming> receive(Poll pace) = 0;
  /// Wait on this, if it is not -1, and no longer than `next_deadline`.
  virtual int descriptor() const = 0;
  virtual Instant next_deadline() const = 0;
  /// Why the head can no longer be reached; empty while it can.
  virtual std::string loss() const = 0;

  /// How much for the report the head has yet to fetch.
  virtual uint64_t unfetched_bytes() const = 0;

  /// The head's steady clock.
  const ClockSync& clock() const { return clock_; }
  /// A gate's message has just passed, so another is likely to.
  bool is_busy_gating(Instant now) const { return now < awake_until_; }
  /// While the report cannot keep up, other `prof`s' results wait where they were made.
  void pause_uploads(bool paused) { uploads_paused_ = paused; }

 protected:
  bool are_uploads_paused() const { return uploads_paused_; }
  void note_time(const ClockAnswer& answer) {
    clock_.add(answer.asked_ns, answer.head_ns, to_nanoseconds(Clock::now()), answer.error_ns);
  }
  void stay_awake(Instant now) { awake_until_ = now + kSpinWindow; }

 private:
  bool uploads_paused_ = false;
  Instant awake_until_;
  ClockSync clock_;
};

}  // namespace prof
