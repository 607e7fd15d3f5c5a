#include "lifecycle/result_router.h"

#include "model/limits.h"

namespace prof {

ResultRouter::Route ResultRouter::route(const ReportRecord& record, uint64_t unfetched_bytes) {
  if (is_measurement(record)) ++measurements_;
  if (stored_when_head_left_) on_head_left(*stored_when_head_left_);
  if (!merged_ || stored_when_head_left_) return Route::kNoUpload;
  if (unfetched_bytes <= limits::kUnfetchedBytes) return Route::kUpload;
  merged_ = false;
  keeps_results_ = true;
  return Route::kOverflow;
}

void ResultRouter::on_stored(const Stored& stored) {
  confirmed_ = stored.records.value_or(confirmed_);
  if (!stored.records) keeps_results_ = true;
}

void ResultRouter::on_head_left(uint64_t records_stored) {
  stored_when_head_left_ = records_stored;
  if (measurements_ > records_stored) keeps_results_ = true;
}

void ResultRouter::hold_line(std::string line, uint64_t recorded) {
  lines_.push_back({std::move(line), recorded, measurements_});
}

std::optional<std::string> ResultRouter::take_line(uint64_t written) {
  if (lines_.empty()) return std::nullopt;
  const bool is_in_own_report = written >= report_exists_at_ && written >= lines_.front().recorded;
  if (!is_in_own_report && lines_.front().measurement > confirmed_) return std::nullopt;
  std::string text = std::move(lines_.front().text);
  lines_.pop_front();
  return text;
}

}  // namespace prof
