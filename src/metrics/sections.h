#pragma once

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
  std::vector<Row> rows;
};

/// The section that shows what --metrics asked for. A row of it may be a base name, which stands for its suffixes.
inline constexpr const char* kCommandLineSection = "CommandLine";

/// What --set, --section and --metrics add up to; the set `basic` if all are empty.
/// Throws std::invalid_argument, listing the names that exist.
std::vector<Section> choose_sections(std::vector<std::string> sets, const std::vector<std::string>& ids,
                                     const std::vector<std::string>& metrics);

/// Without repeats, and without the command line's.
std::vector<std::string> metrics_of(const std::vector<Section>& sections);

}  // namespace prof
