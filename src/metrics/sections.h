#pragma once

#include <map>
#include <string>
#include <vector>

#include "metrics/formula.h"

namespace prof {

/// A titled table of metrics on the details page. The built-in ones are the files in metrics/sections.
struct Section {
  struct Row {
    std::string label;
    std::string metric;
    bool optional = false;  ///< It is left out on a GPU that lacks it, rather than reading n/a.
  };

  /// A further table of a section follows it as a section of its own, whose id is the other's, a "/" and more.
  std::string id;
  std::string title;
  std::vector<Row> rows;
  std::vector<std::string> sets;
  bool collected = true;  ///< Otherwise it is known by name alone.
  int order = 0;

  bool is_table() const { return id.find('/') != std::string::npos; }
  std::string owner() const { return id.substr(0, id.find('/')); }
};

/// The names that users type, whether or not there is anything behind them.
struct Registry {
  std::vector<Section> sections;  ///< In the order of the details page.
  Formulas formulas;
  std::vector<std::string> uncollected_rules;
  std::map<std::string, std::vector<std::string>> groups;  ///< An empty one is not collected.
  std::vector<std::string> uncollected_metrics;            ///< A final "*" stands for any ending.

  /// Takes a section's definition, in place of any with its id. Throws std::invalid_argument.
  void add(std::string_view definition);
  std::vector<std::string> sets() const;
  bool knows_uncollected(const std::string& metric) const;
};

/// What is built in: metrics/sections and metrics/registry.json.
const Registry& registry();

inline constexpr const char* kDefaultSet = "basic";
inline constexpr const char* kCommandLineSection = "CommandLine";

/// The section that shows what --metrics asked for. A row of it may be a base name, which stands for its suffixes.
Section command_line_section(const std::vector<std::string>& metrics);

/// Gives the result the derived metrics of these sections, and n/a for the rows that its GPU lacks.
void fill_rows(Result& result, const std::vector<Section>& sections, const Formulas& formulas);

/// Without repeats.
std::vector<std::string> metrics_of(const std::vector<Section>& sections);

}  // namespace prof
