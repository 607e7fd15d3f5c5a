#include "metrics/sections.h"

#include <nlohmann/json.hpp>

#include <algorithm>
#include <set>

namespace prof {
namespace {

constexpr const char* kDefinitions[] = {
#include "section_files.inc"
};
constexpr const char* kRegistry =
#include "registry.inc"
    ;

Section read_section(const nlohmann::json& definition) {
  Section section{definition.at("id"), definition.at("title"), {}, definition.at("sets")};
  for (const auto& row : definition.value("rows", nlohmann::json::array()))
    section.rows.push_back({row.at(0), row.at(1)});
  return section;
}

Registry read_registry() {
  const auto names = nlohmann::json::parse(kRegistry);
  Registry known{
      .rules = names.at("rules"), .groups = names.at("groups"), .uncollected_metrics = names.at("uncollected_metrics")};
  std::multimap<int, Section> ordered;
  for (const char* text : kDefinitions) {
    const auto definition = nlohmann::json::parse(text);
    ordered.emplace(definition.at("order"), read_section(definition));
  }
  for (auto& [order, section] : ordered) known.sections.push_back(std::move(section));
  for (const auto& definition : names.at("uncollected_sections")) known.sections.push_back(read_section(definition));
  std::set<std::string> sets;
  for (const Section& section : known.sections) sets.insert(section.sets.begin(), section.sets.end());
  known.sets.assign(sets.begin(), sets.end());
  return known;
}

}  // namespace

const Registry& registry() {
  static const Registry known = read_registry();
  return known;
}

bool Registry::knows_uncollected(const std::string& metric) const {
  return std::any_of(uncollected_metrics.begin(), uncollected_metrics.end(), [&](std::string_view name) {
    return name.ends_with('*') ? metric.starts_with(name.substr(0, name.size() - 1)) : metric == name;
  });
}

Section command_line_section(const std::vector<std::string>& metrics) {
  Section section{kCommandLineSection, "Command line profiler metrics"};
  for (const std::string& metric : std::set(metrics.begin(), metrics.end())) section.rows.push_back({metric, metric});
  return section;
}

std::vector<std::string> metrics_of(const std::vector<Section>& sections) {
  std::vector<std::string> names;
  std::set<std::string_view> seen;
  for (const Section& section : sections) {
    for (const Section::Row& row : section.rows) {
      if (seen.insert(row.metric).second) names.push_back(row.metric);
    }
  }
  return names;
}

}  // namespace prof
