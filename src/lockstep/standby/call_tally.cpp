#include "lockstep/standby/call_tally.h"

#include <algorithm>
#include <set>

namespace prof {

std::optional<CallTally::Series> CallTally::series_of(const CallCount& count) {
  if (count.kind == CallCount::Kind::kCollective) return Series{count.communicator};
  if (!count.comm_rank || *count.comm_rank < 0 || count.peer < 0) return std::nullopt;
  if (count.kind == CallCount::Kind::kSend) return Series{count.communicator, *count.comm_rank, count.peer};
  return Series{count.communicator, count.peer, *count.comm_rank};
}

void CallTally::add(const std::vector<CallCount>& counts) {
  for (const CallCount& count : counts) {
    const auto series = series_of(count);
    if (!series) continue;
    const auto [lead, is_new] = leads_.try_emplace(*series, 0);
    lead->second = std::max(lead->second, count.calls);
    if (!is_new || count.kind == CallCount::Kind::kCollective) continue;
    for (const int end : {series->sender, series->receiver}) messages_[{count.communicator, end}].push_back(*series);
  }
}

std::vector<CallTally::Lag> CallTally::lags(const std::vector<CallCount>& counts) const {
  std::vector<Lag> found;
  std::set<std::pair<Series, int>> counted;
  for (const CallCount& count : counts) {
    const auto series = series_of(count);
    if (!series) continue;
    counted.emplace(*series, count.comm_rank.value_or(-1));
    if (const auto lead = leads_.find(*series); lead != leads_.end() && lead->second > count.calls)
      found.push_back({*series, count, lead->second});
  }
  for (const CallCount& count : counts) {
    const int own = count.comm_rank.value_or(-1);
    const auto messages = messages_.find({count.communicator, own});
    if (count.kind != CallCount::Kind::kCollective || messages == messages_.end()) continue;
    for (const Series& series : messages->second) {
      if (counted.contains({series, own}) || leads_.at(series) == 0) continue;
      const bool sends = series.sender == own;
      const CallCount none{.communicator = count.communicator,
                           .comm_rank = own,
                           .kind = sends ? CallCount::Kind::kSend : CallCount::Kind::kReceive,
                           .peer = sends ? series.receiver : series.sender,
                           .ranks = count.ranks};
      found.push_back({series, none, leads_.at(series)});
    }
  }
  return found;
}

}  // namespace prof
