#pragma once

#include <functional>
#include <ostream>
#include <string>

#include "report/analysis/presentation.h"

namespace prof {

/// The command that profiles a kernel of that run again.
using CommandFor = std::function<std::string(const RunInfo& run, const std::string& kernel)>;

/// One file that needs no network. The report goes into it as JSON, which report/html/report.js shows.
void write_html(Store& store, const PageStyle& style, const CommandFor& command_for, std::ostream& out);

}  // namespace prof
