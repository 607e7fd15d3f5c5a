#pragma once

#include "base/poll.h"
#include "communicator/communicator.h"
#include "lifecycle/job_lifecycle.h"
#include "protocol/clock_sync.h"

namespace prof {

/// Connects a `prof` to the head, which may be itself. No call waits. protocol/job.h describes the messages.
class HeadLink {
 public:
  using Incoming = JobLifecycle::Incoming;

  virtual ~HeadLink() = default;

  virtual void send(ProfToHead&& message) = 0;
  /// Queues the message behind earlier uploads, where it delays no gate.
  virtual void upload(const Upload& upload) = 0;
  /// Call it until it returns nothing.
  virtual std::optional<Incoming> receive(Poll pace) = 0;
  /// The caller may sleep on these two descriptors, where they are not -1, until `next_deadline`.
  virtual int descriptor() const = 0;
  virtual int clients_descriptor() const = 0;
  virtual Instant next_deadline() const = 0;
  /// Says why the head can no longer be reached. It is empty while it can.
  virtual std::string loss() const = 0;
  virtual Duration silence() const = 0;
  virtual uint64_t unfetched_bytes() const = 0;

  /// Converts between this host's steady clock and the head's.
  const ClockSync& clock() const { return clock_; }
  /// Says that a gate's message has just passed, so that another is likely to follow before a sleep would pay.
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
