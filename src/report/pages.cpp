#include "report/pages.h"

#include <algorithm>
#include <set>

namespace prof {

std::vector<Table> tables_of(const Result& result, const std::vector<RunInfo>& runs) {
  std::vector<Table> tables;
  const auto run = std::find_if(runs.begin(), runs.end(), [&](const RunInfo& info) { return info.run == result.run; });
  if (run == runs.end()) return tables;
  bool shows_duration = false;
  for (const Section& section : run->sections) {
    Table table{section.title};
    std::set<const Metric*> shown;
    for (const Section::Row& row : section.rows) {
      const bool base_name = section.id == kCommandLineSection && row.metric.find('.') == std::string::npos;
      for (const Metric& metric : result.metrics) {
        const bool exact = metric.name == row.metric;
        if (!exact && !(base_name && metric.name.starts_with(row.metric + "."))) continue;
        if (shown.insert(&metric).second) table.rows.emplace_back(exact ? row.label : metric.name, &metric);
        shows_duration = shows_duration || metric.name == kDurationMetric;
      }
    }
    if (!table.rows.empty()) tables.push_back(std::move(table));
  }
  // All that a result with no counters has to show, whether it was asked for or not.
  if (const Metric* duration = result.find(kDurationMetric); duration != nullptr && !shows_duration) {
    tables.push_back({"Timing", {{"Duration", duration}}});
  }
  return tables;
}

std::string format_size(const Dim3& size) {
  return "(" + std::to_string(size.x) + ", " + std::to_string(size.y) + ", " + std::to_string(size.z) + ")";
}

std::string process_name(const Process& process) { return process.program.substr(process.program.rfind('/') + 1); }

}  // namespace prof
