#include "model/result.h"

#include <algorithm>
#include <array>
#include <utility>

namespace prof {
namespace {

constexpr std::array<std::string_view, 4> kStatusNames{"complete", "partial", "timing-only", "failed"};
constexpr std::array<std::string_view, 2> kRangeModeNames{"auto", "user"};
constexpr std::array<std::string_view, 4> kWorkloadNames{"kernel", "node", "graph", "range"};

template <class Enum, size_t Count>
std::optional<Enum> named(const std::array<std::string_view, Count>& names, std::string_view name) {
  const auto found = std::find(names.begin(), names.end(), name);
  if (found == names.end()) return std::nullopt;
  return static_cast<Enum>(found - names.begin());
}

}  // namespace

std::string_view name_of(Workload workload) { return kWorkloadNames.at(static_cast<size_t>(workload)); }
std::optional<Workload> workload_named(std::string_view name) { return named<Workload>(kWorkloadNames, name); }
std::string_view name_of(Status status) { return kStatusNames.at(static_cast<size_t>(status)); }
std::string_view name_of(RangeMode mode) { return kRangeModeNames.at(static_cast<size_t>(mode)); }
std::optional<Status> status_named(std::string_view name) { return named<Status>(kStatusNames, name); }
std::optional<RangeMode> range_mode_named(std::string_view name) { return named<RangeMode>(kRangeModeNames, name); }

const Metric* Result::find(std::string_view name) const {
  const auto found = std::find_if(metrics.begin(), metrics.end(), [&](const Metric& m) { return m.name == name; });
  return found == metrics.end() ? nullptr : &*found;
}

Metric* Result::find(std::string_view name) { return const_cast<Metric*>(std::as_const(*this).find(name)); }

}  // namespace prof
