#pragma once

#include <fmt/format.h>

#include <unordered_map>
#include <unordered_set>

#include "base/text.h"
#include "injection/replay/selected_launch.h"

namespace prof {

/// Keeps a capture from hanging the job. A measured launch call blocks until its kernel ends, so a kernel that waits
/// for its thread's next launch would wait for ever. Any other run can be ended then, but a job on standby must not.
///
/// So a kernel is first tried: it is launched as usual, and its thread then waits a limited time for it to end. Any
/// thread may use this.
class LaunchTrials {
 public:
  enum class Verdict { kUntried, kEnds, kMayNotEnd };

  explicit LaunchTrials(Rank& rank) : rank_(rank) {}

  /// Launches that are never let block need no trial, and count as ending.
  Verdict verdict_on(const SelectedLaunch& selected) {
    const bool may_block = selected.is_kernel() && selected.info.foreseen_calls == nullptr && !selected.needs_proxy() &&
                           (!selected.communicates() || selected.is_gated());
    if (!rank_.settings().is_capture() || !may_block) return Verdict::kEnds;
    const uint64_t key = key_of(selected.launch);
    const std::lock_guard lock(mutex_);
    if (ending().contains(key)) return Verdict::kEnds;
    return failures_.contains(key) && failures_.at(key) >= kMostFailures ? Verdict::kMayNotEnd : Verdict::kUntried;
  }

  /// Returns what to call once the launch has returned. The context's earlier work has to have ended.
  std::function<void()> try_out(const SelectedLaunch& selected) {
    return [this, &context = selected.context, key = key_of(selected.launch), kernel = selected.kernel()] {
      if (note(key, context.await_idle(kLongestTrial)) < kMostFailures) return;
      rank_.tell(Notice::Level::kWarning,
                 fmt::format("\"{}\" is not measured, as it did not end within {:g} s while its thread was held. If it "
                             "waits for a later launch, measuring it would hang the job. --replay-mode range is safe.",
                             abridged(kernel, 200), to_seconds(kLongestTrial)));
    };
  }

 private:
  static constexpr Duration kLongestTrial = std::chrono::seconds(2);
  /// The first failure may be that of a peer which was only slow.
  static constexpr int kMostFailures = 2;
  static constexpr size_t kMostKernels = 65536;

  /// A server's grids vary from batch to batch, so the grid is no part of the key.
  static uint64_t key_of(const Launch& launch) { return stable_hash(launch.kernel.mangled); }

  /// Returns how often the kernel has failed its trial.
  int note(uint64_t key, bool has_ended) {
    const std::lock_guard lock(mutex_);
    if (!has_ended) return ++failures_[key];
    if (ending().size() >= kMostKernels) ending().clear();
    ending().insert(key);
    return 0;
  }

  /// Later captures need not try these kernels again.
  static std::unordered_set<uint64_t>& ending() {
    static auto& kernels = *new std::unordered_set<uint64_t>();
    return kernels;
  }

  static inline Mutex mutex_{LockLevel::kLeaf};
  Rank& rank_;
  std::unordered_map<uint64_t, int> failures_;
};

}  // namespace prof
