#pragma once

#include "orchestrator/console.h"
#include "orchestrator/options.h"

namespace prof {

/// The name given to -o finds the report too, also with ncu's ending.
std::string report_file(const std::string& name);
/// Throws std::runtime_error.
Store open_report(const std::string& name);

/// --import: prints the reports as one, and with -o writes them as one.
void import_reports(const Options& options, Console& console);

}  // namespace prof
