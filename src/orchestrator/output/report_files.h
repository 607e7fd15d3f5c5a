#pragma once

#include <string>

#include "report/store/store.h"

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

/// The name given to -o finds the report too, also with ncu's ending.
std::string report_file(const std::string& name);
/// Throws std::runtime_error.
Store open_report(const std::string& name);

}  // namespace prof
