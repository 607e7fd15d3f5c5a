#pragma once

#include <fmt/format.h>

#include <ostream>
#include <string>
#include <string_view>
#include <vector>

// These print rows of text, in aligned columns or as CSV, escaped so that no name can drive a terminal or spreadsheet.
namespace prof {

using Cells = std::vector<std::string>;

void print_line(std::ostream& out, size_t indent, std::string_view text);
template <class First, class... Rest>
void print_line(std::ostream& out, size_t indent, fmt::format_string<const First&, const Rest&...> format,
                const First& first, const Rest&... rest) {
  print_line(out, indent, fmt::format(format, first, rest...));
}

inline constexpr size_t kScreenWidth = 120;
/// Breaks the text at spaces to fit the screen. Further lines have the same indent, but at least 2.
void print_wrapped(std::ostream& out, size_t indent, std::string_view text);

/// Prints a table whose first row is the heading. Columns from `first_right` on are aligned to the right.
void print_grid(std::ostream& out, std::vector<Cells> rows, size_t indent = 0, size_t first_right = SIZE_MAX);

/// Prints the cells of all the parts as one row.
void print_csv_row(std::ostream& out, std::initializer_list<Cells> parts, std::string_view ending = "\n");
inline const char* yes_or_no(bool flag) { return flag ? "yes" : "no"; }

/// Prints the rows as a table, or as CSV.
void print_rows(std::ostream& out, const std::vector<Cells>& rows, bool csv);

}  // namespace prof
