#pragma once

#include "injection/link/prof_connection.h"

namespace prof {

/// Asks the head, by way of this rank's `prof`, when a launch may go on. Any thread may use it.
/// If `prof` has gone, every answer is an empty one, which means: launch, and measure nothing.
class GateClient {
 public:
  /// Gives up the context's counters. It is called if another rank of the gate needs them.
  using Yield = std::function<void()>;

  explicit GateClient(ProfConnection& connection) : connection_(connection), rank_(connection.rank()) {}

  Release arrive(GateArrival arrival, const Yield& yield);
  Release finish_step(ReplayStep step, const Yield& yield);
  /// Returns once all ranks have joined the barrier, at the same instant on each. The release's `at_ns` is then set.
  Release join_barrier(uint64_t barrier);
  /// Waits until the instant that the release names, if it names one.
  void await_instant(const Release& release) const;

  /// Application replay: asks this rank's own `prof` what earlier runs know of a launch.
  ResumeState resume(ResumeQuery query);

 private:
  template <class Answer, class Question>
  Answer ask(Question question, const Yield& yield);
  template <class Question>
  Release ask_head(Question question, const Yield& yield);

  ProfConnection& connection_;
  Rank& rank_;
  /// The longest that a release has lately taken to get here. The head names an instant at least that far ahead.
  std::atomic<int64_t> latency_ns_ = 0;
};

}  // namespace prof
