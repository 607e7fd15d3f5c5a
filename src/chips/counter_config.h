#pragma once

#include <span>
#include <string>
#include <vector>

#include "chips/chip.h"
#include "model/result.h"

namespace prof {

/// CUPTI takes the counters of NVLink, PCIe and C2C into no configuration that has another counter than the duration.
/// Where the names mix the two kinds, this takes out those of the links and returns them.
Chip::Names set_aside_link_metrics(Chip::Names& metrics);
inline constexpr const char* kLinkMetricsReason =
    "CUPTI collects NVLink, PCIe and C2C counters only in a run with no other counter than gpu__time_duration";

/// The counter metrics to collect on one chip, scheduled into passes.
class CounterConfig {
 public:
  /// Which part of the metrics to collect, under --metric-distribution-groups.
  struct Share {
    int index;
    int count;
  };

  /// `optional` metrics that the chip lacks are left out; `required` ones are listed in `unknown`.
  /// Launch and probe metrics among them are passed over.
  CounterConfig(std::string chip, const Chip::Names& optional, const Chip::Names& required, Share share = {0, 1});

  const std::string& chip() const { return chip_.name(); }
  const Chip::Names& unknown() const { return unknown_; }
  const Chip::Names& set_aside() const { return set_aside_; }
  /// With their units and no values.
  const std::vector<Metric>& metrics() const { return metrics_; }
  /// Those of the other shares.
  const std::vector<Metric>& left_to_others() const { return left_to_others_; }
  const Chip::Names& names() const { return names_; }
  uint32_t passes() const { return schedule_.passes; }
  std::span<const uint8_t> image() const { return schedule_.image; }

  /// The metrics of one range that have a value, when it has all its passes or, if not `complete`, some.
  /// They are in the order of `metrics`.
  std::vector<Metric> evaluate(std::span<const uint8_t> counters, size_t range, bool complete) const;

 private:
  struct Recipe {
    Chip::Names sources;  ///< The value is the largest of these.
    bool is_throughput = false;
  };

  bool is_throughput(const std::string& name) const;
  /// `like` is the metric that it has its unit and kind from.
  Metric blank(const std::string& name, const std::string& like) const;
  void add(const std::string& name, const std::string& like, const Chip::Names& sources);
  void take_share(const Chip::Names& all, Share share);

  Chip chip_;
  Chip::Names names_;
  std::vector<Metric> metrics_;
  std::vector<Metric> left_to_others_;
  std::vector<Recipe> recipes_;  ///< Beside `metrics_`.
  Chip::Names unknown_;
  Chip::Names set_aside_;
  Chip::Schedule schedule_;
};

}  // namespace prof
