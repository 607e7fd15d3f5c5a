#include <fstream>
#include <mutex>

#include "chip_metrics.h"

const std::vector<const char*>& sim::chip_names() {
  static auto* const texts = new std::deque<std::string>();
  static const auto* const names = [] {
    auto* found = new std::vector<const char*>();
    std::ifstream file(SIM_METRICS_FOLDER "/chips");
    for (std::string name; file >> name;) found->push_back(texts->emplace_back(name).c_str());
    return found;
  }();
  return *names;
}

const sim::ChipMetrics* sim::metrics_of(const std::string& chip) {
  static std::mutex mutex;
  static auto* const chips = new std::map<std::string, ChipMetrics>();
  const std::lock_guard lock(mutex);
  const auto [entry, added] = chips->try_emplace(chip);
  ChipMetrics& known = entry->second;
  std::ifstream file;
  if (added) file.open(SIM_METRICS_FOLDER "/" + chip);
  size_t type = 0;
  for (std::string name, description; file >> type >> name && std::getline(file.ignore(), description);) {
    if (name.starts_with('.')) {
      known.suffixes.at(type).push_back(known.suffix_texts.emplace_back(name).c_str());
    } else {
      const auto metric =
          known.metrics.emplace(name, ChipMetrics::Entry{static_cast<CUpti_MetricType>(type), description});
      known.base_names.at(type).push_back(metric.first->first.c_str());
    }
  }
  return known.metrics.empty() ? nullptr : &known;
}
