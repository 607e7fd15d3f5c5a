#pragma once

#include "orchestrator/cli/options.h"
#include "orchestrator/console/console.h"
#include "orchestrator/results/recorder.h"

namespace prof {

/// Returns where -o puts the report, if it was given. Throws std::invalid_argument.
std::optional<ReportPath> report_path(const Options& options);
/// Returns the report's name for a message. An unset variable stays a macro, as a dry run lacks the launcher's.
std::string planned_report_name(const Options& options);

std::string progress_line(const Result& result, bool name_rank);

/// Prints the page that the options ask for.
void print_results(Store& store, const Options& options, Console& console);

/// Prints the end of a run that has results: what is missing, where the report is, and the page.
void present(Recorder::Outcome& outcome, const Options& options, Console& console);

}  // namespace prof
