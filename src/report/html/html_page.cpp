#include "report/html/html_page.h"

#include <fmt/format.h>
#include <nlohmann/json.hpp>

#include <algorithm>
#include <array>
#include <queue>
#include <set>

#include "base/text.h"
#include "model/sampler_metrics.h"
#include "report/analysis/conclusions.h"
#include "report/analysis/gate_view.h"
#include "report/analysis/source_view.h"
#include "report/analysis/trace_view.h"

namespace prof {
namespace {

using Data = nlohmann::json;

/// These are the body, the style sheet, Chart.js and our scripts, in the order in which src/CMakeLists.txt embeds them.
constexpr std::array kHtmlParts{
#include "html.inc"
};

constexpr size_t kMostGates = 500;
constexpr size_t kMostRanksInFull = 4;
constexpr size_t kMostCodeRows = 300;
constexpr size_t kMostEvents = 20000;
constexpr size_t kMostTimelineRanks = 16;
constexpr size_t kMostTotals = 500;

Data number_or_null(const std::optional<double>& value) { return value ? Data(*value) : Data(); }

Data roofline_of(const Result& result) {
  Data points = Data::array();
  for (const auto& [name, stem] : {std::pair{"FP32", "derived__flop_single"}, {"FP64", "derived__flop_double"}}) {
    const auto rate = result.number(std::string(stem) + "_per_second");
    const auto peak = result.number(std::string(stem) + "_peak_per_second");
    const auto intensity = result.number(std::string(stem) + "_per_dram_byte");
    const auto bandwidth = result.number("derived__dram_peak_bytes_per_second");
    if (!(rate > 0 && peak > 0 && intensity > 0 && bandwidth > 0)) continue;
    points.push_back(
        {{"name", name}, {"rate", *rate}, {"peak", *peak}, {"intensity", *intensity}, {"bandwidth", *bandwidth}});
  }
  return points;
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
      stalls.push_back(
          {name.substr(prefix.size(), name.size() - prefix.size() - suffix.size()), magnitude_of(metric.value)});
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

Data details_of(const Result& result, const std::vector<RunInfo>& runs, const PageStyle& style, Sources& sources,
                const CollectiveView& collectives) {
  Data details{{"rank", result.process.rank},
               {"name", result.launch.kernel.demangled},
               {"remarks", remarks_on(result, collectives)},
               {"roofline", roofline_of(result)},
               {"stalls", stalls_of(result)},
               {"source", source_of(sources.view(result))},
               {"advice", Data::array()},
               {"sections", Data::array()},
               {"timelines", Data::array()}};
  for (const Advice& advice : advice_on(result, collectives, style)) {
    details["advice"].push_back({{"rule", advice.rule},
                                 {"type", name_of(advice.kind)},
                                 {"evidence", advice.evidence},
                                 {"remedy", advice.remedy}});
  }
  for (const Table& table : tables_of(result, runs, style)) {
    Data rows = Data::array();
    for (const auto& [label, metric] : table.rows) {
      const Scale scale(*metric, Scaling::kAuto);
      rows.push_back(
          {label, scale.format(metric->value), metric->measured() ? scale.unit() : metric->reason, metric->name});
      for (const auto& [name, points] : result.timelines) {
        if (name != metric->name) continue;
        Data pairs = Data::array();
        for (const Timeline::Point& point : points) pairs.push_back({point.start_ns, point.value});
        details["timelines"].push_back({{"label", label}, {"unit", metric->unit}, {"points", std::move(pairs)}});
      }
    }
    details["sections"].push_back({{"title", table.title}, {"rows", std::move(rows)}});
  }
  return details;
}

/// Chooses the ranks whose details go into the page: all of a few, or else the first, latest, slowest and fastest.
std::set<int> ranks_in_full(const GateView& view) {
  std::set<int> ranks;
  for (const GateView::Rank& rank : view.ranks) {
    if (view.ranks.size() <= 2 * kMostRanksInFull || (ranks.empty() && rank.duration)) ranks.insert(rank.rank);
  }
  for (const auto field : {&GateView::Rank::late, &GateView::Rank::duration}) {
    const auto [least, most] = std::ranges::minmax_element(view.ranks, {}, field);
    ranks.insert(most->rank);
    if (field == &GateView::Rank::duration) ranks.insert(least->rank);
  }
  return ranks;
}

void add_gates(Store& store, PageStyle style, const CommandFor& command_for, Data& data) {
  style.page = Page::kDetails;
  style.detail = Detail::kAll;
  const auto runs = store.runs();
  Sources sources(store, style.source_files);
  const CollectiveView collectives(store);
  size_t count = 0;
  store.for_each_gate([&](const std::vector<Result>& results) {
    if (++count > kMostGates) return;
    const GateView view = view_gate(results, store);
    const auto run = std::ranges::find(runs, results.front().run, &RunInfo::run);
    Data gate{{"kernel", view.kernel},
              {"shape", format_shape(results.front().launch)},
              {"traffic", collectives.timing_of(results.front()).value_or(CollectiveTiming()).describe()},
              {"operation", view.traffic ? view.traffic->describe() : ""},
              {"timeSliced", view.shares_gpu},
              {"command", run != runs.end() ? command_for(*run, view.kernel) : ""},
              {"results", Data::array()}};
    for (const GateView::Rank& rank : view.ranks) {
      gate["ranks"].push_back({{"rank", rank.rank},
                               {"late", number_or_null(rank.late)},
                               {"duration", number_or_null(rank.duration)},
                               {"waiting", number_or_null(rank.waiting)}});
      data["hosts"][std::to_string(rank.rank)] = rank.host;
    }
    const std::set<int> in_full = ranks_in_full(view);
    for (const Result& result : results) {
      if (in_full.contains(result.process.rank) || (gate["results"].empty() && &result == &results.back()))
        gate["results"].push_back(details_of(result, runs, style, sources, collectives));
    }
    data["gates"].push_back(std::move(gate));
  });
  if (count > kMostGates)
    data["cuts"].push_back(
        fmt::format("The first {} of {} launches are here. Choose others with -k.", kMostGates, count));
}

void add_timeline(Store& store, const CommandFor& command_for, Data& data) {
  TraceView view(store);
  std::set<int> ranks;
  std::vector<const TraceView::Row*> rows;
  std::priority_queue<int64_t, std::vector<int64_t>, std::greater<>> longest;
  size_t count = 0;
  for (const TraceView::Row& row : view.rows()) {
    ranks.insert(row.process.rank);
    if (ranks.size() > kMostTimelineRanks) break;
    rows.push_back(&row);
    view.for_each_event(row, false, [&](const TraceEvent& event, size_t /*subtrack*/) {
      longest.push(event.duration_ns);
      if (++count > kMostEvents) longest.pop();
    });
  }
  if (count > kMostEvents || ranks.size() > kMostTimelineRanks) {
    data["cuts"].push_back(
        fmt::format("The timeline has the longest {} events of the first {} ranks; --export-trace has all.",
                    longest.size(), std::min(ranks.size(), kMostTimelineRanks)));
  }
  size_t room = 2 * kMostEvents;  // Many events may tie with the shortest that is kept, so there is a second limit.
  for (const TraceView::Row* row : rows) {
    Data events = Data::array();
    view.for_each_event(*row, false, [&](const TraceEvent& event, size_t subtrack) {
      if (event.duration_ns < longest.top() || (event.duration_ns == longest.top() && room <= kMostEvents)) return;
      --room;
      events.push_back({time_between(view.start_ns(), event.start_ns), event.duration_ns, subtrack, name_of(event.kind),
                        event.name, event.detail});
    });
    data["tracks"].push_back({{"rank", row->process.rank}, {"title", row->title}, {"events", std::move(events)}});
  }
  const auto runs = store.runs();
  for (const TraceTotal& total : store.trace_totals()) {
    if (data["totals"].size() == kMostTotals) break;
    data["totals"].push_back(
        {{"name", total.name},
         {"calls", total.calls},
         {"total", total.total_ns},
         {"most", total.greatest_rank_ns},
         {"rank", total.busiest_rank},
         {"command", total.kind == "kernel" && !runs.empty() ? command_for(runs.front(), total.name) : ""}});
  }
}

}  // namespace

void write_html(Store& store, const PageStyle& style, const CommandFor& command_for, std::ostream& out) {
  Data data{{"verdict", judge_ranks(store)}, {"hosts", Data::object()}};
  for (const char* list : {"runs", "notices", "cuts", "gates", "tracks", "totals"}) data[list] = Data::array();
  data["simulated"] = is_simulated(store);
  for (const RunInfo& run : store.runs()) data["runs"].push_back({{"command", run.command}, {"started", run.started}});
  for (const auto& [run, notice] : store.notices()) data["notices"].push_back(notice.text);
  add_gates(store, style, command_for, data);
  add_timeline(store, command_for, data);

  out << R"(<!DOCTYPE html><html lang="en"><meta charset="utf-8"><title>prof report</title>
<meta name="viewport" content="width=device-width, initial-scale=1">
<meta http-equiv="Content-Security-Policy" content="default-src 'none'; script-src 'unsafe-inline'; style-src 'unsafe-inline'">
<style>)"
      << kHtmlParts[1] << "</style>" << kHtmlParts[0] << R"(<script id="data" type="application/json">)";
  // Every "<" is escaped, so that no name can close the script element.
  for (const char letter : data.dump(-1, ' ', true, Data::error_handler_t::replace))
    letter == '<' ? out << "\\u003c" : out << letter;
  out << "</script>\n";
  for (const char* script : std::span(kHtmlParts).subspan(2)) out << "<script>" << script << "</script>\n";
  out << "</html>\n";
}

}  // namespace prof
