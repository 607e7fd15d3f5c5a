#pragma once

#include <optional>
#include <string>

#include "orchestrator/console.h"
#include "orchestrator/options.h"
#include "orchestrator/recorder.h"

namespace prof {

/// Nothing without -o. Throws std::invalid_argument.
std::optional<ReportPath> report_path(const Options& options);

std::string progress_line(const Result& result, bool name_rank);

/// Prints the page that the options ask for on standard output.
void print_results(Store& store, const Options& options);

/// The end of a run: what is missing, the page, and where the report is.
void present(Recorder::Outcome& outcome, const Options& options, Console& console);

}  // namespace prof
