#include "report/steps/meetings.h"

#include <cstdlib>
#include <map>

namespace prof {
namespace {

using MeetingVisitor = std::function<void(std::span<const Attendee>, uint32_t)>;

struct Turn {
  uint64_t number = 0;
  Attendee attendee;
};

struct Channel {
  uint32_t members = 0;
  bool numbered = true;
  bool guessed = false;     ///< Its kernels only look alike, and may belong to several communicators.
  std::vector<Turn> turns;  ///< They come rank by rank, and in each by their start.
};

std::map<uint64_t, Channel> channels_of(std::span<const RankSteps> ranks) {
  std::map<uint64_t, Channel> channels;
  for (uint32_t rank = 0; rank < ranks.size(); ++rank) {
    const RankSteps& own = ranks[rank];
    for (uint32_t index = 0; index < own.exchanges.size(); ++index) {
      const auto add = [&](const PeerLink& link) -> Channel& {
        Channel& channel = channels[link.channel];
        channel.members = link.members;
        channel.numbered = channel.numbered && link.number != PeerLink::kUnnumbered;
        Attendee attendee{rank, index};
        if (!channel.turns.empty() && channel.turns.back().attendee.rank == rank) {
          attendee.previous = channel.turns.back().attendee.exchange;
          if (attendee.previous == index) return channel;
        }
        channel.turns.push_back({link.number, attendee});
        return channel;
      };
      const Exchange& exchange = own.exchanges[index];
      for (const PeerLink& link : std::span(own.links).subspan(exchange.first_link, exchange.link_count)) add(link);
      if (exchange.link_count > 0) continue;
      const EventName& name = (*own.names)[own.works[exchange.work].work.name];
      // Without their peers, sends and receives can be paired only between two ranks.
      const bool has_peers = name.operation.find("sendrecv") != std::string::npos;
      const int members = name.ranks.value_or(ranks.size() == 2 ? 2 : 0);
      if (!has_peers || members == 2)
        add({.channel = name.shape_token, .members = static_cast<uint32_t>(members)}).guessed = true;
    }
  }
  return channels;
}

void match_by_number(Channel& channel, const MeetingVisitor& visit) {
  std::ranges::stable_sort(channel.turns, {}, &Turn::number);
  std::vector<Attendee> meeting;
  for (size_t i = 0; i < channel.turns.size(); ++i) {
    // Where NCCL splits a group's calls among several kernels, all of those carry the same calls. The first one waits.
    const Attendee& attendee = channel.turns[i].attendee;
    if (meeting.empty() || meeting.back().rank != attendee.rank) meeting.push_back(attendee);
    if (i + 1 < channel.turns.size() && channel.turns[i + 1].number == channel.turns[i].number) continue;
    visit(meeting, channel.members);
    meeting.clear();
  }
}

/// Pairs each kernel of the first rank with the one of each other rank that overlaps it and ends nearest to it.
void match_by_time(std::span<const RankSteps> ranks, const Channel& channel, const MeetingVisitor& visit) {
  std::vector<std::span<const Turn>> lists;
  for (size_t first = 0, next = 1; first < channel.turns.size(); ++next) {
    if (next < channel.turns.size() && channel.turns[next].attendee.rank == channel.turns[first].attendee.rank)
      continue;
    lists.push_back(std::span(channel.turns).subspan(first, next - first));
    first = next;
  }
  if (channel.guessed && lists.size() > channel.members) return;
  const auto kernel = [&](const Turn& turn) -> const Exchange& {
    return ranks[turn.attendee.rank].exchanges[turn.attendee.exchange];
  };
  std::vector<Attendee> meeting;
  for (const Turn& anchor : lists.front()) {
    const Exchange& own = kernel(anchor);
    const auto distance = [&](const Turn& turn) { return std::abs(kernel(turn).end_ns - own.end_ns); };
    meeting = {anchor.attendee};
    for (std::span<const Turn>& left : std::span(lists).subspan(1)) {
      while (left.size() > 1 && distance(left[1]) < distance(left[0])) left = left.subspan(1);
      if (left.empty() || kernel(left[0]).start_ns > own.end_ns || kernel(left[0]).end_ns < own.start_ns) continue;
      meeting.push_back(left[0].attendee);
      left = left.subspan(1);
    }
    visit(meeting, channel.members);
  }
}

}  // namespace

void for_each_meeting(std::span<const RankSteps> ranks, const MeetingVisitor& visit) {
  for (auto& [key, channel] : channels_of(ranks)) {
    channel.numbered ? match_by_number(channel, visit) : match_by_time(ranks, channel, visit);
    channel.turns = std::vector<Turn>();
  }
}

}  // namespace prof
