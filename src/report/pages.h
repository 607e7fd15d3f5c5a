#pragma once

#include <ostream>
#include <string>
#include <vector>

#include "report/store.h"

// The ways to print a report.
namespace prof {

enum class Page { kDetails, kRaw };

void print_text(Store& store, Page page, std::ostream& out);
void print_csv(Store& store, Page page, std::ostream& out);
/// JSON Lines: one object a result.
void print_json(Store& store, std::ostream& out);

/// The rows that a result fills in one section.
struct Table {
  std::string title;
  std::vector<std::pair<std::string, const Metric*>> rows;  ///< With their labels.
};

/// The details page of one result. Rows for metrics that it lacks are left out.
std::vector<Table> tables_of(const Result& result, const std::vector<RunInfo>& runs);

std::string format_size(const Dim3& size);
/// The program's name without its folder.
std::string process_name(const Process& process);

}  // namespace prof
