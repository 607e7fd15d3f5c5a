#include <fmt/format.h>

#include <algorithm>
#include <array>

#include "report/text/grid.h"
#include "report/text/pages.h"

namespace prof {
namespace {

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

}  // namespace

void print_timelines(const Result& result, const Table& table, const PageStyle& style, std::ostream& out) {
  std::vector<Cells> rows{{"Over Time", "Length", "Largest Sample", "Samples"}};
  std::vector<Cells> samples{{"Metric Name", "Metric Unit", "Start (ns)", "Duration (ns)", "Value"}};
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
    if (!style.instances) continue;
    for (const auto& [start_ns, duration_ns, value] : points) {
      samples.push_back({label, scale.unit(), fmt::format("{:.0f}", start_ns), fmt::format("{:.0f}", duration_ns),
                         scale.format(value, style.decimals)});
    }
  }
  if (rows.size() > 1) print_grid(out, std::move(rows), 4);
  if (samples.size() > 1) print_grid(out, std::move(samples), 4, 2);
}

}  // namespace prof
