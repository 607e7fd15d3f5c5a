#include "chips/metric_shares.h"

#include <algorithm>
#include <set>
#include <tuple>

#include "chips/cupti.h"
#include "chips/metric_anatomy.h"

namespace prof {
namespace {

/// Metrics are assigned in bundles, because each is tried in each group and a try takes some milliseconds.
constexpr size_t kMostBundles = 48;

struct Bundle {
  Chip::Names names;
  uint32_t passes = 0;
};

std::vector<Bundle> bundle(const Chip& chip, const Chip::Names& metrics) {
  std::map<std::string, Chip::Names> by_base;
  for (const std::string& name : metrics) by_base[name.substr(0, name.find('.'))].push_back(name);
  std::vector<Bundle> bundles(std::min(by_base.size(), kMostBundles));
  size_t position = 0;
  for (const auto& [base, names] : by_base) {
    Chip::Names& neighbours = bundles[position++ * bundles.size() / by_base.size()].names;
    neighbours.insert(neighbours.end(), names.begin(), names.end());
  }
  for (Bundle& each : bundles) each.passes = chip.passes_for(each.names);
  std::stable_sort(bundles.begin(), bundles.end(), [](const auto& a, const auto& b) { return a.passes > b.passes; });
  return bundles;
}

/// Returns the full names of a throughput's parts, or none unless all of them are collectable.
Chip::Names parts_of(const Chip& chip, const MetricAnatomy& anatomy, const std::string& throughput) {
  const size_t dot = throughput.find('.');
  Chip::Names parts;
  for (const std::string& counter : anatomy.breakdown(throughput.substr(0, dot)))
    parts.push_back(counter + throughput.substr(dot));
  return chip.collectable(parts) == parts ? parts : Chip::Names();
}

std::map<std::string, Chip::Names> split_throughputs(const Chip& chip, const Chip::Names& metrics, size_t count) try {
  std::map<std::string, Chip::Names> split;
  if (host_api().simulated) return split;  // The simulated throughputs are not made of the real parts.
  const MetricAnatomy anatomy(chip.name());
  const uint32_t all_passes = chip.passes_for(metrics);
  for (const std::string& name : metrics) {
    if (chip.properties(name).value_or(Chip::Properties{}).kind != Chip::Kind::kThroughput) continue;
    if (chip.passes_for({&name, 1}) * count <= all_passes) continue;
    if (Chip::Names parts = parts_of(chip, anatomy, name); !parts.empty()) split[name] = std::move(parts);
  }
  return split;
} catch (const std::runtime_error&) {
  return {};  // There is no libnvperf_host.
}

std::vector<Chip::Names> share_out(const Chip& chip, const Chip::Names& metrics, size_t shares) {
  std::vector<Bundle> taken(shares);
  for (const Bundle& next : bundle(chip, metrics)) {
    Bundle* best = &taken.front();
    Bundle best_joined{.passes = UINT32_MAX};
    for (Bundle& share : taken) {
      Bundle joined{share.names};
      joined.names.insert(joined.names.end(), next.names.begin(), next.names.end());
      joined.passes = share.names.empty() ? next.passes : chip.passes_for(joined.names);
      // Choose the group that ends up with the fewest passes and, among equals, the one that gains the fewest.
      if (std::tie(joined.passes, best->passes) < std::tie(best_joined.passes, share.passes)) {
        best = &share;
        best_joined = std::move(joined);
      }
      if (share.names.empty()) break;
    }
    *best = std::move(best_joined);
  }
  std::vector<Chip::Names> names;
  names.reserve(taken.size());
  for (Bundle& share : taken) names.push_back(std::move(share.names));
  return names;
}

}  // namespace

MetricShares::MetricShares(const Chip& chip, const Chip::Names& metrics, size_t count)
    : parts(split_throughputs(chip, metrics, count)) {
  std::set<std::string> pieces;
  for (const std::string& name : metrics) {
    const auto split = parts.find(name);
    split != parts.end() ? pieces.insert(split->second.begin(), split->second.end())
                         : static_cast<void>(pieces.insert(name));
  }
  shares = share_out(chip, {pieces.begin(), pieces.end()}, count);
}

}  // namespace prof
