#pragma once

#include "model/filter_stats.h"
#include "orchestrator/cli/options.h"
#include "orchestrator/console/console.h"
#include "orchestrator/results/recorder.h"

namespace prof {

/// Runs `action`, and names the report in any error that it throws.
template <class Action>
auto reading(const std::string& path, Action action) {
  try {
    return action();
  } catch (const ReportError& error) {
    throw std::runtime_error("Cannot read the report " + path + ": " + error.what() + ".");
  }
}

/// Finds a report's file by its own name or by the name that was given to -o, which may have ncu's extension.
std::string report_file(const std::string& name);
/// Opens the file that `report_file` finds. Throws std::runtime_error.
Store open_report(const std::string& name);
/// True if the path has a report's extension, or leads to a report that the options read.
bool is_report_name(const std::string& path, const Options& options);
/// Returns where -o puts the report, if it was given. Throws std::invalid_argument.
std::optional<ReportPath> report_path(const Options& options);
/// Returns the report's name for a message. An unset variable stays a macro, as a dry run lacks the launcher's.
std::string planned_report_name(const Options& options);

/// `who` names the result's rank, or is empty if the job has only one.
std::string progress_line(const Result& result, const std::string& who);

/// Says why no launch was selected and what came nearest. For a common mistake it adds a corrected command.
std::vector<std::string> explain_no_match(const FilterStats& filter_stats, const Settings& settings,
                                          const CommandLine& command);

/// Prints the page that the options ask for. A `filtered_baseline` stands in for the one that they name.
void print_results(Store& store, const Options& options, Console& console, Store* filtered_baseline = nullptr);

/// Prints the end of a run that has results: what is missing, where the report is, and the page.
void present(Recorder::Outcome& outcome, const Options& options, Console& console);

class Exports;
/// Writes the exports of any results, with `suffix` in their names, and presents the results. Returns false if it has
/// printed an error.
bool export_and_present(Recorder::Outcome& outcome, const Exports& exports, const std::string& suffix,
                        const Options& options, Console& console);
/// Saves results that no file holds and that could not be printed. Returns a sentence on what became of them.
std::string rescue(Recorder::Outcome& outcome);

}  // namespace prof
