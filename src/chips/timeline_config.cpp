#include "chips/timeline_config.h"

#include <algorithm>

#include "model/sampler_metrics.h"

namespace prof {
namespace {

bool fits_one_pass(const Chip& chip, const Chip::Names& names) {
  return chip.collectable(names).size() == names.size() && chip.passes_for(names) == 1;
}

Chip::Names with(Chip::Names names, const std::string& more) {
  names.push_back(more);
  return names;
}

}  // namespace

TimelineConfig::TimelineConfig(const std::string& chip_name, const Chip::Names& metrics, uint32_t most_passes) {
  std::optional<Chip> chip;
  Chip::Names wanted{kActivity};
  for (const std::string& metric : metrics) {
    if (!metric.starts_with(kTimelinePrefix)) continue;
    if (!chip) chip.emplace(chip_name, Chip::Use::kSampling);
    const Chip::Names full = chip->collectable(chip->complete(metric.substr(kTimelinePrefix.size())));
    if (full.empty()) unknown_.push_back(metric);
    for (const std::string& name : full) {
      if (std::find(wanted.begin() + 1, wanted.end(), name) == wanted.end()) wanted.push_back(name);
    }
  }
  if (!chip) return;
  const bool all_fit = fits_one_pass(*chip, wanted);
  for (const std::string& name : std::span(wanted).subspan(1)) {
    Metric metric{std::string(kTimelinePrefix) + name, chip->properties(name).value_or(Chip::Properties{}).unit};
    const auto has_room = [&](const Group& each) { return all_fit || fits_one_pass(*chip, with(each.names, name)); };
    auto group = std::ranges::find_if(groups_, has_room);
    if (group == groups_.end() && !all_fit && !fits_one_pass(*chip, {kActivity, name})) {
      metric.reason = "its counters cannot be sampled in one pass";
    } else if (group == groups_.end() && most_passes > 0 && groups_.size() == most_passes) {
      metric.reason = "it does not fit into the passes that --pm-sampling-max-passes allows";
    } else if (group == groups_.end()) {
      group = groups_.insert(groups_.end(), {Chip(chip_name, Chip::Use::kSampling), {kActivity}});
    }
    if (metric.reason.empty()) group->names.push_back(name);
    (metric.reason.empty() ? group->metrics : left_out_).push_back(std::move(metric));
  }
  for (Group& group : groups_) group.image = group.chip.schedule(group.names).image;
}

}  // namespace prof
