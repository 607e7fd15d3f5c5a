#pragma once

#include "injection/replay/replay_strategy.h"

namespace prof {

/// One rank's part in the kernel replay of one launch. It runs on the launching thread, which holds the MeasureSlot.
///
/// The program's own launch is the first pass, and the others follow in its exit callback. So the replay can stop after
/// any pass: memory is then as one run of the kernel leaves it, and later launches take over by spread. After each step
/// the rank asks the head whether to go on, and all ranks of the replay get the same answer.
class KernelReplay : public Measurement {
 public:
  /// Is told, at the end, what would stop another replay of the same work, if anything.
  using Done = std::function<void(std::string obstacle)>;

  /// Pauses the process's other threads at their next call that touches device memory.
  KernelReplay(const ReplayServices& services, const SelectedLaunch& selected, PassRequest request, Done done);

  /// Brings the process to rest, saves its memory and starts the first pass. Returns false if some rank cannot.
  bool begin(const ReplaySafety& safety);
  /// True if it is this rank's turn with the counters, as of the latest step.
  bool has_counters() const { return release_.collect; }

  Kind kind() const override { return Kind::kKernelReplay; }
  bool starts_together() const override { return release_.at_ns != 0; }
  void finish(bool launched) override;

 private:
  // A function that returns a string returns the obstacle that ends the replay, or nothing.

  /// Tells the head that a step is done. Returns false once the replay is over.
  bool step(const std::string& obstacle = "");
  /// Makes a step after which all ranks go on at one instant.
  bool start_barrier();
  /// Returns the number of passes made so far, or nothing once the result needs no more.
  std::optional<uint64_t> attempts();
  std::string bring_to_rest();
  std::string save(const ReplaySafety& safety);
  void start_pass();
  std::string end_pass(bool launched);
  /// After a pass, checks that memory can be restored for another.
  std::string check_restorable(std::string obstacle);
  std::string run_again();
  /// False where the ranks replay together only as a precaution. A kernel's own writes to exported memory count
  /// too: a rank that has dropped out runs on, and the restore could undo what it writes there.
  bool depends_on_peers();
  void conclude();
  /// Ends the job, as some ranks may have restored their memory and others not. Nothing can put that right.
  void end_job(const std::string& cause);

  const ReplayServices& services_;
  Rank& rank_;
  Context& context_;
  const LaunchCall call_;
  PassRequest request_;
  Done done_;
  ReplayStep step_;
  Release release_;  ///< The head's latest answer.
  ApiPause pause_;
  bool reaches_peers_ = false;
  std::vector<Extent> exported_;
  std::optional<uint64_t> attempts_before_;  ///< Set if this rank collects in the current pass.
};

}  // namespace prof
