#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <set>
#include <utility>

#include "metrics/units.h"
#include "metrics/variation.h"
#include "model/text.h"
#include "report/pages.h"

namespace prof {
namespace {

std::string format_time(double nanoseconds) {
  const Reading reading = read_metric({.unit = "ns", .value = nanoseconds}, Scaling::kAuto);
  return reading.value + " " + reading.unit;
}

void print_line(std::ostream& out, size_t indent, const std::string& text) {
  out << std::string(indent, ' ') << printable(text) << '\n';
}

void print_table(std::ostream& out, const Table& table, const std::vector<std::string>& flagged) {
  using Row = std::array<std::string, 3>;
  std::vector<Row> rows{{"Metric Name", "Metric Unit", "Metric Value"}};
  for (const auto& [label, metric] : table.rows) {
    const Reading reading = read_metric(*metric, Scaling::kAuto);
    const bool doubtful = std::find(flagged.begin(), flagged.end(), metric->name) != flagged.end();
    const char* mark = doubtful ? "(~) " : "";
    rows.push_back(
        {printable(label), printable(reading.unit), (metric->measured() ? mark : "(!) ") + printable(reading.value)});
  }
  std::array<size_t, 3> widths{};
  for (const Row& row : rows) {
    for (size_t i = 0; i < row.size(); ++i) widths[i] = std::max(widths[i], row[i].size());
  }
  const auto print_row = [&](const Row& row) {
    out << fmt::format("    {:<{}} {:>{}} {:>{}}\n", row[0], widths[0], row[1], widths[1], row[2], widths[2]);
  };
  const Row rule{std::string(widths[0], '-'), std::string(widths[1], '-'), std::string(widths[2], '-')};
  rows.insert(rows.begin() + 1, rule);
  print_row(rule);
  std::for_each(rows.begin(), rows.end(), print_row);
  print_row(rule);
  out << '\n';
}

/// What a reader has to know before trusting the numbers.
std::vector<std::string> remarks(const Result& result, const std::optional<Variation>& variation) {
  std::string how = fmt::format("Rank {}{}: {}, {} of {} by {} replay", result.process.rank,
                                result.gate ? fmt::format(", gate {}", *result.gate) : "", name_of(result.status),
                                result.passes_done, counted(result.passes_total, "pass", "passes"), result.replay_mode);
  if (variation) {
    how += fmt::format(", over launches of {} to {}", format_time(variation->shortest_ns),
                       format_time(variation->longest_ns));
  }
  std::vector<std::string> lines{how};
  if (result.simulated) lines.emplace_back("SIMULATED: these numbers come from the simulated driver, not from a GPU.");
  for (const NcclCall& call : result.launch.nccl_calls) {
    constexpr size_t kMostLines = 6;
    if (lines.size() < kMostLines) lines.push_back(fmt::format("NCCL: {} of {} bytes", call.operation, call.bytes));
  }
  if (result.range_mode == RangeMode::kUser) {
    lines.emplace_back(
        "The duration includes launch overhead, and so do the elapsed cycles behind rates and percentages. Counts are "
        "unaffected.");
  }
  if (variation && !variation->flagged.empty()) {
    lines.push_back(
        fmt::format("(~) may combine passes whose launches differed in duration by {:.0f}%.", 100 * variation->spread));
  }
  std::set<std::string> reasons;
  for (const Metric& metric : result.metrics) {
    if (!metric.measured()) reasons.insert(metric.reason.empty() ? "passes are missing" : metric.reason);
  }
  for (const std::string& reason : reasons) lines.push_back("(!) not measured: " + reason + ".");
  return lines;
}

}  // namespace

void print_text(Store& store, Page page, std::ostream& out) {
  const auto runs = store.runs();
  std::optional<Process> process;
  store.for_each([&](const Result& result) {
    if (std::exchange(process, result.process) != result.process) {
      print_line(out, 0,
                 fmt::format("[{}] {}@{}", result.process.pid, process_name(result.process), result.process.host));
    }
    const Launch& launch = result.launch;
    print_line(out, 2,
               fmt::format("{} {}x{}, Context {}, Stream {}{}, Device {}, CC {}", launch.kernel.demangled,
                           format_size(launch.grid), format_size(launch.block), launch.context, launch.stream,
                           launch.stream_name ? " (" + *launch.stream_name + ")" : "", result.device.index,
                           result.device.compute_capability));
    const auto variation = variation_of(result);
    for (const std::string& remark : remarks(result, variation)) print_line(out, 4, remark);
    const auto flagged = variation ? variation->flagged : std::vector<std::string>();
    if (page == Page::kRaw) {
      Table all;
      for (const Metric& metric : result.metrics) all.rows.emplace_back(metric.name, &metric);
      return print_table(out, all, flagged);
    }
    for (const Table& table : tables_of(result, runs)) {
      print_line(out, 4, "Section: " + table.title);
      print_table(out, table, flagged);
    }
  });
}

}  // namespace prof
