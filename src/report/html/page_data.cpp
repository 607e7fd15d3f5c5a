#include "report/html/page_data.h"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <set>
#include <tuple>
#include <utility>

namespace prof {

void PageData::add_part(const std::string& id, const std::string& json) {
  out << R"(<script type="application/json" id=")" << id << R"(">)" << json << "</script>\n";
}

std::string serialised(const Data& data) {
  std::string escaped;
  for (const char letter : data.dump(-1, ' ', true, Data::error_handler_t::replace))
    letter == '<' ? escaped += "\\u003c" : escaped += letter;
  return escaped;
}

Data number_or_null(std::optional<double> value) {
  constexpr double kLargestExact = 1e15;
  if (!value || !std::isfinite(*value)) return {};
  if (std::abs(*value) >= kLargestExact) return *value;
  if (*value == std::round(*value)) return std::llround(*value);
  const double scale = std::pow(10, std::clamp(5 - std::floor(std::log10(std::abs(*value))), 2.0, 20.0));
  return std::round(*value * scale) / scale;
}

size_t DistinctValues::index_of(const Data& value) {
  const auto [entry, is_new] = indices_.try_emplace(value, values_.size());
  if (is_new) values_.push_back(value);
  return entry->second;
}

Data per_rank(Data values) {
  if (std::adjacent_find(values.begin(), values.end(), std::not_equal_to()) == values.end() && !values.empty())
    return Data::array({values.front()});
  return values;
}

Data rank_column(const std::string& name, const std::string& label, const std::string& unit, Data values,
                 const std::vector<bool>& is_own) {
  MetricColumn numbers;
  for (size_t index = 0; index < values.size(); ++index) {
    if (!values[index].is_number() || (!is_own.empty() && !is_own[index])) continue;
    numbers.values.push_back(values[index].get<double>());
    numbers.ranks.push_back(static_cast<int>(index));
  }
  return {{"name", name},
          {"label", label},
          {"unit", unit},
          {"values", per_rank(std::move(values))},
          {"outliers", numbers.values.empty() ? std::vector<int>() : numbers.outliers()}};
}

Data rank_commands(const CommandFor& command_for, std::vector<std::optional<WantedLaunch>> launches,
                   DistinctValues& values) {
  // Where the ranks' counts differ this much they depend on the data, and another run would have others.
  constexpr size_t kMostCounts = 32;
  std::set<uint64_t> counts;
  for (const std::optional<WantedLaunch>& launch : launches) {
    if (launch) counts.insert(launch->skip);
  }
  std::map<std::tuple<std::string, WantedLaunch::Counting, uint64_t>, std::pair<WantedLaunch, std::vector<size_t>>>
      alike;
  for (size_t index = 0; index < launches.size(); ++index) {
    std::optional<WantedLaunch>& launch = launches[index];
    if (!launch) continue;
    if (counts.size() > kMostCounts) launch = {.run = launch->run, .function = launch->function};
    auto& [shared, indices] = alike[{launch->run, launch->counting, launch->skip}];
    if (indices.empty()) {
      shared = *launch;
    } else {
      shared.ranks.insert(shared.ranks.end(), launch->ranks.begin(), launch->ranks.end());
    }
    indices.push_back(index);
  }
  Data commands(launches.size(), nullptr);
  for (const auto& [key, group] : alike) {
    const auto [text, note, launchers] = command_for(group.first);
    const size_t command = values.index_of({{"text", text}, {"note", note}, {"launchers", launchers}});
    for (const size_t index : group.second) commands[index] = command;
  }
  return per_rank(std::move(commands));
}

std::vector<std::string> rank_labels(const std::vector<TimelineOwner>& owners) {
  std::map<int, std::set<int>> pids;
  std::map<std::pair<int, int>, std::set<uint32_t>> devices;
  for (const TimelineOwner& owner : owners) {
    pids[owner.process.rank].insert(owner.process.pid);
    devices[{owner.process.rank, owner.process.pid}].insert(owner.device);
  }
  std::vector<std::string> labels;
  for (const TimelineOwner& owner : owners) {
    const Process& process = owner.process;
    std::string& label = labels.emplace_back(std::to_string(process.rank));
    if (pids[process.rank].size() > 1) label += fmt::format(", pid {}", process.pid);
    if (devices[{process.rank, process.pid}].size() > 1) label += fmt::format(", GPU {}", owner.device);
  }
  return labels;
}

}  // namespace prof
