#pragma once

#include "injection/context/context.h"
#include "injection/memory/replay_safety.h"

namespace prof {

/// One rank's part in the kernel replay of one launch, on the launching thread, which holds the context's lane.
///
/// The program's own launch is the first pass, and the others follow in its exit callback. So stopping after any pass
/// costs nothing: memory is as one run of the kernel leaves it, and later launches take over. Every step
/// is put to the head, which gives all ranks of the replay the same answer.
class KernelReplay {
 public:
  /// `arrival` and `plan` are those of the gate.
  KernelReplay(SupervisorClient& head, Context& context, const LaunchCall& call, const PassRequest& candidate,
               const GateArrival& arrival, Release plan);

  /// Holds the process still, saves its memory and starts the first pass. If false, the launch goes on by spread.
  bool begin(const std::vector<Context*>& contexts, const ReplaySafety& safety);
  /// After the program's launch. Returns what would stop a replay of this work again, if anything.
  std::string finish(bool launched);

  /// Whether it is this rank's turn with the counters, after the latest step.
  bool collects() const { return ruling_.collect; }
  bool starts_together() const { return ruling_.at_ns != 0; }

 private:
  /// A step after which all ranks go on at one instant.
  bool line_up();
  /// False once the replay is over.
  bool step(const std::string& obstacle = "");
  /// The passes made so far; nothing once the result needs no more.
  std::optional<uint64_t> attempts();
  std::string hold_still(const std::vector<Context*>& contexts);
  std::string save(const ReplaySafety& safety);
  void start_pass();
  std::string end_pass(bool launched);
  /// After a pass: why memory cannot be restored for another.
  std::string review(std::string obstacle);
  std::string run_again();
  /// False where the ranks replay together only as a precaution. A kernel's own writes to exported memory count
  /// too: a rank that has dropped out runs on, and the restore could undo what it writes there.
  bool depends_on_peers() { return reaches_peers_ || context_.snapshot().has_changed(exported_); }
  void conclude();
  void lose(const std::string& cause);

  SupervisorClient& head_;
  Context& context_;
  const LaunchCall call_;
  PassRequest candidate_;
  ReplayStep step_;
  const bool together_;
  bool reaches_peers_ = false;
  std::vector<Extent> exported_;
  Release ruling_;
  ApiPause standstill_;
  std::optional<uint64_t> attempts_before_;  ///< If this pass is ours to collect.
};

}  // namespace prof
