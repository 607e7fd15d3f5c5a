#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <utility>

#include "base/text.h"
#include "metrics/variation.h"
#include "report/text/grid.h"
#include "report/text/pages.h"

namespace prof {
namespace {

/// Returns the value, followed by its instances if they are asked for, as "12 (5; 7)" or "12 (0x0010: 5; 0x0020: 7)".
std::string value_cell(const Metric& metric, const Result& result, const Scale& scale, const PageStyle& style) {
  std::string value = scale.format(metric.value, style.decimals);
  if (style.instances == Instances::kNone) return value;
  Cells parts;
  for (const auto& [id, number] : instances_of(metric, result))
    parts.push_back((style.instances == Instances::kWithIds ? id + ": " : "") + scale.format(number, style.decimals));
  return parts.empty() ? value : value + " (" + join(parts, "; ") + ")";
}

// ---- As text ----

/// Draws the points as a line of bars. Each bar is the mean of its samples, on a scale from 0 to `peak`.
std::string sparkline(const std::vector<Timeline::Point>& points, double peak) {
  constexpr size_t kWidth = 60;
  constexpr std::array kBars{"▁", "▂", "▃", "▄", "▅", "▆", "▇", "█"};
  const size_t width = std::min(kWidth, points.size());
  std::string line;
  for (size_t column = 0; column < width; ++column) {
    const size_t first = column * points.size() / width;
    const size_t end = (column + 1) * points.size() / width;
    double share = 0;
    for (size_t i = first; i < end; ++i) share += points[i].value / peak / static_cast<double>(end - first);
    line += share > 0 ? kBars.at(static_cast<size_t>(std::min(share, 0.999) * kBars.size())) : "_";
  }
  return line;
}

/// Prints the counter timelines of those metrics in the table that have one.
void print_timelines(const Result& result, const Table& table, const PageStyle& style, std::ostream& out) {
  std::vector<Cells> rows{{"Over Time", "Length", "Largest Sample", "Samples"}};
  for (const auto& [label, metric] : table.rows) {
    const auto timeline = std::ranges::find(result.timelines, metric->name, &Timeline::metric);
    if (timeline == result.timelines.end()) continue;
    const std::vector<Timeline::Point>& points = timeline->points;
    double peak = 0;
    for (const Timeline::Point& point : points) peak = std::max(peak, point.value);
    const double length_ns = points.back().start_ns + points.back().duration_ns;
    const Scale time("ns", length_ns, style.scaling);
    const Scale scale(metric->unit, peak, style.scaling);
    rows.push_back({label, time.format(length_ns) + " " + time.unit(), scale.format(peak) + " " + scale.unit(),
                    sparkline(points, peak)});
  }
  if (rows.size() > 1) print_grid(out, std::move(rows), 4);
}

void print_table(std::ostream& out, const Result& result, const Table& table, const std::vector<std::string>& flagged,
                 const PageStyle& style) {
  std::vector<Cells> rows{{"Metric Name", "Metric Unit", "Metric Value"}};
  for (const auto& [label, metric] : table.rows) {
    const Scale scale(*metric, style.scaling);
    const bool doubtful = std::ranges::find(flagged, metric->name) != flagged.end();
    std::string mark = doubtful ? "(~) " : "";
    if (is_borrowed(*metric, result)) mark += fmt::format("(rank {}) ", metric->rank.value_or(0));
    rows.push_back(
        {label, scale.unit(), (metric->measured() ? mark : "(!) ") + value_cell(*metric, result, scale, style)});
  }
  if (!table.name.empty()) print_line(out, 4, "Table Name : " + table.name);
  print_grid(out, std::move(rows), 4, 1);
  print_timelines(result, table, style, out);
}

void print_finding(std::ostream& out, const Advice& advice) {
  constexpr size_t kWidth = 110;
  std::string line = fmt::format("{}   {}:", name_of(advice.kind), advice.rule);
  for (const std::string& word : split_list(advice.text(), ' ')) {
    if (line.size() + word.size() >= kWidth) print_line(out, 4, std::exchange(line, "     "));
    line += " " + word;
  }
  print_line(out, 4, line);
  out << '\n';
}

void print_call_stack(std::ostream& out, const char* title, const std::vector<CallFrame>& stack) {
  if (!stack.empty()) print_line(out, 4, title);
  for (auto frame = stack.rbegin(); frame != stack.rend(); ++frame) {
    print_line(out, 6, "#{} {}{} in {}", frame - stack.rbegin(), frame->function.empty() ? "?" : frame->function,
               frame->file.empty() ? "" : fmt::format(" at {}:{}", frame->file, frame->line),
               frame->module.empty() ? "?" : base_name(frame->module));
  }
}

void print_origin(std::ostream& out, const Launch& launch) {
  if (!launch.nvtx_stack.empty()) print_line(out, 4, "NVTX push/pop ranges: " + format_ranges(launch.nvtx_stack, "/"));
  if (!launch.nvtx_open.empty()) print_line(out, 4, "NVTX start/end ranges: " + format_ranges(launch.nvtx_open, ","));
  print_call_stack(out, "Native call stack:", launch.native_stack);
  print_call_stack(out, "Python call stack:", launch.python_stack);
}

std::string format_id(uint32_t id, const std::optional<std::string>& name) {
  return std::to_string(id) + (name ? " (" + *name + ")" : "");
}

void print_text(Store& store, const PageStyle& style, std::ostream& out) {
  const auto runs = store.runs();
  const CollectiveView collectives(store);
  std::optional<Process> process;
  store.for_each([&](const Result& result) {
    if (std::exchange(process, result.process) != result.process) print_line(out, 0, format_process(result.process));
    const Launch& launch = result.launch;
    print_line(out, 2, "{} {}, Context {}, Stream {}, Device {}, CC {}", kernel_title(launch, style),
               format_shape(launch), format_id(launch.context, launch.context_name),
               format_id(launch.stream, launch.stream_name), result.device.index, result.device.compute_capability);
    const auto variation = variation_of(result);
    for (const std::string& remark : remarks_on(result, collectives)) print_line(out, 4, remark);
    print_origin(out, launch);
    const auto flagged = variation ? variation->flagged : std::vector<std::string>();
    std::string section;
    for (const Table& table : tables_of(result, runs, style)) {
      if (std::exchange(section, table.section_title()) != table.section_title())
        print_line(out, 4, "Section: " + section);
      print_table(out, result, table, flagged, style);
    }
    if (style.page != Page::kDetails) return;
    for (const Advice& advice : advice_on(result, collectives, style)) print_finding(out, advice);
  });
}

// ---- As CSV. The leading columns are those that parsers of ncu's CSV expect, so those that `prof` adds come last ----

/// The NVTX columns are inserted at this position among the leading columns.
constexpr ptrdiff_t kAfterHostName = 4;

Cells leading_names(const PageStyle& style) {
  Cells names{"ID",     "Process ID", "Process Name", "Host Name", "Kernel Name", "Context",
              "Stream", "Block Size", "Grid Size",    "Device",    "CC"};
  if (style.nvtx_columns) {
    names.insert(names.begin() + kAfterHostName,
                 {"thread Domain:Push/Pop_Range:PL_Type:PL_Value:CLR_Type:Color:Msg_Type:Msg",
                  "Id:Domain:Start/Stop_Range:PL_Type:PL_Value:CLR_Type:Color:Msg_Type:Msg"});
  }
  return names;
}

/// `prof` records no payloads, colours or messages, so those fields read "none".
std::string range_fields(const NvtxRange& range) {
  return fmt::format("{}:{}:none:none:none:none:none:none", range.domain.empty() ? "<default domain>" : range.domain,
                     range.name);
}

Cells nvtx_cells(const Launch& launch) {
  Cells pushed;
  if (!launch.nvtx_stack.empty()) pushed.push_back(std::to_string(launch.thread));
  for (const NvtxRange& range : launch.nvtx_stack) pushed.push_back('"' + range_fields(range) + '"');
  Cells started;
  for (const NvtxRange& range : launch.nvtx_open)
    started.push_back(fmt::format("\"{}:{}\"", started.size(), range_fields(range)));
  return {join(pushed, " "), join(started, " ")};
}

Cells leading_cells(size_t id, const Result& result, const PageStyle& style, bool as_ncu) {
  const Launch& launch = result.launch;
  Cells cells{std::to_string(id),
              std::to_string(result.process.pid),
              std::string(base_name(result.process.program)),
              host_cell(result, as_ncu),
              kernel_title(launch, style),
              std::to_string(launch.context),
              std::to_string(launch.stream),
              format_size(launch.block),
              format_size(launch.grid),
              std::to_string(result.device.index),
              result.device.compute_capability};
  const Cells ranges = style.nvtx_columns ? nvtx_cells(launch) : Cells();
  cells.insert(cells.begin() + kAfterHostName, ranges.begin(), ranges.end());
  return cells;
}

Cells trailing_names(bool as_ncu) {
  return as_ncu ? Cells() : Cells{"Rank", "Gate", "Status", "Range Mode", "Simulated"};
}

Cells trailing_cells(const Result& result, bool as_ncu) {
  if (as_ncu) return {};
  return {std::to_string(result.process.rank), result.gate ? std::to_string(*result.gate) : "",
          std::string(name_of(result.status)), std::string(name_of(result.range_mode)), yes_or_no(result.simulated)};
}

bool has_section_with_rule(const RunInfo& run) {
  return std::ranges::any_of(list_rules(), [&](const RuleInfo& rule) {
    return std::ranges::count(run.sections, rule.sections.front(), &Section::owner) > 0;
  });
}

void print_details_csv(Store& store, const PageStyle& style, bool as_ncu, std::ostream& out) {
  const auto runs = store.runs();
  const CollectiveView collectives(store);
  const bool has_rules =
      style.rule_columns || (as_ncu && style.advises && std::ranges::any_of(runs, has_section_with_rule));
  const Cells rule_names =
      has_rules ? Cells{"Rule Name", "Rule Type", "Rule Description", "Estimated Speedup Type", "Estimated Speedup"}
                : Cells();
  const bool has_labels = style.detail != Detail::kHeader;
  const auto place = [&](const std::string& section, const std::string& table) {
    return has_labels ? Cells{section, table} : Cells{section + (table.empty() ? "" : ": " + table)};
  };
  print_csv_row(out, {leading_names(style),
                      place("Section Name", has_labels ? "Body Item Label" : ""),
                      {"Metric Name", "Metric Unit", "Metric Value"},
                      rule_names,
                      trailing_names(as_ncu)});
  size_t id = 0;
  store.for_each([&](const Result& result) {
    const Cells leading = leading_cells(id++, result, style, as_ncu);
    const Cells trailing = trailing_cells(result, as_ncu);
    for (const Table& table : tables_of(result, runs, style)) {
      for (const auto& [label, metric] : table.rows) {
        const Scale scale(*metric, style.scaling);
        // ncu ends a metric's row with a bare comma where the rule's cells would be.
        print_csv_row(out,
                      {leading,
                       place(table.section_title(), table.name),
                       {label, scale.unit(), value_cell(*metric, result, scale, style)},
                       Cells(as_ncu ? 0 : rule_names.size()),
                       trailing},
                      as_ncu && has_rules ? ",\n" : "\n");
      }
    }
    for (const Advice& advice : has_rules ? advice_on(result, collectives, style) : std::vector<Advice>()) {
      const RuleInfo& rule = *std::ranges::find(list_rules(), advice.rule, &RuleInfo::id);
      print_csv_row(out, {leading,
                          place(rule.sections.front(), ""),
                          {"", "", "", advice.rule, std::string(name_of(advice.kind)), advice.text(), "", ""},
                          trailing});
    }
  });
}

void print_raw_csv(Store& store, const PageStyle& style, bool as_ncu, std::ostream& out) {
  Cells names;
  Cells units;
  std::vector<Scale> scales;
  for (const Metric& largest : store.largest_values()) {
    names.push_back(largest.name);
    units.push_back(scales.emplace_back(largest, style.scaling).unit());
  }
  print_csv_row(out, {leading_names(style), names, trailing_names(as_ncu)});
  print_csv_row(out, {Cells(leading_names(style).size()), units, Cells(trailing_names(as_ncu).size())});
  size_t id = 0;
  store.for_each([&](const Result& result) {
    Cells values(names.size(), "n/a");
    for (const Metric& metric : result.metrics) {
      const auto column = static_cast<size_t>(std::ranges::lower_bound(names, metric.name) - names.begin());
      if (column < names.size()) values[column] = value_cell(metric, result, scales[column], style);
    }
    print_csv_row(out, {leading_cells(id++, result, style, as_ncu), values, trailing_cells(result, as_ncu)});
  });
}

}  // namespace

void print_details(Store& store, const PageStyle& style, std::ostream& out) {
  if (!style.csv) return print_text(store, style, out);
  (style.page == Page::kRaw ? print_raw_csv : print_details_csv)(store, style, has_ncu_columns(store), out);
}

}  // namespace prof
