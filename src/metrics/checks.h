#pragma once

#include <optional>
#include <string>

#include "metrics/rules.h"
#include "metrics/variation.h"

// Each check below implements one rule of the table in rules.cpp. docs/advice.md explains their thresholds to users.
namespace prof::checks {

/// Gives one rule access to a result's numbers.
class Readings {
 public:
  /// operator[] throws this for a metric that has no value.
  struct Missing {
    std::string metric;
    bool is_first = false;  ///< The rule had read nothing yet.
  };

  /// If the result's passes disagree, its counters read as missing, and only the launch metrics are left.
  explicit Readings(const Result& result) : result_(result), has_counters_(has_comparable_counters(result)) {}

  double operator[](const std::string& metric);
  std::optional<double> find(const std::string& metric) const;
  bool communicates() const { return prof::communicates(result_); }

 private:
  const Result& result_;
  bool has_counters_;
  bool has_read_ = false;
};

/// A check returns nothing if it has nothing to say. It leaves Advice::rule for its caller to fill in.
using Finding = std::optional<Advice>;

Finding bottleneck(Readings& of);
Finding roofline(Readings& of);
Finding busiest_pipe(Readings& of);
Finding dominant_stall(Readings& of);
Finding divergence(Readings& of);

Finding occupancy_limiter(Readings& of);
Finding achieved_occupancy(Readings& of);
Finding launch_shape(Readings& of);

Finding uncoalesced_access(Readings& of);
Finding bank_conflicts(Readings& of);
Finding local_memory(Readings& of);

inline Advice limit(std::string evidence, std::string remedy) {
  return {"", Advice::Kind::kLimit, std::move(evidence), std::move(remedy)};
}
inline Advice fact(std::string evidence, std::string remedy = "") {
  return {"", Advice::Kind::kFact, std::move(evidence), std::move(remedy)};
}

}  // namespace prof::checks
