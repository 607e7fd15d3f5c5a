#include <utility>

#include "metrics/units.h"
#include "report/pages.h"

// The leading columns are the ones that existing parsers expect. Ours follow the rest.
namespace prof {
namespace {

using Cells = std::vector<std::string>;

/// A spreadsheet would run text that starts like a formula, and a terminal would obey an escape.
std::string text_cell(std::string_view text) {
  std::string cell =
      !text.empty() && std::string_view("=+-@\t\r").find(text.front()) != std::string_view::npos ? "'" : "";
  for (const char c : text) cell += c == '\x1b' ? std::string("\\x1b") : std::string(1, c);
  return cell;
}

std::string value_cell(const Metric* metric) {
  if (metric == nullptr) return "n/a";
  const std::string value = read_metric(*metric, Scaling::kBase).value;
  return std::holds_alternative<std::string>(metric->value) ? text_cell(value) : value;
}

void print_row(std::ostream& out, std::initializer_list<Cells> parts) {
  const char* separator = "";
  for (const Cells& cells : parts) {
    for (const std::string& cell : cells) {
      out << std::exchange(separator, ",") << '"';
      for (const char c : cell) out << (c == '"' ? "\"" : "") << c;
      out << '"';
    }
  }
  out << '\n';
}

Cells leading_names() {
  return {"ID",     "Process ID", "Process Name", "Host Name", "Kernel Name", "Context",
          "Stream", "Block Size", "Grid Size",    "Device",    "CC"};
}

Cells leading_cells(size_t id, const Result& result) {
  const Launch& launch = result.launch;
  return {std::to_string(id),
          std::to_string(result.process.pid),
          text_cell(process_name(result.process)),
          text_cell(result.process.host),
          text_cell(launch.kernel.demangled),
          std::to_string(launch.context),
          std::to_string(launch.stream),
          format_size(launch.block),
          format_size(launch.grid),
          std::to_string(result.device.index),
          text_cell(result.device.compute_capability)};
}

Cells trailing_names() { return {"Rank", "Gate", "Status", "Range Mode", "Simulated"}; }

Cells trailing_cells(const Result& result) {
  return {std::to_string(result.process.rank), result.gate ? std::to_string(*result.gate) : "",
          std::string(name_of(result.status)), std::string(name_of(result.range_mode)),
          result.simulated ? "yes" : "no"};
}

void print_details(Store& store, std::ostream& out) {
  print_row(out, {leading_names(), {"Section Name", "Metric Name", "Metric Unit", "Metric Value"}, trailing_names()});
  const auto runs = store.runs();
  size_t id = 0;
  store.for_each([&](const Result& result) {
    const Cells leading = leading_cells(id++, result);
    for (const Table& table : tables_of(result, runs)) {
      for (const auto& [label, metric] : table.rows) {
        print_row(out, {leading,
                        {text_cell(table.title), text_cell(label), text_cell(metric->unit), value_cell(metric)},
                        trailing_cells(result)});
      }
    }
  });
}

void print_raw(Store& store, std::ostream& out) {
  const auto metrics = store.metric_units();
  Cells names;
  Cells units;
  for (const auto& [name, unit] : metrics) {
    names.push_back(text_cell(name));
    units.push_back(text_cell(unit));
  }
  print_row(out, {leading_names(), names, trailing_names()});
  print_row(out, {Cells(leading_names().size()), units, Cells(trailing_names().size())});
  size_t id = 0;
  store.for_each([&](const Result& result) {
    Cells values;
    for (const auto& [name, unit] : metrics) values.push_back(value_cell(result.find(name)));
    print_row(out, {leading_cells(id++, result), values, trailing_cells(result)});
  });
}

}  // namespace

void print_csv(Store& store, Page page, std::ostream& out) {
  page == Page::kRaw ? print_raw(store, out) : print_details(store, out);
}

}  // namespace prof
