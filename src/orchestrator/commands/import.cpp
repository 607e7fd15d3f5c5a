#include "orchestrator/commands/import.h"

#include <filesystem>

#include "orchestrator/commands/report_filter.h"
#include "orchestrator/output/diagnosis.h"
#include "orchestrator/output/exports.h"
#include "orchestrator/output/printing.h"
#include "orchestrator/output/report_files.h"
#include "report/store/metric_groups.h"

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

/// By way of a draft, because with -f the file may be one of those being joined.
std::string save(Store& store, const ReportPath& path) {
  if (const std::string problem = path.problem(); !problem.empty()) throw std::runtime_error(problem);
  std::string draft;
  try {
    draft = path.with_suffix(".draft" + std::to_string(getpid())).claim();
    store.save_as(draft);
    std::string claimed = path.claim();
    std::filesystem::rename(draft, claimed);
    return claimed;
  } catch (const ReportError& error) {
    Store::remove(draft);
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
    FilterStats filter_stats;
    store = reading(first, [&] { return select_results(store, options.settings, filter_stats); });
    if (store.empty()) {
      console.warn("No result in the report passes the filters.");
      for (std::string& line : explain_no_match(filter_stats, options.settings, options.command))
        console.warn(std::move(line));
      return true;
    }
  }
  const Collection& collection = options.collection;
  std::optional<Store> narrowed;
  if (options.prints_results && !collection.is_default)
    narrowed = reading(first, [&] { return select_metrics(store, collection); });
  if (path) {
    if (!collection.is_default)
      console.warn("--set, --section and --metrics have no effect on the copy: it keeps every metric.");
    console.info("Report: " + std::filesystem::absolute(save(store, *path)).lexically_normal().string());
  }
  const bool exported = reading(first, [&] { return exports.write(store, "", console); });
  if (!options.prints_results) return exported;
  if (options.json && store.count() == 0 && store.has_trace())
    console.warn("The report is a trace, and has no results for --json. --export-trace writes it as JSON.");
  reading(first, [&] {
    if (narrowed && narrowed->largest_values().empty())
      console.warn("The report has no metric of the sections that were asked for.");
    const auto repeat_notices = [&] {
      for (const auto& [run, notice] : store.notices()) {
        if (!options.style.csv && !options.json) console.warn("During the run: " + notice.text);
      }
    };
    const bool leads_with_verdict = options.style.page == Page::kRanks;
    if (!leads_with_verdict) repeat_notices();
    print_results(narrowed ? *narrowed : store, options, console);
    if (leads_with_verdict) repeat_notices();
  });
  return exported;
}

}  // namespace prof
