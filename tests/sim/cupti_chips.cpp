#include <deque>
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

const std::vector<const char*>& sim::suffixes_of(CUpti_MetricType type) {
  static auto* const texts = new std::deque<std::string>();
  static const auto* const suffixes = [] {
    auto* made = new ChipMetrics::NamesByType{{{}, {".max_rate", ".pct", ".ratio"}, {}}};
    for (const std::string rollup : {".avg", ".max", ".min", ".sum"}) {
      for (const char* rest :
           {"", ".peak_sustained", ".peak_sustained_active", ".peak_sustained_active.per_second",
            ".peak_sustained_elapsed", ".peak_sustained_elapsed.per_second", ".per_cycle_active", ".per_cycle_elapsed",
            ".per_second", ".pct_of_peak_sustained_active", ".pct_of_peak_sustained_elapsed"}) {
        const std::string& suffix = texts->emplace_back(rollup + rest);
        made->at(CUPTI_METRIC_TYPE_COUNTER).push_back(suffix.c_str());
        if (suffix.find(".pct") != std::string::npos) made->at(CUPTI_METRIC_TYPE_THROUGHPUT).push_back(suffix.c_str());
      }
    }
    return made;
  }();
  return suffixes->at(type);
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
    const auto metric =
        known.metrics.emplace(name, ChipMetrics::Entry{static_cast<CUpti_MetricType>(type), description});
    known.base_names.at(type).push_back(metric.first->first.c_str());
  }
  return known.metrics.empty() ? nullptr : &known;
}
