#include "passes/app_replay_matcher.h"

#include <fmt/format.h>

#include <algorithm>
#include <utility>

namespace prof {

ResumeState AppReplayMatcher::resume(const std::string& process, const ResumeQuery& launch) {
  Launches& launches = processes_[process];
  std::vector<uint64_t>& alike = launches.by_key[launch.match_key];
  const size_t occurrence = launches.seen_by_key[launch.match_key]++;
  const size_t position = launches.seen_in_all++;
  if (run_ == 1) {
    latest_ = slots_.size() + 1;
    slots_[latest_] = {process, launch.description, launch.chip};
    alike.push_back(latest_);
    launches.in_order.push_back(latest_);
    return {launch.ticket, latest_};
  }

  const uint64_t id = occurrence < alike.size() ? alike[occurrence] : 0;
  const uint64_t in_place = position < launches.in_order.size() ? launches.in_order[position] : 0;
  if (pairing_ != AppPairing::kRelaxed && (id == 0 || (pairing_ == AppPairing::kStrict && id != in_place))) {
    differs(fmt::format("selected launch {} of {} is {}, where the first run had {}", position + 1, process,
                        launch.description, in_place != 0 ? slots_.at(in_place).description : "no more"));
  }
  // After a difference, launches that look alike may no longer be the same work.
  if (id == 0 || !mismatch_.empty()) return {launch.ticket};
  Slot& slot = slots_.at(id);
  slot.seen_in_run = run_;
  if (!slot.result) return {launch.ticket};
  latest_ = id;
  return {launch.ticket, id, slot.result};
}

void AppReplayMatcher::note(const Result& result) {
  const auto found = slots_.find(result.slot);
  if (found == slots_.end()) return;
  Slot& slot = found->second;
  advanced_ = advanced_ || result.passes_done > slot.passes_before;
  slot.result = result.status == Status::kPartial ? std::optional(result) : std::nullopt;
}

std::vector<Result> AppReplayMatcher::end_run() {
  std::vector<Result> dropped;
  for (auto& [id, slot] : slots_) {
    if (run_ == 1 || slot.seen_in_run == run_) continue;
    if (pairing_ != AppPairing::kRelaxed) {
      differs(fmt::format("{} did not launch {} as often as in the first run", slot.process, slot.description));
    } else if (auto result = std::exchange(slot.result, std::nullopt)) {
      result->note = fmt::format("run {} of the program did not launch it", run_);
      ++result->revision;
      dropped.push_back(std::move(*result));
    }
  }
  return dropped;
}

void AppReplayMatcher::begin_run() {
  ++run_;
  advanced_ = false;
  latest_ = 0;
  for (auto& [name, launches] : processes_) {
    launches.seen_by_key.clear();
    launches.seen_in_all = 0;
  }
  for (auto& [id, slot] : slots_) slot.passes_before = slot.result ? slot.result->passes_done : 0;
}

void AppReplayMatcher::differs(const std::string& how) {
  if (mismatch_.empty()) mismatch_ = fmt::format("Run {} of the program differs from the first: {}.", run_, how);
}

RunEnded AppReplayMatcher::progress() const {
  return {.unfinished = due() != nullptr, .advanced = advanced_ || (run_ == 1 && !slots_.empty())};
}

const AppReplayMatcher::Slot* AppReplayMatcher::due() const {
  if (const auto latest = slots_.find(latest_); latest != slots_.end() && latest->second.result) return &latest->second;
  const auto found = std::find_if(slots_.begin(), slots_.end(), [](const auto& entry) { return entry.second.result; });
  return found != slots_.end() ? &found->second : nullptr;
}

}  // namespace prof
