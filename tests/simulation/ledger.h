#pragma once

#include <map>
#include <set>
#include <stdexcept>
#include <string>
#include <vector>

#include "passes/pass_scheduler.h"

namespace prof::simulation {

inline void require(bool condition, const char* invariant) {
  if (!condition) throw std::logic_error(invariant);
}

/// One rank's results. It drives PassScheduler as the agent's Collector does, and keeps its own account of what each
/// image holds, to check that every result gets every pass exactly once and from its own work.
class Ledger {
 public:
  struct Closed {
    WorkKey work;
    std::optional<uint64_t> gate;
  };

  explicit Ledger(uint32_t passes) : passes_(passes), spread_(passes, 2) {}

  bool is_open(WorkKey work) const { return open_.contains(work); }
  size_t open_count() const { return open_.size(); }
  uint64_t opened() const { return opened_; }
  uint64_t restarts() const { return restarts_; }
  const std::vector<Closed>& completed() const { return completed_; }

  void open(WorkKey work, std::optional<uint64_t> gate);
  /// Closes the open pass unless the work can join it.
  void approach(WorkKey work);
  void measure(WorkKey work, uint32_t cheap_pass);
  void close_pass(bool spoiled = false);

 private:
  struct Open {
    std::optional<uint64_t> gate;
    std::multiset<uint32_t> passes;
  };

  void apply(const PassScheduler::Outcome& outcome);

  uint32_t passes_;
  PassScheduler spread_;
  std::map<WorkKey, Open> open_;
  std::map<PassScheduler::BatchId, std::vector<WorkKey>> images_;
  std::vector<WorkKey> in_pass_;
  std::vector<Closed> completed_;
  uint64_t opened_ = 0;
  uint64_t restarts_ = 0;
};

}  // namespace prof::simulation
