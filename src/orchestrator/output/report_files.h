#pragma once

#include "orchestrator/cli/options.h"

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

}  // namespace prof
