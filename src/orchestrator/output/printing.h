#pragma once

#include <optional>
#include <string>

#include "orchestrator/cli/options.h"
#include "orchestrator/console/console.h"
#include "orchestrator/results/recorder.h"

namespace prof {

/// --log-file and --quiet. Throws if the log cannot be written.
void set_up_console(const Options& options, Console& console);

/// Nothing without -o. Throws std::invalid_argument.
std::optional<ReportPath> report_path(const Options& options);
/// The name for -o, with a variable that is not set left as its macro: in a dry run the launcher's do not exist yet.
std::string planned_report_name(const Options& options);

std::string progress_line(const Result& result, bool name_rank);

/// Prints the page that the options ask for.
void print_results(Store& store, const Options& options, Console& console);

/// The end of a run that has results: what is missing, the page, and where the report is.
void present(Recorder::Outcome& outcome, const Options& options, Console& console);

}  // namespace prof
