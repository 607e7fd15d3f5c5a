#pragma once

#include <thread>
#include <utility>

#include "injection/link/prof_connection.h"

namespace prof {

/// Asks the head, by way of this rank's `prof`, when a launch may go on. Any thread may use it.
/// If `prof` has gone, every answer is an empty one, which means: launch, and measure nothing.
class GateClient {
 public:
  /// Gives up the context's counters. It is called if another rank of the gate needs them.
  using Yield = std::function<void()>;

  GateClient(ProfConnection& connection, Rank& rank) : connection_(connection), rank_(rank) {}

  /// Sends an arrival or a step of a replay, and waits for its release.
  template <class Question>
  Release ask_head(Question question, const Yield& yield) {
    const auto waiting = rank_.activity().waiting();
    question.lead_ns = kLeastLeadNs + 2 * latency_ns_;
    Release release = ask<Release>(std::move(question), yield);
    // A decaying maximum, as an answer takes far longer when it has to wake us.
    const int64_t taken_ns = std::min(rank_.now_ns() - release.at_ns + release.lead_ns, kLongestLeadNs);
    if (release.at_ns != 0) latency_ns_ = std::max(latency_ns_ * 7 / 8, taken_ns);
    return release;
  }

  /// Waits until the instant that the release names, if it names one.
  void await_instant(const Release& release) const {
    // Sleep may end far too late. Spinning alone would hold up whoever has yet to pass the release on, on this core.
    constexpr int64_t kSpinNs = 3000;
    const int64_t until_ns = std::min(release.at_ns, rank_.now_ns() + kLongestLeadNs);
    for (int64_t left_ns = 0; (left_ns = until_ns - rank_.now_ns()) > 0;) {
      if (left_ns > kSpinNs) std::this_thread::yield();
    }
  }

  /// Application replay: asks this rank's own `prof` what earlier runs know of a launch.
  ResumeState resume(ResumeQuery query) {
    return ask<ResumeState>(std::move(query), [] {});
  }

 private:
  static constexpr int64_t kLeastLeadNs = 100'000;
  static constexpr int64_t kLongestLeadNs = 10'000'000;

  template <class Answer, class Question>
  Answer ask(Question question, const Yield& yield) {
    const uint64_t ticket = question.ticket = connection_.answers().expect();
    rank_.send(std::move(question));
    connection_.spin_for_answer(ticket);
    // The head opens every gate by itself, after the start-up gate and a handover at the latest. This is the backstop.
    const Settings& settings = rank_.settings();
    const Duration timeout = from_seconds(2 * settings.lockstep_timeout_s + settings.communicator_timeout_s + 20);
    auto message = connection_.answers().await(ticket, Clock::now() + timeout, yield);
    if (auto* answer = message ? std::get_if<Answer>(&*message) : nullptr) return std::move(*answer);
    if (!rank_.stopped()) connection_.stop_profiling("a gate was never answered");
    return {};
  }

  ProfConnection& connection_;
  Rank& rank_;
  /// The longest that a release has lately taken to get here. The head names an instant at least that far ahead.
  std::atomic<int64_t> latency_ns_ = 0;
};

}  // namespace prof
