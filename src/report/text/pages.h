#pragma once

#include <ostream>

#include "report/analysis/advice_view.h"
#include "report/analysis/presentation.h"
#include "report/steps/job_steps.h"

// This folder prints a report's pages, as text or as CSV, with one file for each page. A page takes its facts from
// report/analysis, and prints only through grid.h, which escapes the names that the program chose.
namespace prof {

/// Prints the page that the style asks for, by calling one of the functions below.
void print_page(Store& store, const PageStyle& style, std::ostream& out);
/// Prints how the step, the work and the metrics of the details or raw page have changed from the baseline.
void print_changes(Store& store, Store& baseline, const PageStyle& style, std::ostream& out);

/// The raw page is the details page with one table of all metrics.
void print_details(Store& store, const PageStyle& style, std::ostream& out);
void print_summary(Store& store, const PageStyle& style, std::ostream& out);
void print_source(Store& store, const PageStyle& style, std::ostream& out);
void print_ranks(Store& store, const PageStyle& style, std::ostream& out);
void print_session(Store& store, const PageStyle& style, std::ostream& out);
void print_steps(Store& store, const PageStyle& style, std::ostream& out);
void print_top(Store& store, const PageStyle& style, std::ostream& out);
void print_kernels(Store& store, const PageStyle& style, std::ostream& out);
void print_advice(Store& store, const PageStyle& style, std::ostream& out);

/// Prints a line for each of the first few pieces of advice, as the summary of --top ends.
void print_advice_in_brief(const AdviceView& view, std::ostream& out);
/// The steps page and the summary of --top both begin with this. Unless `all` is set, it lists few ranks.
void print_verdict_and_times(const JobSteps& job, bool all, std::ostream& out);
/// Returns " (8,2)" for a shape that begins with "(8, 2, 1)", to follow a name in a column of that width.
std::string short_grid(const std::string& shape, size_t width);
/// Returns a kernel's name with its grid, or a collective's description, cut to that width.
std::string title_of(const std::string& name, const std::string& detail, size_t width);
/// Returns a mean number of calls to one decimal place or, for rarer ones, to one digit.
std::string format_calls(double calls);
/// Returns the rounded value with its unit, or "n/a".
std::string whole_or_unknown(std::optional<double> value, const char* unit = "");
/// A trace has no results, so its totals by name stand in for the pages that show those.
void print_trace_totals(Store& store, const PageStyle& style, size_t most_rows, std::ostream& out);

/// Scripts for ncu count its columns, so CSV has just those if the report is of one rank and has no gate.
bool has_ncu_columns(Store& store);
/// ncu has no column for simulated data, so that is then marked in the host's name.
inline std::string host_cell(const Result& result, bool as_ncu) {
  return result.process.host + (as_ncu && result.simulated ? " (simulated)" : "");
}

}  // namespace prof
