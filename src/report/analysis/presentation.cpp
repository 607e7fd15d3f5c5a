#include "report/analysis/presentation.h"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <set>

#include "base/text.h"
#include "metrics/statistics.h"
#include "metrics/variation.h"
#include "model/sampler_metrics.h"

namespace prof {
namespace {

/// Returns the metric of that name, or else those that add suffixes to it. It relies on the store's sorting by name.
std::span<const Metric> metrics_named(const Result& result, const std::string& name) {
  const auto from = [&](const std::string& start) {
    return std::ranges::lower_bound(result.metrics, start, {}, &Metric::name);
  };
  const auto exact = from(name);
  if (exact != result.metrics.end() && exact->name == name) return {exact, 1};
  const auto first = from(name + ".");
  return {first, std::max(first, from(name + "/"))};
}

std::string label_of(const std::string& label, const Metric& metric, MetricNaming naming) {
  if (naming == MetricNaming::kName || label == metric.name) return metric.name;
  return naming == MetricNaming::kLabel ? label : label + " (" + metric.name + ")";
}

/// --print-details chooses between a section's header and its further tables. One with no header always shows those.
bool is_shown(const Section& section, const std::vector<Section>& all, Detail detail) {
  if (!section.is_table()) return detail != Detail::kBody;
  const auto is_its_header = [owner = section.owner()](const Section& other) { return other.id == owner; };
  return detail != Detail::kHeader || std::ranges::none_of(all, is_its_header);
}

std::optional<uint64_t> count_at(const InstructionCounts& counts, std::string_view metric) {
  if (metric == kExecutedMetric) return counts.executed;
  if (metric == kThreadsExecutedMetric) return counts.threads;
  if (metric == kSampleCountMetric) return counts.samples();
  if (!metric.starts_with(kStallPrefix)) return std::nullopt;
  metric.remove_prefix(kStallPrefix.size());
  for (const Stall& stall : counts.stalls) {
    if (metric == stall.reason) return stall.samples;
    if (metric == stall.reason + std::string(kNotIssued)) return stall.not_issued;
  }
  return 0;
}

}  // namespace

std::vector<Advice> advice_on(const Result& result, const CollectiveView& collectives, const PageStyle& style) {
  return style.advises ? advise(result, collectives.timing_of(result), style.rules) : std::vector<Advice>();
}

std::vector<Table> tables_of(const Result& result, const std::vector<RunInfo>& runs, const PageStyle& style) {
  std::vector<Table> tables;
  if (style.page == Page::kRaw) {
    Table& all = tables.emplace_back();
    for (const Metric& metric : result.metrics) all.rows.emplace_back(metric.name, &metric);
    return tables;
  }
  const auto run = std::ranges::find(runs, result.run, &RunInfo::run);
  if (run == runs.end()) return tables;
  bool shows_duration = false;
  for (const Section& section : run->sections) {
    if (!is_shown(section, run->sections, style.detail)) continue;
    Table table{section.title};
    if (section.is_table()) table.name = section.id.substr(section.owner().size() + 1);
    std::set<const Metric*> shown;
    for (const Section::Row& row : section.rows) {
      for (const Metric& metric : metrics_named(result, row.metric)) {
        const std::string& label = metric.name == row.metric ? row.label : metric.name;
        if (shown.insert(&metric).second) table.rows.emplace_back(label_of(label, metric, style.naming), &metric);
        shows_duration = shows_duration || metric.name == kDurationMetric;
      }
    }
    if (!table.rows.empty()) tables.push_back(std::move(table));
  }
  // A result without counters has only its duration to show, so that is shown even if no section asks for it.
  const Metric* duration = result.find(kDurationMetric);
  if (duration != nullptr && !shows_duration && (result.status == Status::kTimingOnly || tables.empty())) {
    tables.push_back({"Timing", {{label_of("Duration", *duration, style.naming), duration}}});
  }
  return tables;
}

std::vector<int> MetricColumn::outliers() const {
  const double middle = median(values);
  std::vector<double> distances(values.size());
  std::ranges::transform(values, distances.begin(), [&](double value) { return std::abs(value - middle); });
  const double limit = std::max(0.25 * std::abs(middle), 5 * median(distances));
  std::vector<int> far;
  for (size_t i = 0; distances.size() > 2 && i < distances.size(); ++i) {
    if (distances[i] > limit) far.push_back(ranks[i]);
  }
  return far;
}

void MetricColumns::add(const std::string& label, const Metric& metric, int rank) {
  const auto value = metric.number();
  if (!value || !std::isfinite(*value)) return;
  const auto [entry, added] = index_.try_emplace(metric.name, columns_.size());
  if (added) columns_.push_back({metric.name, label, metric.unit});
  columns_[entry->second].values.push_back(*value);
  columns_[entry->second].ranks.push_back(rank);
}

std::vector<std::pair<std::string, double>> instances_of(const Metric& metric, const Result& result) {
  std::vector<std::pair<std::string, double>> instances;
  if (!metric.measured()) return instances;
  for (const auto& [name, points] : result.timelines) {
    if (name != metric.name) continue;
    for (const Timeline::Point& point : points)
      instances.emplace_back(fmt::format("{:.0f}", point.start_ns), point.value);
  }
  for (const auto& [function, instructions] : result.code) {
    const std::string scope = result.code.size() > 1 ? function.name + "+" : "";
    for (const InstructionCounts& counts : instructions) {
      const auto count = count_at(counts, metric.name);
      if (!count) return instances;
      instances.emplace_back(fmt::format("{}{:#06x}", scope, counts.offset), static_cast<double>(*count));
    }
  }
  return instances;
}

bool is_borrowed(const Metric& metric, const Result& result) {
  return metric.rank && metric.rank != result.process.rank;
}

std::vector<std::string> remarks_on(const Result& result, const CollectiveView& collectives) {
  const auto variation = variation_of(result);
  std::string how = fmt::format("Rank {}{}: {}, {} of {} by {} replay", result.process.rank,
                                result.gate ? fmt::format(", gate {}", *result.gate) : "", name_of(result.status),
                                result.passes_done, counted(result.passes_total, "pass", "passes"), result.replay_mode);
  if (variation) {
    how += fmt::format(", over launches of {} to {}", format_time(variation->shortest_ns),
                       format_time(variation->longest_ns));
  }
  std::vector<std::string> lines{how};
  if (result.stands_for)
    lines.push_back("It stands for " + counted(*result.stands_for, "launch", "launches") + " of this work.");
  if (result.status == Status::kComplete && !result.note.empty()) lines.push_back("Note: " + result.note + ".");
  if (!result.replay_reason.empty()) lines.push_back("Why " + result.replay_mode + ": " + result.replay_reason + ".");
  if (result.workload == Workload::kNode) lines.emplace_back("A node of a CUDA graph.");
  if (result.simulated) lines.emplace_back(kSimulatedRemark);
  if (const auto timing = collectives.timing_of(result); timing && timing->traffic)
    lines.push_back("NCCL: " + timing->describe());
  if (result.range_mode == RangeMode::kUser) {
    lines.emplace_back(
        "The duration includes launch overhead, and so do the elapsed cycles behind rates and percentages. Counts are "
        "unaffected.");
  }
  const auto has_value = [&](const std::string& name) { return result.find(name)->measured(); };
  if (variation && std::ranges::any_of(variation->flagged, has_value)) {
    lines.push_back(
        fmt::format("(~) may combine passes whose launches differed in duration by {:.0f}%.", 100 * variation->spread));
  }
  std::set<std::string> reasons;
  std::vector<int> givers;
  for (const Metric& metric : result.metrics) {
    if (is_borrowed(metric, result)) givers.push_back(metric.rank.value_or(0));
    if (!metric.measured()) reasons.insert(metric.why_unmeasured());
  }
  if (!givers.empty())
    lines.push_back("(rank N) was collected on that rank, which ran the same work: " + rank_list(givers) + ".");
  for (const std::string& reason : reasons) lines.push_back("(!) not measured: " + reason + ".");
  return lines;
}

const std::string& kernel_title(const Launch& launch, const PageStyle& style) {
  const bool renamed = style.named_after_range && !launch.nvtx_stack.empty() && !launch.nvtx_stack.back().name.empty();
  return renamed ? launch.nvtx_stack.back().name : launch.kernel.as(style.kernel_base);
}

std::string format_size(const Dim3& size) { return fmt::format("({}, {}, {})", size.x, size.y, size.z); }

std::string format_ranges(std::span<const NvtxRange> ranges, std::string_view separator) {
  std::vector<std::string> names;
  for (const NvtxRange& range : ranges)
    names.push_back(range.domain.empty() ? range.name : range.domain + "@" + range.name);
  return join(names, separator);
}

std::string format_process(const Process& process) {
  return fmt::format("[{}] {}@{}", process.pid, base_name(process.program), process.host);
}

}  // namespace prof
