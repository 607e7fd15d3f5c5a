#include "report/text/grid.h"

#include <algorithm>
#include <utility>

#include "base/text.h"

namespace prof {
namespace {

bool is_negative_number(std::string_view text) {
  return text.size() > 1 && text.front() == '-' && text.find_first_not_of("0123456789.", 1) == std::string_view::npos;
}

/// Counts UTF-8 characters rather than bytes.
size_t width_of(std::string_view text) {
  return static_cast<size_t>(std::ranges::count_if(text, [](char byte) { return (byte & 0xc0) != 0x80; }));
}

/// A spreadsheet would run text that starts like a formula, and a terminal would obey a control character.
/// Line ends and tabs are harmless inside quotes, and stay.
std::string csv_cell(std::string_view text) {
  const std::string_view start = trimmed(text);
  const bool formula =
      (start.find_first_of("=+-@") == 0 && !is_negative_number(text)) || text.find_first_of("\t\r") == 0;
  std::string cell = formula ? "\"'" : "\"";
  while (!text.empty()) {
    const size_t length = std::min(text.find_first_of("\"\t\r\n"), text.size());
    cell += printable(text.substr(0, length));
    if (length < text.size()) cell.append(text[length] == '"' ? 2 : 1, text[length]);
    text.remove_prefix(std::min(length + 1, text.size()));
  }
  return cell + '"';
}

}  // namespace

void print_line(std::ostream& out, size_t indent, std::string_view text) {
  out << std::string(indent, ' ') << printable(text) << '\n';
}

void print_wrapped(std::ostream& out, size_t indent, std::string_view text) {
  for (; indent + text.size() > kScreenWidth; indent = std::max<size_t>(indent, 2)) {
    const size_t space = text.rfind(' ', kScreenWidth - indent);
    if (space == std::string_view::npos) break;
    print_line(out, indent, text.substr(0, space));
    text.remove_prefix(space + 1);
  }
  print_line(out, indent, text);
}

void print_grid(std::ostream& out, std::vector<Cells> rows, size_t indent, size_t first_right) {
  constexpr size_t kWidestRule = 100;
  std::vector<size_t> widths(rows.at(0).size());
  for (Cells& row : rows) {
    for (size_t i = 0; i < widths.size(); ++i) widths[i] = std::max(widths[i], width_of(row.at(i) = printable(row[i])));
  }
  widths.back() = std::min(widths.back(), kWidestRule);
  Cells rule;
  for (const size_t width : widths) rule.emplace_back(width, '-');
  rows.insert(rows.begin() + 1, rule);
  rows.insert(rows.begin(), rule);
  rows.push_back(rule);
  for (const Cells& row : rows) {
    std::string line(indent, ' ');
    for (size_t i = 0; i < widths.size(); ++i) {
      const std::string padding(widths[i] - std::min(widths[i], width_of(row[i])), ' ');
      line += (i == 0 ? "" : " ") + (i >= first_right ? padding + row[i] : row[i] + padding);
    }
    out << line.erase(line.find_last_not_of(' ') + 1) << '\n';
  }
  out << '\n';
}

void print_csv_row(std::ostream& out, std::initializer_list<Cells> parts, std::string_view ending) {
  const char* separator = "";
  for (const Cells& cells : parts) {
    for (const std::string& cell : cells) out << std::exchange(separator, ",") << csv_cell(cell);
  }
  out << ending;
}

void print_rows(std::ostream& out, const std::vector<Cells>& rows, bool csv) {
  if (!csv) return print_grid(out, rows);
  for (const Cells& row : rows) print_csv_row(out, {row});
}

}  // namespace prof
