#include "ledger.h"

#include <algorithm>
#include <utility>

namespace prof::simulation {

void Ledger::open(WorkKey work, std::optional<uint64_t> gate) {
  require(open_.emplace(work, Open{gate}).second, "a result was opened twice");
  ++opened_;
}

void Ledger::approach(WorkKey work) {
  if (!spread_.fits(work, RangeMode::kAuto)) close_pass();
}

void Ledger::measure(WorkKey work, uint32_t cheap_pass) {
  require(is_open(work), "a rank was told to collect for no result");
  if (!spread_.open_pass()) {
    if (spread_.action_for(work, std::nullopt) == PassScheduler::Action::kCut) apply(spread_.cut(work));
    spread_.begin(work, RangeMode::kAuto, cheap_pass);
  }
  spread_.take(work);
  in_pass_.push_back(work);
  if (spread_.filled()) close_pass();
}

void Ledger::close_pass(bool spoiled) {
  if (!spread_.open_pass()) return;
  const PassScheduler::Pass pass = spread_.open_pass().value();
  const std::vector<WorkKey> works = std::exchange(in_pass_, {});
  if (spoiled) return apply(spread_.discard(false));

  const auto& ranges = images_.try_emplace(pass.batch, works).first->second;
  require(works.size() <= ranges.size() && std::equal(works.begin(), works.end(), ranges.begin()),
          "counters landed in another work's range");
  const PassScheduler::Outcome outcome = spread_.finish();
  require(outcome.advanced.size() == works.size(), "a measured launch was dropped");
  for (const WorkKey work : works) {
    Open& result = open_.at(work);
    result.passes.insert(pass.index);
    require(result.passes.count(pass.index) == 1, "a pass was collected twice");
    require(result.passes.size() == outcome.passes_done, "a result is credited with a pass that it lacks");
    if (outcome.passes_done < passes_) continue;
    completed_.push_back({work, result.gate});
    open_.erase(work);
  }
  apply(outcome);
}

void Ledger::apply(const PassScheduler::Outcome& outcome) {
  for (const WorkKey work : outcome.restarted) open_.at(work).passes.clear();
  restarts_ += outcome.restarted.size();
  if (outcome.retired) images_.erase(*outcome.retired);
}

}  // namespace prof::simulation
