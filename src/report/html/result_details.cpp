#include "report/html/result_details.h"

#include <fmt/format.h>

#include <algorithm>
#include <utility>

#include "base/text.h"
#include "metrics/roofline.h"
#include "metrics/variation.h"
#include "model/sampler_metrics.h"

namespace prof {
namespace {

constexpr size_t kMostCodeRows = 300;

Data roofline_of(const Result& result) {
  Data points = Data::array();
  for (const auto& [name, rate, peak, intensity, bandwidth] : roofline_points(result)) {
    points.push_back(
        {{"name", name}, {"rate", rate}, {"peak", peak}, {"intensity", intensity}, {"bandwidth", bandwidth}});
  }
  return points;
}

Data tensor_of(const Result& result) {
  const auto work = tensor_work_of(result);
  return work ? Data{work->type, work->flop_per_second, work->share_of_peak} : Data();
}

/// Takes the stall reasons from the counters, which see the whole kernel, or else from the warp samples.
Data stalls_of(const Result& result) {
  for (const auto& [prefix, suffix] :
       {std::pair<std::string_view, std::string_view>{"smsp__average_warps_issue_stalled_", "_per_issue_active.ratio"},
        {kStallPrefix, ""}}) {
    Data stalls = Data::array();
    for (const Metric& metric : result.metrics) {
      const std::string& name = metric.name;
      if (name.size() <= prefix.size() + suffix.size() || !name.starts_with(prefix) || !name.ends_with(suffix) ||
          name.ends_with(kNotIssued) || magnitude_of(metric.value) == 0)
        continue;
      stalls.push_back({name.substr(prefix.size(), name.size() - prefix.size() - suffix.size()),
                        number_or_null(magnitude_of(metric.value))});
    }
    if (!stalls.empty()) return stalls;
  }
  return Data::array();
}

Data source_of(const SourceView& view) {
  const auto cells = [&](const InstructionCounts& counts, const std::string& place, const std::string& text) {
    return Data{{"place", place},
                {"text", text},
                {"stalls", describe_stalls(counts)},
                {"samples", view.has_samples ? Data(counts.samples()) : Data()},
                {"executed", view.has_executed ? Data(counts.executed) : Data()}};
  };
  Data source{{"lines", Data::array()},
              {"instructions", Data::array()},
              {"samples", view.samples},
              {"stray", view.stray_samples}};
  for (const SourceView::Line& line : view.lines)
    source["lines"].push_back(
        cells(line.counts, fmt::format("{}:{}", base_name(line.file), line.line), line.text.value_or("")));
  std::vector<const SourceView::Row*> rows;
  for (const SourceView::Row& row : view.rows) {
    if (row.has_counts()) rows.push_back(&row);
  }
  source["counted"] = rows.size();
  std::ranges::stable_sort(rows, std::greater(),
                           [](const auto* row) { return std::pair(row->counts.samples(), row->counts.executed); });
  rows.resize(std::min(rows.size(), kMostCodeRows));
  std::sort(rows.begin(), rows.end());
  for (const SourceView::Row* row : rows) {
    source["instructions"].push_back(
        cells(row->counts, fmt::format("{:#06x}", row->instruction.offset), row->instruction.text));
    source["instructions"].back()["waits"] = row->waits;
  }
  return source;
}

Data counter_timelines_of(const Result& result) {
  Data timelines = Data::array();
  for (const auto& [metric, points] : result.timelines) {
    Data pairs = Data::array();
    for (const Timeline::Point& point : points) pairs.push_back({point.start_ns, number_or_null(point.value)});
    timelines.push_back({{"metric", metric}, {"points", std::move(pairs)}});
  }
  return timelines;
}

/// Returns the NVTX ranges and the innermost frames that the launch was made in.
std::vector<std::string> origin_of(const Launch& launch) {
  constexpr size_t kMostFrames = 6;
  std::vector<std::string> lines;
  if (!launch.nvtx_stack.empty()) lines.push_back("NVTX push/pop ranges: " + format_ranges(launch.nvtx_stack, "/"));
  if (!launch.nvtx_open.empty()) lines.push_back("NVTX start/end ranges: " + format_ranges(launch.nvtx_open, ","));
  for (const auto& [kind, stack] : {std::pair{"Native", &launch.native_stack}, {"Python", &launch.python_stack}}) {
    std::vector<std::string> frames;
    for (auto frame = stack->rbegin(); frame != stack->rend() && frames.size() < kMostFrames; ++frame) {
      frames.push_back((frame->function.empty() ? "?" : frame->function) +
                       (frame->file.empty() ? "" : fmt::format(" ({}:{})", base_name(frame->file), frame->line)));
    }
    if (stack->size() > kMostFrames) frames.push_back(fmt::format("{} more", stack->size() - kMostFrames));
    if (!frames.empty()) lines.push_back(fmt::format("{} call stack: {}", kind, join(frames, ", called by ")));
  }
  return lines;
}

/// Gathers the ranks' tables into one set of sections, whose rows have a value for each rank.
class SectionsAcrossRanks {
 public:
  explicit SectionsAcrossRanks(size_t ranks) : ranks_(ranks) {}

  void add(size_t rank, const Result& result, const std::vector<Table>& tables) {
    const std::vector<std::string> doubtful = variation_of(result).value_or(Variation()).flagged;
    for (const Table& table : tables) {
      auto section = std::ranges::find(sections_, table.title, &SectionRows::title);
      if (section == sections_.end()) section = sections_.insert(section, {table.title});
      for (const auto& [label, metric] : table.rows) {
        const auto [entry, is_new] = column_of_.try_emplace(metric->name, columns_.size());
        if (is_new) {
          columns_.push_back(
              {metric->name, label, metric->unit, Data(ranks_, nullptr), Data(ranks_, ""), std::vector<bool>(ranks_)});
        }
        if (std::ranges::count(section->rows, entry->second, &Row::second) == 0)
          section->rows.emplace_back(label, entry->second);
        set(columns_[entry->second], rank, *metric, result, doubtful);
      }
    }
  }

  void write(Data& details) {
    details["sections"] = details["columns"] = Data::array();
    for (const auto& [title, rows] : sections_) details["sections"].push_back({{"title", title}, {"rows", rows}});
    for (Column& each : columns_) {
      Data column = rank_column(each.name, each.label, each.unit, std::move(each.values), each.is_own);
      column["marks"] = per_rank(std::move(each.marks));
      details["columns"].push_back(std::move(column));
    }
  }

 private:
  using Row = std::pair<std::string, size_t>;  ///< It has a label, and indexes `columns_`.
  struct SectionRows {
    std::string title;
    std::vector<Row> rows;
  };
  struct Column {
    std::string name;
    std::string label;
    std::string unit;
    Data values;
    Data marks;
    std::vector<bool> is_own;
  };

  /// The marks are those of the details page, and `remarks_on` explains them.
  static void set(Column& column, size_t rank, const Metric& metric, const Result& result,
                  const std::vector<std::string>& doubtful) {
    const auto* text = std::get_if<std::string>(&metric.value);
    column.values[rank] = text != nullptr ? Data(*text) : number_or_null(metric.number());
    column.is_own[rank] = !is_borrowed(metric, result);
    std::vector<std::string> marks;
    if (std::ranges::count(doubtful, metric.name) > 0) marks.emplace_back("(~)");
    if (is_borrowed(metric, result)) marks.push_back(fmt::format("(rank {})", metric.rank.value_or(0)));
    column.marks[rank] = metric.measured() ? join(marks, " ") : "(!)";
  }

  size_t ranks_;
  std::vector<SectionRows> sections_;
  std::vector<Column> columns_;
  std::map<std::string, size_t> column_of_;
};

}  // namespace

Data details_across_ranks(const std::vector<const Result*>& results, const std::vector<bool>& has_source,
                          const ResultContext& context) {
  const auto& [runs, style, collectives, sources] = context;
  SectionsAcrossRanks sections(results.size());
  DistinctValues values;
  Data ranks(results.size(), nullptr);
  for (size_t rank = 0; rank < results.size(); ++rank) {
    if (results[rank] == nullptr) continue;
    const Result& result = *results[rank];
    sections.add(rank, result, tables_of(result, runs, style));
    Data& its = ranks[rank] = {{"title", values.index_of({result.launch.kernel.demangled, shape_of(result)})},
                               {"remarks", Data::array()},
                               {"advice", Data::array()},
                               {"roofline", roofline_of(result)},
                               {"stalls", stalls_of(result)},
                               {"tensor", tensor_of(result)},
                               {"hasSource", !result.code.empty() || !result.timelines.empty()}};
    for (const auto& lines : {remarks_on(result, collectives), origin_of(result.launch)}) {
      for (const std::string& line : lines) {
        if (line != kSimulatedRemark) its["remarks"].push_back(values.index_of(line));
      }
    }
    for (const Advice& advice : advice_on(result, collectives, style)) {
      its["advice"].push_back({name_of(advice.kind), values.index_of(heading_of(advice)),
                               values.index_of(advice.evidence), values.index_of(advice.remedy)});
    }
    if (!has_source[rank]) continue;
    its["source"] = source_of(sources.view(result));
    its["timelines"] = counter_timelines_of(result);
  }
  Data details{{"ranks", std::move(ranks)}, {"values", values.all()}};
  sections.write(details);
  return details;
}

std::string shape_of(const Result& result) {
  const bool is_kernel = result.workload == Workload::kKernel || result.workload == Workload::kNode;
  return is_kernel ? format_shape(result.launch) : "";
}

}  // namespace prof
