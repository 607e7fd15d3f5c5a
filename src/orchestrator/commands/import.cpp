#include "base/nearest.h"
#include "filter/result_filter.h"
#include "filter/trace_filter.h"
#include "orchestrator/commands/commands.h"
#include "orchestrator/output/exports.h"
#include "orchestrator/output/printing.h"
#include "orchestrator/plan/metric_plan.h"
#include "report/analysis/trace_view.h"

namespace prof {
namespace {

Store join_reports(const std::vector<std::string>& names, const Formulas& formulas) {
  Store joined = Store::temporary();
  for (const std::string& name : names) {
    Store part = open_report(name);
    reading(name, [&] { joined.add(part); });
  }
  join_metric_groups(joined, formulas);
  return joined;
}

/// Returns the metrics among the `stored` ones, which are sorted, that an item of --metrics stands for.
std::vector<std::string> stored_matches(const Argument& item, const std::vector<std::string>& stored) {
  if (after_prefix(item, "breakdown:"))
    item.refuse("breakdown: does not work with --import. Name the metrics, or use regex:.");
  std::optional<Pattern> pattern;
  if (const auto expression = after_prefix(item, kRegexPrefix))
    attribute_errors(item.origin, [&] { pattern = Pattern::for_metrics(*expression); });
  const std::vector<std::string> names = group_members(item).value_or(std::vector{item.value});
  std::vector<std::string> found;
  for (const std::string& metric : stored) {
    const auto names_it = [&](const std::string& name) {
      return metric == name || (metric.starts_with(name + ".") && !std::ranges::binary_search(stored, name));
    };
    if (pattern ? pattern->matches(metric) : std::ranges::any_of(names, names_it)) found.push_back(metric);
  }
  return found;
}

/// Returns a copy with only the results and the traced events that pass the filters, and says why the rest do not.
Store apply_filters(Store& store, const Settings& settings, FilterStats& rejected, Console& console) {
  const std::string obstacle = store.has_trace() ? TraceFilter::obstacle(settings, store.has_unnamed_kernels()) : "";
  if (!obstacle.empty() && store.count() == 0) throw std::invalid_argument(obstacle);
  if (!obstacle.empty()) console.warn(obstacle + " So the report's trace is left out.");
  ResultFilter results(settings);
  TraceFilter events(settings, {[&](uint64_t symbol) { return store.kernel_name(symbol); },
                                [&](uint64_t id) { return store.launch_ranges(id); }});
  std::set<std::string> traced_runs;
  const auto keep_event = [&](const TracePart& track, const TraceEvent& event) {
    const bool passes = obstacle.empty() && events.passes(track, event);
    if (passes) traced_runs.insert(track.run);
    return passes;
  };
  Store selected = Store::temporary();
  selected.add(
      store, store.runs(), [&](const Result& result) { return results.passes(result); }, keep_event);
  selected.keep_trace_of([ranks = NumberList(settings.ranks)](int rank) { return ranks.contains(rank); });
  if (TraceFilter::thins_out(settings)) {
    // The counts of the kernels that are gone would be put down to the rest.
    selected.keep_samples_of([](int /*rank*/) { return false; });
    const Notice thinned{Notice::Level::kWarning, kThinnedOutNotice};
    for (const std::string& run : traced_runs) selected.add(run, thinned);
  }
  rejected = results.filter_stats();
  rejected.add(events.filter_stats());
  return selected;
}

/// Returns a copy with only the sections and metrics that were asked for. A metric that the report lacks reads n/a.
Store select_metrics(Store& store, const Collection& collection, Console& console) {
  std::vector<std::string> stored;
  for (Metric& metric : store.largest_values()) stored.push_back(std::move(metric.name));
  std::vector<std::string> named;
  std::vector<std::string> absent;
  std::vector<UnknownItem> unknown;
  for (const Argument& item : collection.metrics) {
    const std::vector<std::string> found = stored_matches(item, stored);
    named.insert(named.end(), found.begin(), found.end());
    if (!found.empty()) continue;
    unknown.push_back({item, "The report has no metric '" + item.value + "'." + suggest(item.value, stored)});
    if (is_plain_name(item) && std::ranges::count(absent, item.value) == 0) absent.push_back(item.value);
  }
  for (std::string& warning : tolerate_unknown(unknown, collection)) console.warn(std::move(warning));
  std::vector<Section> sections = collection.sections;
  if (!named.empty()) sections.push_back(command_line_section(named, absent));
  const std::vector<std::string> names = metrics_of(sections);
  const std::set<std::string> wanted(names.begin(), names.end());
  const bool wants_code = Settings{.section_metrics = names}.wants_code();

  std::vector<RunInfo> runs = store.runs();
  for (RunInfo& run : runs) run.sections = sections;
  Store selected = Store::temporary();
  selected.add(store, runs, [&](Result& result) {
    std::erase_if(result.metrics, [&](const Metric& metric) { return !wanted.contains(metric.name); });
    for (const std::string& name : absent) result.metrics.push_back({.name = name, .reason = "the report lacks it"});
    if (!wants_code) result.code.clear();
    return true;
  });
  return selected;
}

/// Writes a draft and renames it, because with -f the file may be one of those being joined.
std::string save(Store& store, const ReportPath& path) {
  if (const std::string problem = path.problem(); !problem.empty()) throw std::runtime_error(problem);
  try {
    const std::string draft = path.with_suffix(".draft" + std::to_string(getpid())).claim();
    return save_via_draft(store, draft, [&] { return path.claim(); });
  } catch (const ReportError& error) {
    throw std::runtime_error("Cannot write the report " + path.name() + ": " + error.what() + ".");
  }
}

}  // namespace

bool import_reports(const Options& options, Console& console) {
  const auto path = report_path(options);
  const Exports exports(options);
  exports.check();
  const std::string& first = options.imports.front();
  Store store = options.imports.size() == 1 && !path ? open_report(first)
                                                     : join_reports(options.imports, options.collection.known.formulas);
  if (options.settings != Settings()) {
    if (options.style.page == Page::kTop)
      throw std::invalid_argument("--page top sums up the whole job, so it takes no filter.");
    if (options.style.page == Page::kSteps && TraceFilter::picks_kernels(options.settings))
      throw std::invalid_argument("--page steps needs all of a step's kernels, so it takes no filter that picks some.");
    FilterStats rejected;
    const bool is_trace = store.count() == 0 && store.has_trace();
    store = reading(first, [&] { return apply_filters(store, options.settings, rejected, console); });
    if (store.empty()) {
      console.warn(is_trace ? "Nothing in the trace passes the filters."
                            : "No result in the report passes the filters.");
      for (std::string& line : explain_no_match(rejected, options.settings, options.command))
        console.warn(std::move(line));
      return true;
    }
  }
  const Collection& collection = options.collection;
  std::optional<Store> narrowed;
  if (options.prints_results && !collection.is_default)
    narrowed = reading(first, [&] { return select_metrics(store, collection, console); });
  if (path) {
    if (!collection.is_default)
      console.warn("--set, --section and --metrics have no effect on the copy: it keeps every metric.");
    console.info("Report: " + std::filesystem::absolute(save(store, *path)).lexically_normal().string());
  }
  // The filters apply to the baseline too, or all that they leave out would read as a gain.
  std::optional<Store> baseline;
  if (options.baseline && options.settings != Settings()) {
    Store whole = open_report(*options.baseline);
    FilterStats rejected;
    baseline = reading(*options.baseline, [&] { return apply_filters(whole, options.settings, rejected, console); });
  }
  Store* filtered_baseline = baseline ? &*baseline : nullptr;
  const bool exported = reading(first, [&] { return exports.write(store, "", console, filtered_baseline); });
  if (!options.prints_results) return exported;
  Options shown = options;
  if (options.has_default_page && options.settings == Settings() && collection.is_default &&
      reading(first, [&] { return store.has_top(); }))
    shown.style.page = Page::kTop;
  const Page page = shown.style.page;
  if (options.json && page != Page::kSteps && page != Page::kTop && store.count() == 0 && store.has_trace())
    console.warn("The report is a trace, and has no results for --json. Add --page steps, or use --export-trace.");
  reading(first, [&] {
    if (narrowed && narrowed->largest_values().empty())
      console.warn("The report has no metric of the sections that were asked for.");
    const auto repeat_notices = [&] {
      for (const auto& [run, notice] : store.notices()) {
        if (!options.style.csv && !options.json) console.warn("During the run: " + notice.text);
      }
    };
    const bool leads_with_verdict = page == Page::kRanks || page == Page::kSteps || page == Page::kTop;
    if (!leads_with_verdict) repeat_notices();
    print_results(narrowed ? *narrowed : store, shown, console, filtered_baseline);
    if (leads_with_verdict) repeat_notices();
  });
  return exported;
}

}  // namespace prof
