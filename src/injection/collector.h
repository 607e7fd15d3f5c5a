#pragma once

#include <map>
#include <optional>
#include <string>
#include <vector>

#include "injection/open_results.h"
#include "injection/range_session.h"
#include "lockstep/spread.h"

namespace prof {

/// A launch that is about to be measured.
struct Candidate {
  WorkKey work = 0;
  uint64_t index = 0;
  uint32_t correlation_id = 0;
  CUstream stream = nullptr;
  bool may_block = true;  ///< Nothing that the kernel waits for depends on this thread going on.
};

/// Runs `spread` replay on one context. It knows nothing of threads: its owner lets one in at a time, with the
/// context current, and keeps other kernels out of an open pass.
class Collector {
 public:
  Collector(CUcontext context, int device, HeadClient& head);

  OpenResults& results() { return results_; }
  /// Adds the counter metrics, which have no values yet.
  void open(WorkKey work, Result result);

  std::optional<RangeMode> open_pass() const;
  /// True if the launch can join the open pass.
  bool fits(WorkKey work) const { return spread_.fits(work, RangeMode::kAuto) && !spoiled_; }
  bool filled() const { return spread_.filled(); }

  /// Joins the open pass, or starts one on a drained context. False if the launch goes unmeasured.
  bool measure(const Candidate& candidate);
  void launch_returned(bool succeeded);
  /// Another kernel has run inside the open pass.
  void spoil() { spoiled_ = true; }
  /// Returns whether results were completed.
  bool close_pass();

  bool holds_counters() const { return session_ && session_->enabled(); }
  void release_counters();

 private:
  bool start_pass(const Candidate& candidate);
  void start_session(const Spread::Pass& pass);
  void refuse(const CuptiError& error);
  void apply(const Spread::Outcome& outcome);
  void record(const Spread::Pass& pass, const Spread::Outcome& outcome);

  CUcontext context_;
  int device_;
  HeadClient& head_;
  OpenResults results_;
  std::string refusal_;  ///< Why there are no counters.
  Instant retry_at_;
  std::optional<CounterConfig> config_;
  std::optional<RangeSession> session_;
  Spread spread_;
  std::map<Spread::BatchId, CounterImage> images_;

  // Of the open pass.
  std::vector<Candidate> launches_;
  std::optional<EventTimer> user_timer_;
  std::vector<uint8_t> backup_;
  std::optional<WorkKey> failed_;
  bool spoiled_ = false;
  bool timing_only_ = false;  ///< Of the launch in progress.
};

}  // namespace prof
