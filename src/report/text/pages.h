#pragma once

#include <ostream>

#include "report/analysis/presentation.h"

// The ways to print a report.
namespace prof {

void print_page(Store& store, const PageStyle& style, std::ostream& out);
/// Compares the metrics of the details or raw page.
void print_changes(Store& store, Store& baseline, const PageStyle& style, std::ostream& out);

// ---- The parts of print_page ----

void print_text(Store& store, const PageStyle& style, std::ostream& out);
void print_csv(Store& store, const PageStyle& style, std::ostream& out);
void print_summary(Store& store, const PageStyle& style, std::ostream& out);
void print_source(Store& store, const PageStyle& style, std::ostream& out);
void print_ranks(Store& store, const PageStyle& style, std::ostream& out);
void print_trace_summary(Store& store, const PageStyle& style, std::ostream& out);
void print_session(Store& store, const PageStyle& style, std::ostream& out);

/// Of those metrics in the table that have one.
void print_timelines(const Result& result, const Table& table, const PageStyle& style, std::ostream& out);

}  // namespace prof
