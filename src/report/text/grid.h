#pragma once

#include <ostream>
#include <string>
#include <string_view>
#include <vector>

// Rows of text, in aligned columns or as CSV. Nothing in them can drive a terminal or a spreadsheet.
namespace prof {

using Cells = std::vector<std::string>;

void print_line(std::ostream& out, size_t indent, std::string_view text);

/// The first row is the heading. Columns from `first_right` on are aligned to the right.
void print_grid(std::ostream& out, std::vector<Cells> rows, size_t indent = 0, size_t first_right = SIZE_MAX);

/// The parts side by side.
void print_csv_row(std::ostream& out, std::initializer_list<Cells> parts);

/// As a grid, or as CSV.
void print_rows(std::ostream& out, const std::vector<Cells>& rows, bool csv);

}  // namespace prof
