#include "chips/counter_config.h"

#include <algorithm>
#include <cmath>
#include <functional>
#include <set>
#include <utility>

#include "chips/metric_shares.h"
#include "model/launch_metrics.h"
#include "model/sampler_metrics.h"

namespace prof {

Chip::Names set_aside_link_metrics(Chip::Names& metrics) {
  const auto is_link = [](const std::string& name) {
    return name.starts_with("nvlrx__") || name.starts_with("nvltx__") || name.starts_with("pcie__") ||
           name.starts_with("ctc__");
  };
  const auto mixes = [&](const std::string& name) {
    return is_link(name) || is_launch_metric(name) || is_sampler_metric(name) || name.starts_with("gpu__time_duration");
  };
  if (std::ranges::all_of(metrics, mixes)) return {};
  const auto first = std::stable_partition(metrics.begin(), metrics.end(), std::not_fn(is_link));
  Chip::Names links(first, metrics.end());
  metrics.erase(first, metrics.end());
  return links;
}

CounterConfig::CounterConfig(std::string chip, const Chip::Names& optional, const Chip::Names& required, Share share)
    : chip_(std::move(chip)) {
  Chip::Names wanted;
  std::set<std::string> seen;
  for (const Chip::Names* list : {&optional, &required}) {
    for (const std::string& metric : *list) {
      if (is_sampler_metric(metric)) continue;
      for (std::string& name : chip_.complete(metric)) {
        if (!is_launch_metric(name) && seen.insert(name).second) wanted.push_back(std::move(name));
      }
    }
  }
  set_aside_ = set_aside_link_metrics(wanted);
  names_ = chip_.collectable(wanted);
  for (const std::string& metric : required) {
    const auto serves = [stem = metric + ".", &metric](const auto& name) {
      return name == metric || name.starts_with(stem);
    };
    const auto has_it = [&](const Chip::Names& names) { return std::ranges::any_of(names, serves); };
    if (!is_launch_metric(metric) && !is_sampler_metric(metric) && !has_it(names_) && !has_it(set_aside_))
      unknown_.push_back(metric);
  }
  const Chip::Names all = std::exchange(names_, {});
  if (share.count > 1) {
    take_share(all, share);
  } else {
    for (const std::string& name : all) add(name, name, {name});
  }
  // CUPTI fills passes in the order of the names. If throughputs came first, a counter that is a sum, such as hits plus
  // misses, might be split over two passes and would no longer be exact.
  Chip::Names in_order = names_;
  std::stable_partition(in_order.begin(), in_order.end(),
                        [&](const std::string& name) { return !is_throughput(name); });
  schedule_ = chip_.schedule(in_order);
}

bool CounterConfig::is_throughput(const std::string& name) const {
  return chip_.properties(name).value_or(Chip::Properties{}).kind == Chip::Kind::kThroughput;
}

Metric CounterConfig::blank(const std::string& name, const std::string& like) const {
  return {.name = name, .unit = chip_.properties(like).value_or(Chip::Properties{}).unit};
}

void CounterConfig::add(const std::string& name, const std::string& like, const Chip::Names& sources) {
  metrics_.push_back(blank(name, like));
  recipes_.push_back({sources, is_throughput(like)});
  names_.insert(names_.end(), sources.begin(), sources.end());
}

void CounterConfig::take_share(const Chip::Names& all, Share share) {
  const MetricShares split(chip_, all, static_cast<size_t>(share.count));
  std::map<std::string, int> share_of;
  for (int index = 0; index < share.count; ++index) {
    for (const std::string& name : split.shares.at(static_cast<size_t>(index))) share_of[name] = index;
  }
  const auto assign = [&](const std::string& name, const std::string& like, int owner, const Chip::Names& sources) {
    if (owner == share.index) return add(name, like, sources);
    left_to_others_.push_back(blank(name, like));
    left_to_others_.back().reason = kLeftToOthers;
  };
  for (const std::string& name : all) {
    const auto parts = split.parts.find(name);
    assign(name, name, parts == split.parts.end() ? share_of.at(name) : -1, {name});
    if (parts == split.parts.end()) continue;
    std::map<int, Chip::Names> by_share;
    for (const std::string& part : parts->second) by_share[share_of.at(part)].push_back(part);
    for (const auto& [owner, sources] : by_share)
      assign(name + std::string(kShareMark) + std::to_string(owner), name, owner, sources);
  }
  std::sort(names_.begin(), names_.end());
  names_.erase(std::unique(names_.begin(), names_.end()), names_.end());
}

std::vector<Metric> CounterConfig::evaluate(std::span<const uint8_t> counters, size_t range, bool complete) const {
  std::vector<size_t> wanted;
  Chip::Names names;
  for (size_t i = 0; i < metrics_.size(); ++i) {
    // A throughput is the largest of its parts. With passes missing, CUPTI gives the largest so far instead of NaN.
    if (recipes_[i].is_throughput && !complete) continue;
    wanted.push_back(i);
    names.insert(names.end(), recipes_[i].sources.begin(), recipes_[i].sources.end());
  }
  const std::vector<double> values = chip_.evaluate(names, counters, range);
  std::vector<Metric> measured;
  auto next = values.begin();
  for (const size_t i : wanted) {
    double largest = NAN;
    for (size_t left = recipes_[i].sources.size(); left > 0; --left) largest = std::fmax(largest, *next++);
    if (std::isfinite(largest)) measured.push_back({metrics_[i].name, metrics_[i].unit, largest});
  }
  return measured;
}

}  // namespace prof
