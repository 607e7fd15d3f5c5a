#pragma once

#include <deque>

#include "chips/chip.h"
#include "model/result.h"
#include "model/settings.h"

namespace prof {

/// The `pmsampling:` metrics on one chip, in groups that can each be sampled in one pass.
class TimelineConfig {
 public:
  /// Every group samples this metric too, as it shows when the kernel ran.
  static constexpr const char* kActivity = "sm__cycles_active.avg";

  struct Group {
    Chip chip;
    Chip::Names names;  ///< These are kActivity and then full names, without the `pmsampling:` prefix.
    std::vector<uint8_t> image;
    std::vector<Metric> metrics;  ///< There is one, with no value, for each of `names` but the first.
  };

  /// It ignores the metrics that lack the prefix.
  TimelineConfig(const std::string& chip, const Chip::Names& metrics, uint32_t most_passes);
  TimelineConfig(const std::string& chip, const Settings& settings)
      : TimelineConfig(chip, settings.all_metrics(), settings.sampling.pm_most_passes) {}

  const std::deque<Group>& groups() const { return groups_; }
  /// These fit into no group, and each has its reason.
  const std::vector<Metric>& left_out() const { return left_out_; }
  /// The chip cannot sample these.
  const Chip::Names& unknown() const { return unknown_; }

 private:
  std::deque<Group> groups_;
  std::vector<Metric> left_out_;
  Chip::Names unknown_;
};

}  // namespace prof
