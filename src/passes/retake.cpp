#include "passes/retake.h"

#include <algorithm>
#include <utility>

#include "model/agreement.h"

namespace prof {
namespace {

constexpr int kMostRounds = 2;
constexpr size_t kMostUndonePerPass = 4;

double middle_of(std::vector<double> values) {
  std::ranges::sort(values);
  return values.at(values.size() / 2);
}

}  // namespace

bool Retake::begin_round(const std::vector<PassRecord>& samples) {
  if (++rounds_ > kMostRounds) return false;
  passes_ = samples.size();
  std::vector<double> durations;
  for (const PassRecord& sample : samples) {
    if (sample.duration_ns) {
      durations.push_back(*sample.duration_ns);
    } else {
      untimed_.insert(sample.pass);
    }
  }
  kept_ns_.clear();
  rejected_ns_.clear();
  if (durations.empty()) return true;
  // The result describes its first launch, so that launch's duration is the usual one unless no other was like it.
  std::vector<double> like_first = durations;
  std::erase_if(like_first, [&](double duration_ns) { return !all_agree({durations.front(), duration_ns}); });
  kept_ns_ = {middle_of(like_first.size() > 1 ? like_first : durations)};
  return true;
}

Retake::Decision Retake::judge(uint32_t pass, std::optional<double> duration_ns) {
  if (kept_ns_.empty() || !duration_ns || untimed_.contains(pass)) return Decision::kKeep;
  kept_ns_.push_back(*duration_ns);
  if (all_agree(kept_ns_)) {
    rejected_ns_.clear();
    return Decision::kKeep;
  }
  kept_ns_.pop_back();
  rejected_ns_.push_back(*duration_ns);
  if (++undone_ > kMostUndonePerPass * passes_) return Decision::kGiveUp;
  if (rejected_ns_.size() < passes_) return Decision::kUndo;
  kept_ns_ = {middle_of(std::exchange(rejected_ns_, {}))};
  return Decision::kStartOver;
}

}  // namespace prof
