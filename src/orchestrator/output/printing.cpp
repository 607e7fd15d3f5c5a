#include "orchestrator/output/printing.h"

#include <fmt/format.h>
#include <unistd.h>

#include "base/text.h"
#include "orchestrator/output/exports.h"
#include "report/analysis/conclusions.h"
#include "report/export/formats.h"
#include "report/store/report_path.h"
#include "report/text/pages.h"

namespace prof {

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

bool is_report_name(const std::string& path, const Options& options) {
  std::error_code ignored;
  const auto is_same = [&](const std::string& report) { return std::filesystem::equivalent(report, path, ignored); };
  return path.ends_with(ReportPath::kExtension) || is_same(options.baseline.value_or("")) ||
         std::ranges::any_of(options.imports, is_same);
}

std::string planned_report_name(const Options& options) {
  const auto variable = [](const std::string& name) { return process_variable(name).value_or("%q{" + name + "}"); };
  return ReportPath(options.report.value_or(""), options.force, variable, host_name(), getpid()).name();
}

std::optional<ReportPath> report_path(const Options& options) {
  if (!options.report) return std::nullopt;
  ReportPath path(*options.report, options.force, process_variable, host_name(), getpid());
  if (options.baseline && path.replaces(report_file(*options.baseline)))
    throw std::invalid_argument("-o would replace the baseline, " + path.name() + ". Give -o another name.");
  return path;
}

std::string progress_line(const Result& result, const std::string& who) {
  return fmt::format(
      "Profiling \"{}\" - {}: 0%....50%....100% - {}{}{}{}", result.launch.kernel.function, result.sequence,
      result.status == Status::kTimingOnly ? "timing only" : counted(result.passes_total, "pass", "passes"),
      who.empty() ? "" : " (" + who + ")", result.simulated ? " [simulated]" : "",
      result.status == Status::kComplete && !result.note.empty() ? ": " + result.note : "");
}

void print_results(Store& store, const Options& options, Console& console, Store* filtered_baseline) {
  if (filtered_baseline != nullptr) {
    print_changes(store, *filtered_baseline, options.style, console.results());
  } else if (options.baseline) {
    Store baseline = open_report(*options.baseline);
    print_changes(store, baseline, options.style, console.results());
  } else if (options.json && options.style.page == Page::kSteps) {
    print_steps_json(store, console.results());
  } else if (options.json && options.style.page == Page::kTop) {
    print_top_json(store, console.results());
  } else {
    (options.json ? print_json : print_page)(store, options.style, console.results());
  }
  console.flush_results();
}

void present(Recorder::Outcome& outcome, const Options& options, Console& console) {
  for (std::string& line : describe_missing_passes(outcome.store)) console.warn(std::move(line));
  const bool is_top = options.settings.top > 0;
  if (auto line = describe_coverage(outcome.store); line && !is_top) console.info(std::move(*line));
  const bool unsaved = !outcome.failure.empty() && outcome.path.empty();
  if (!outcome.failure.empty()) {
    const std::string saved = outcome.whole ? ". All results were saved" : ". The rest was saved";
    console.error("Cannot write the report " + outcome.failure +
                  (unsaved ? ". The results follow." : saved + " to another file instead."));
  }
  if (!outcome.path.empty())
    console.info("Report: " + std::filesystem::absolute(outcome.path).lexically_normal().string());
  if (options.prints_results || unsaved) print_results(outcome.store, options, console);
  if (options.page_chosen || options.json || options.quiet) return;
  if ((options.settings.trace || is_top) && !options.prints_results && !unsaved)
    print_page(outcome.store, {.page = is_top ? Page::kTop : Page::kSteps}, console.results());
  if (!options.settings.trace && !is_top && outcome.store.has_several_ranks())
    print_page(outcome.store, {.page = Page::kRanks, .brief = true}, console.results());
  console.flush_results();
}

bool export_and_present(Recorder::Outcome& outcome, const Exports& exports, const std::string& suffix,
                        const Options& options, Console& console) {
  const bool has_results = !outcome.store.empty();
  const bool exported = !has_results || exports.write(outcome.store, suffix, console);
  // The results are printed if nothing else holds them. A trace's table is printed anyway.
  const bool has_summary = options.settings.trace || options.settings.top > 0;
  if (!exported && outcome.path.empty() && !options.prints_results && !has_summary)
    print_results(outcome.store, options, console);
  const bool refused = !outcome.refusal.empty();
  if (refused) console.error("The report could not take " + outcome.refusal + ".");
  if (has_results) present(outcome, options, console);
  return exported && !refused && (!has_results || outcome.failure.empty());
}

std::string rescue(Recorder::Outcome& outcome) try {
  return " They were saved in " + save_spare_copy(outcome.store) + ".";
} catch (const ReportError& error) {
  outcome.whole = false;
  return std::string(" Nor can the temporary folder be written: ") + error.what() + ".";
}

}  // namespace prof
