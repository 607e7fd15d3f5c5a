#include "orchestrator/output/progress.h"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <utility>

#include "base/text.h"

namespace prof {
namespace {

constexpr Duration kFirstInterval = std::chrono::seconds(10);
/// The interval between progress lines grows with each line, up to this many.
constexpr int kLinesToSlowDown = 6;

std::string rough_time(double seconds) {
  return seconds < 120 ? fmt::format("{:.0f} s", std::ceil(seconds)) : fmt::format("{:.0f} minutes", seconds / 60);
}

}  // namespace

std::optional<std::string> RunProgress::add(const Result& result, Instant now) {
  if (result.announced) return std::nullopt;
  if (!start_) start_ = last_line_ = now;
  const auto [entry, is_new] = open_.try_emplace({result.process.host, result.process.pid, result.sequence});
  if (is_new) ++results_of_rank_[{result.process.host, result.process.pid}];
  passes_done_ += result.passes_done - std::min(result.passes_done, entry->second.done);
  entry->second = {result.passes_done, result.passes_total};
  passes_each_ = result.passes_total;
  if (result.status != Status::kPartial) {
    open_.erase(entry);
    ++complete_;
  }
  if (result.stands_for && !std::exchange(once_per_work_, true) && settings_.top == 0) {
    return "Each distinct piece of work gets one result on each rank, and then runs free. To measure later "
           "launches too, give -c all.";
  }
  if (now < last_line_ + kFirstInterval * std::clamp(lines_, 1, kLinesToSlowDown) ||
      passes_done_ == passes_at_last_line_)
    return std::nullopt;
  std::string line = describe(now);
  if (lines_++ == 0 && settings_.top == 0)
    line += " To select less, give -k, -c, --nvtx-include, or fewer metrics with --section or --metrics.";
  last_line_ = now;
  passes_at_last_line_ = passes_done_;
  return line;
}

std::string RunProgress::describe(Instant now) const {
  const double pass_s = to_seconds(now - last_line_) / static_cast<double>(passes_done_ - passes_at_last_line_);
  double passes_left = 0;
  for (const auto& [key, passes] : open_) passes_left += passes.total - std::min(passes.done, passes.total);
  const bool has_count = settings_.launch_count && settings_.filter_mode == FilterMode::kGlobal;
  const uint64_t count = has_count ? settings_.launch_count.value_or(0) : 0;
  for (const auto& [rank, results] : results_of_rank_)
    passes_left += static_cast<double>(count - std::min(results, count)) * passes_each_;
  const std::string line =
      fmt::format("Progress after {}: {} complete, {} under way.", rough_time(to_seconds(now - start_.value_or(now))),
                  counted(complete_, "result", "results"), open_.size());
  if (has_count || once_per_work_)
    return line + " At this pace, about " + rough_time(passes_left * pass_s) + " of measuring is left" +
           (has_count ? "." : ", for the work seen so far.");
  const double result_s = pass_s * passes_each_ * static_cast<double>(results_of_rank_.size());
  return line + fmt::format(" With no number for -c it goes on to the end, at about {} for each 100 results of a rank.",
                            rough_time(100 * result_s));
}

}  // namespace prof
