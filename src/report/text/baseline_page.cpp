#include <fmt/format.h>

#include <map>
#include <set>

#include "base/text.h"
#include "metrics/statistics.h"
#include "model/traffic.h"
#include "report/analysis/gate_view.h"
#include "report/analysis/trace_view.h"
#include "report/text/grid.h"

namespace prof {
namespace {

constexpr double kLeastChangePct = 2;

/// The values of one kernel's metrics, over all ranks and results.
struct Figures {
  struct Column {
    std::string label;
    std::string unit;
    std::vector<double> values;
  };
  std::vector<std::string> order;
  std::map<std::string, Column> columns;
  std::set<std::string> choices;  ///< NCCL's.

  void add(const std::string& name, const std::string& label, const std::string& unit, double value) {
    const auto [entry, added] = columns.try_emplace(name, Column{label, unit});
    if (added) order.push_back(name);
    entry->second.values.push_back(value);
  }
};

/// By function and then by variant: a grid and block, and for NCCL what it moves.
using Kernels = std::map<std::string, std::map<std::string, Figures>>;

Kernels figures_of(Store& store, const PageStyle& style, bool& simulated) {
  Kernels kernels;
  const auto runs = store.runs();
  store.for_each([&](const Result& result) {
    const Launch& launch = result.launch;
    const auto traffic = traffic_of(launch.nccl_calls);
    Figures& figures = kernels[launch.kernel.function][format_size(launch.grid) + "x" + format_size(launch.block) +
                                                       (traffic ? ", " + traffic->describe_work() : "")];
    if (traffic && !traffic->algorithm.empty()) figures.choices.insert(traffic->describe_choice());
    simulated = simulated || result.simulated;
    for (const Table& table : tables_of(result, runs, style)) {
      for (const auto& [label, metric] : table.rows) {
        const double* value = std::get_if<double>(&metric->value);
        if (value != nullptr && std::isfinite(*value)) figures.add(metric->name, label, metric->unit, *value);
      }
    }
  });
  if (!store.has_trace()) return kernels;
  TraceView trace(store);
  for (const TraceView::Row& row : trace.rows()) simulated = simulated || row.simulated;
  for (const TraceView::Total& total : trace.totals()) {
    Figures& figures = kernels[total.name]["(traced)"];
    figures.add("calls", "Calls", "", static_cast<double>(total.calls));
    figures.add("total", "Total Time", "ns", total.total_ns);
    figures.add("mean", "Mean Time", "ns", total.total_ns / static_cast<double>(total.calls));
  }
  return kernels;
}

class Comparison {
 public:
  Comparison(const PageStyle& style, bool simulated, std::ostream& out)
      : style_(style), simulated_(simulated), out_(out) {}

  void compare(const std::string& kernel, const std::string& variant, const Figures& now, const Figures& before) {
    if (!now.choices.empty() && !before.choices.empty() && now.choices != before.choices) {
      const auto list = [](const Figures& figures) {
        return join({figures.choices.begin(), figures.choices.end()}, " and ");
      };
      remark(kernel, variant, fmt::format("NCCL chose {}; it was {}", list(now), list(before)));
    }
    std::vector<Cells> rows{{"Metric Name", "Metric Unit", "Baseline", "Now", "Change"}};
    size_t common = 0;
    for (const std::string& name : now.order) {
      if (!before.columns.contains(name)) continue;
      ++common;
      const Figures::Column& column = now.columns.at(name);
      const double is = median(column.values);
      const double was = median(before.columns.at(name).values);
      const double change = is == was ? 0 : 100 * (is - was) / std::abs(was);
      const Scale scale(column.unit, std::max(std::abs(is), std::abs(was)), style_.scaling);
      Cells cells{column.label, scale.unit(), scale.format(was, style_.decimals), scale.format(is, style_.decimals)};
      if (style_.csv) {
        print_csv_row(out_,
                      {{kernel, variant},
                       cells,
                       {std::isfinite(change) ? fmt::format("{:.2f}", change) : "n/a", simulated_ ? "yes" : "no"}});
      }
      cells.push_back(std::isfinite(change) ? fmt::format("{:+.1f}%", change) : "from 0");
      if (std::abs(change) >= kLeastChangePct) rows.push_back(std::move(cells));
    }
    if (style_.csv) return;
    print_line(out_, 2,
               fmt::format("{} {}: {} of {} changed", kernel, variant, rows.size() - 1,
                           counted(common, "metric in common", "metrics in common")));
    if (rows.size() > 1) print_grid(out_, std::move(rows), 4, 1);
  }

  void remark(const std::string& kernel, const std::string& variant, const std::string& text) {
    if (!style_.csv) return print_line(out_, 2, fmt::format("{} {}: {}", kernel, variant, text));
    print_csv_row(out_, {{kernel, variant, text, "", "n/a", "n/a", "n/a", simulated_ ? "yes" : "no"}});
  }

 private:
  const PageStyle& style_;
  bool simulated_;
  std::ostream& out_;
};

}  // namespace

void print_changes(Store& store, Store& baseline, const PageStyle& style, std::ostream& out) {
  bool simulated = false;
  const Kernels now = figures_of(store, style, simulated);
  Kernels before = figures_of(baseline, style, simulated);
  if (style.csv) {
    print_csv_row(
        out, {{"Kernel Name", "Launch", "Metric Name", "Metric Unit", "Baseline", "Now", "Change (%)", "Simulated"}});
  } else {
    print_line(out, 0,
               fmt::format("Changes of {:g}% or more from the baseline, in the median over each kernel's results",
                           kLeastChangePct));
    if (simulated) print_line(out, 2, kSimulatedRemark);
  }
  Comparison comparison(style, simulated, out);
  for (const auto& [kernel, variants] : now) {
    auto& earlier = before[kernel];
    for (const auto& [variant, figures] : variants) {
      // A kernel that is launched in one way only is the same kernel, even if that way has changed.
      const auto match = variants.size() == 1 && earlier.size() == 1 ? earlier.begin() : earlier.find(variant);
      if (match == earlier.end()) {
        comparison.remark(kernel, variant, "not in the baseline");
        continue;
      }
      comparison.compare(kernel, match->first == variant ? variant : variant + ", was " + match->first, figures,
                         match->second);
      earlier.erase(match);
    }
  }
  for (const auto& [kernel, variants] : before) {
    for (const auto& [variant, figures] : variants) comparison.remark(kernel, variant, "only in the baseline");
  }
}

}  // namespace prof
