#include "orchestrator/import.h"

#include <filesystem>

#include "orchestrator/diagnosis.h"
#include "orchestrator/exports.h"
#include "orchestrator/printing.h"
#include "orchestrator/report_filter.h"
#include "report/shares.h"

namespace prof {
namespace {

template <class Action>
auto reading(const std::string& path, Action action) {
  try {
    return action();
  } catch (const ReportError& error) {
    throw std::runtime_error("Cannot read the report " + path + ": " + error.what() + ".");
  }
}

Store join_reports(const std::vector<std::string>& names, const Formulas& formulas) {
  Store joined = Store::temporary();
  for (const std::string& name : names) {
    Store part = open_report(name);
    reading(name, [&] { joined.add(part); });
  }
  join_shares(joined, formulas);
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

std::string report_file(const std::string& name) {
  const size_t stem = name.size() - ReportPath::ncu_extension(name).size();
  const std::string extended = name.substr(0, stem) + std::string(ReportPath::kExtension);
  std::error_code ignored;
  const bool shortened = !std::filesystem::is_regular_file(name, ignored) && std::filesystem::exists(extended, ignored);
  return shortened ? extended : name;
}

Store open_report(const std::string& name) {
  return reading(name, [&] { return Store::open(report_file(name)); });
}

void import_reports(const Options& options, Console& console) {
  const auto path = report_path(options);
  const Exports exports(options);
  exports.check();
  const std::string& first = options.imports.front();
  Store store = options.imports.size() == 1 && !path ? open_report(first)
                                                     : join_reports(options.imports, options.collection.known.formulas);
  if (options.settings != Settings()) {
    Census census;
    store = reading(first, [&] { return select_results(store, options.settings, census); });
    if (store.empty()) {
      console.warn("No result in the report passes the filters.");
      for (std::string& line : explain_no_match(census, options.settings, options.command))
        console.warn(std::move(line));
      return;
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
  reading(first, [&] { exports.write(store, "", console); });
  if (!options.prints_results) return;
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
}

}  // namespace prof
