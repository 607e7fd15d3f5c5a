#include "metrics/sections.h"

#include <nlohmann/json.hpp>

#include <algorithm>
#include <map>
#include <set>
#include <stdexcept>

namespace prof {
namespace {

constexpr const char* kDefinitions[] = {
#include "section_files.inc"
};

template <class Names>
bool has(const Names& names, const std::string& name) {
  return std::find(names.begin(), names.end(), name) != names.end();
}

void require_known(const char* option, const std::vector<std::string>& asked, const std::set<std::string>& known) {
  for (const std::string& name : asked) {
    if (known.contains(name)) continue;
    std::string message = std::string(option) + " '" + name + "' is not available. Choose from:";
    for (const std::string& choice : known) message += " " + choice;
    throw std::invalid_argument(message);
  }
}

}  // namespace

std::vector<Section> choose_sections(std::vector<std::string> sets, const std::vector<std::string>& ids,
                                     const std::vector<std::string>& metrics) {
  if (sets.empty() && ids.empty() && metrics.empty()) sets = {"basic"};
  std::set<std::string> known_sets;
  std::set<std::string> known_ids;
  std::multimap<int, Section> chosen;
  for (const char* text : kDefinitions) {
    const auto definition = nlohmann::json::parse(text);
    Section section{definition.at("id"), definition.at("title"), {}};
    for (const auto& row : definition.at("rows")) section.rows.push_back({row.at(0), row.at(1)});
    bool wanted = has(ids, section.id);
    known_ids.insert(section.id);
    for (const auto& set : definition.at("sets")) wanted = has(sets, *known_sets.insert(set).first) || wanted;
    if (wanted) chosen.emplace(definition.at("order"), std::move(section));
  }
  require_known("--set", sets, known_sets);
  require_known("--section", ids, known_ids);

  std::vector<Section> sections;
  sections.reserve(chosen.size() + 1);
  for (auto& [order, section] : chosen) sections.push_back(std::move(section));
  if (metrics.empty()) return sections;
  sections.push_back({kCommandLineSection, "Command line profiler metrics", {}});
  for (const std::string& metric : std::set(metrics.begin(), metrics.end()))
    sections.back().rows.push_back({metric, metric});
  return sections;
}

std::vector<std::string> metrics_of(const std::vector<Section>& sections) {
  std::vector<std::string> names;
  for (const Section& section : sections) {
    if (section.id == kCommandLineSection) continue;
    for (const Section::Row& row : section.rows) {
      if (!has(names, row.metric)) names.push_back(row.metric);
    }
  }
  return names;
}

}  // namespace prof
