#include "orchestrator/commands/report_filter.h"

#include <algorithm>
#include <set>

#include "base/nearest.h"
#include "filter/result_filter.h"
#include "orchestrator/plan/metric_plan.h"

namespace prof {
namespace {

std::vector<std::string> stored_matches(const Argument& item, const std::vector<std::string>& stored) {
  if (after_prefix(item, "breakdown:"))
    item.refuse("breakdown: does not work with --import. Name the metrics, or use regex:.");
  std::optional<Pattern> pattern;
  if (const auto expression = after_prefix(item, kRegexPrefix)) {
    attribute_errors(item.origin, [&] { pattern = Pattern::for_metrics(*expression); });
  }
  const std::vector<std::string> names = group_members(item).value_or(std::vector{item.value});
  const auto is_stored = [&](const std::string& name) {
    return std::binary_search(stored.begin(), stored.end(), name);
  };
  std::vector<std::string> found;
  std::copy_if(stored.begin(), stored.end(), std::back_inserter(found), [&](const std::string& metric) {
    return pattern ? pattern->matches(metric) : std::any_of(names.begin(), names.end(), [&](const std::string& name) {
      return metric == name || (metric.starts_with(name + ".") && !is_stored(name));
    });
  });
  if (found.empty()) item.refuse("The report has no metric '" + item.value + "'." + suggest(item.value, stored));
  return found;
}

}  // namespace

Store select_results(Store& store, const Settings& settings, FilterStats& filter_stats) {
  ResultFilter filter(settings);
  Store selected = Store::temporary();
  selected.add(store, store.runs(), [&](const Result& result) { return filter.passes(result); });
  const NumberList ranks(settings.ranks);
  selected.keep_trace_of([&](int rank) { return ranks.contains(rank); });
  filter_stats = filter.filter_stats();
  return selected;
}

Store select_metrics(Store& store, const Collection& collection) {
  std::vector<std::string> stored;
  for (Metric& metric : store.largest_values()) stored.push_back(std::move(metric.name));
  std::vector<std::string> named;
  for (const Argument& item : collection.metrics) {
    for (std::string& name : stored_matches(item, stored)) named.push_back(std::move(name));
  }
  std::vector<Section> sections = collection.sections;
  if (!named.empty()) sections.push_back(command_line_section(named));
  const std::vector<std::string> names = metrics_of(sections);
  const std::set<std::string> wanted(names.begin(), names.end());

  std::vector<RunInfo> runs = store.runs();
  for (RunInfo& run : runs) run.sections = sections;
  Store selected = Store::temporary();
  selected.add(store, runs, [&](Result& result) {
    std::erase_if(result.metrics, [&](const Metric& metric) { return !wanted.contains(metric.name); });
    if (!wanted.contains(kSampleCountMetric) && !wanted.contains(kExecutedMetric)) result.code.clear();
    return true;
  });
  return selected;
}

}  // namespace prof
