#pragma once

#include <functional>
#include <ostream>
#include <string>

#include "report/analysis/presentation.h"

// This folder writes the report as one HTML file that needs no network: the data as JSON, and the files in assets/,
// which show it. The data is capped, so that the page opens quickly however large the job was, and says what was cut.
namespace prof {

/// Returns the command that profiles one kernel of that run again.
using CommandFor = std::function<std::string(const RunInfo& run, const std::string& kernel)>;

void write_html(Store& store, const PageStyle& style, const CommandFor& command_for, std::ostream& out);

}  // namespace prof
