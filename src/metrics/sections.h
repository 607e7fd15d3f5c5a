#pragma once

#include <map>
#include <string>
#include <vector>

namespace prof {

/// A titled table of metrics on the details page. The built-in ones are the files in metrics/sections.
struct Section {
  struct Row {
    std::string label;
    std::string metric;
  };

  std::string id;
  std::string title;
  std::vector<Row> rows;  ///< None if the section is known by name, but not collected.
  std::vector<std::string> sets;
};

/// The names that users type, whether or not there is anything behind them. Most are in metrics/registry.json.
struct Registry {
  std::vector<Section> sections;  ///< In the order of the details page.
  std::vector<std::string> sets;
  std::vector<std::string> rules;
  std::map<std::string, std::vector<std::string>> groups;  ///< An empty one is not collected.
  std::vector<std::string> uncollected_metrics;            ///< A final "*" stands for any ending.

  bool knows_uncollected(const std::string& metric) const;
};

const Registry& registry();

inline constexpr const char* kDefaultSet = "basic";
inline constexpr const char* kCommandLineSection = "CommandLine";

/// The section that shows what --metrics asked for. A row of it may be a base name, which stands for its suffixes.
Section command_line_section(const std::vector<std::string>& metrics);

/// Without repeats.
std::vector<std::string> metrics_of(const std::vector<Section>& sections);

}  // namespace prof
