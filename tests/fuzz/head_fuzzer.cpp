// Sends the head well-formed messages in any order. Whatever the order, it must answer each waiting agent once.

#include <array>
#include <bit>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <map>

#include "lockstep/job/head.h"

namespace {

using namespace prof;
using namespace std::chrono_literals;

constexpr int kPeers = 2;

void require(bool condition, const char* otherwise) {
  if (condition) return;
  std::fprintf(stderr, "The head %s.\n", otherwise);
  std::abort();
}

/// Eight bytes of the input, read as choices among few values, so that messages often speak of the same things.
class Choices {
 public:
  explicit Choices(uint64_t bits = 0) : bits_(bits) {}

  template <class Value = int>
  Value below(unsigned count) {
    const auto width = std::bit_width(count - 1);
    const uint64_t taken = std::exchange(bits_, bits_ >> width) & ((1U << width) - 1);
    return static_cast<Value>(taken % count);
  }

  template <class Value>
  std::vector<Value> few_below(unsigned count) {
    std::vector<Value> values{below<Value>(count), below<Value>(count)};
    values.resize(below<size_t>(3));
    return values;
  }

  bool flag() { return below(2) == 1; }
  bool rarely() { return below(8) == 7; }
  std::string name() { return flag() ? "a" : "b"; }

 private:
  uint64_t bits_;
};

class Job {
 public:
  explicit Job(Choices choices)
      : head_({.replay = choices.flag() ? ReplayMode::kKernel : ReplayMode::kAuto,
               .lockstep = choices.flag(),
               .kill = choices.flag()}) {
    for (int peer = 0; peer < kPeers; ++peer) head_.add_peer(peer, {}, std::nullopt);
  }

  void step(Choices choices) {
    choices_ = choices;
    const AgentAddress from{choices_.below(kPeers), choices_.below<uint64_t>(2) + 1};
    const int kind = choices_.below(64);
    if (kind == 1) {
      if (choices_.flag()) head_.note_failure(from.peer);
      head_.close_peer(from.peer, choices_.flag() ? "lost" : "", now_);
      std::erase_if(agents_, [&](const auto& agent) { return agent.first.peer == from.peer; });
    } else if (kind > 1 && kind < 6) {
      head_.tick(now_ += choices_.flag() ? choices_.below(4) * 1s : choices_.below(128) * 1s);
    } else if (!agents_.contains(from)) {
      agents_[from] = {};
      send(from, Hello{.rank = choices_.flag() ? std::optional(choices_.below(4)) : std::nullopt,
                       .siblings = choices_.below(3)});
    } else if (kind >= 40 && kind < 54) {
      arrive_with_siblings(from);
    } else if (kind == 63) {
      agents_.erase(from);
      head_.handle(from.peer, ProcessGone{from.process, choices_.flag(), choices_.flag()}, now_);
    } else {
      send(from, kind >= 54 ? news(from, kind - 54) : arrival(from));
    }
    read_answers();
  }

  void run_out_deadlines() {
    for (int rounds = 0; const auto deadline = head_.next_deadline(); ++rounds) {
      require(rounds < 10'000, "wakes at a deadline again and again");
      head_.tick(now_ = std::max(now_, *deadline));
      read_answers();
    }
    for (const auto& [address, agent] : agents_)
      require(agent.tickets.empty(), "leaves an agent waiting with no deadline");
  }

 private:
  struct Agent {
    std::set<uint64_t> tickets;  ///< Those that it waits on.
    Release plan;                ///< The last that named a replay or a barrier.
    bool leaving = false;
  };

  void send(AgentAddress from, AgentEvent message) {
    head_.handle(from.peer, FromAgent{from.process, std::move(message)}, now_);
  }

  void arrive_with_siblings(AgentAddress from) {
    NodeArrival merged{arrival(from)};
    const uint64_t ticket = ticket_of(merged.arrival);
    const auto context = choices_.below<uint32_t>(2);
    for (auto& [address, agent] : agents_) {
      if (address.peer != from.peer) continue;
      merged.tickets.push_back(ticket);
      merged.callers.push_back({address.peer, address.process, choices_.name(), context});
      if (ticket != 0) agent.tickets.insert(ticket);
    }
    head_.handle(static_cast<uint64_t>(from.peer) + 1, std::move(merged), now_);
  }

  AgentEvent news(AgentAddress from, int kind) {
    switch (kind) {
      case 0:
        return CommunicatorJoined{choices_.below<uint64_t>(2), choices_.below(5), choices_.below(4)};
      case 1:
        return MemoryExported{choices_.below<uint64_t>(3)};
      case 2:
        return MemoryImported{choices_.below<uint64_t>(3)};
      case 3:
        return MemoryReleased{choices_.below<uint64_t>(3)};
      case 4:
        return Yielded{choices_.name(), choices_.below<uint32_t>(2)};
      case 5:
        return Heartbeat{.communicating = RunningKernel{"a", choices_.below<double>(4)}, .busy = choices_.flag()};
      case 6:
        return Launched{};
      case 7:
        return Finished{};
      default:
        agents_.at(from) = {.leaving = true};  // Its process is ending, and waits no longer.
        return AgentExit{};
    }
  }

  Arrival arrival(AgentAddress from) {
    Agent& agent = agents_.at(from);
    const auto told = [&](uint64_t number) { return choices_.rarely() ? number + 1 : number; };
    const Group group{choices_.below<Group::Kind>(5), choices_.below<uint64_t>(2), choices_.few_below<int>(4),
                      choices_.few_below<uint64_t>(3)};
    if (choices_.rarely()) return LaunchCount{choices_.name(), group, choices_.rarely(), choices_.below<uint64_t>(4)};
    const uint64_t ticket = *agent.tickets.insert(++last_ticket_).first;
    const uint64_t barrier = told(
        std::array<uint64_t, 4>{0, 0, agent.plan.start_barrier, agent.plan.exit_barrier}.at(choices_.below<size_t>(4)));
    if (barrier != 0) return BarrierArrival{ticket, barrier};
    if (const uint64_t replay = told(choices_.flag() ? agent.plan.replay : 0); replay != 0) {
      return ReplayStep{.ticket = ticket,
                        .replay = replay,
                        .kernel = choices_.name(),
                        .device = choices_.name(),
                        .context = choices_.below<uint32_t>(2),
                        .together = choices_.flag(),
                        .wants_pass = choices_.flag(),
                        .wants_start_barrier = choices_.flag(),
                        .obstacle = choices_.rarely() ? "no" : ""};
    }
    return GateArrival{
        .ticket = ticket,
        .kernel = choices_.name(),
        .group = group,
        .firm = choices_.flag(),
        .intent = choices_.below<Intent>(3),
        .ready = choices_.below(4) > 0,
        .device = choices_.name(),
        .context = choices_.below<uint32_t>(2),
        .sync_only = choices_.rarely(),
        .capability = {choices_.below<ReplayCapability::Kind>(4), choices_.rarely() ? "no" : "", choices_.flag()},
        .wants_start_barrier = choices_.flag(),
        .can_wait_at_exit = choices_.flag()};
  }

  void read_answers() {
    for (const auto& output : head_.take_output()) {
      match(
          output,
          [&](const Head::ToPeer& to) {
            if (const auto* release = peek<Release>(to)) read({to.peer, peek<ToAgent>(to)->process}, *release);
          },
          [&](const Head::ToNode& to) {
            for (Release own = to.message.release; const auto& recipient : to.message.recipients) {
              own.ticket = recipient.ticket;
              read({recipient.peer, recipient.process}, own);
            }
          });
    }
  }

  void read(AgentAddress to, const Release& release) {
    const auto found = agents_.find(to);
    if (found == agents_.end()) return;
    Agent& agent = found->second;
    require(agent.tickets.erase(release.ticket) > 0 || agent.leaving, "answers what was not asked, or twice");
    if (release.replay != 0 || release.start_barrier != 0 || release.exit_barrier != 0) agent.plan = release;
  }

  Choices choices_;
  Head head_;
  Instant now_{1h};
  uint64_t last_ticket_ = 0;
  std::map<AgentAddress, Agent> agents_;
};

}  // namespace

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  std::vector<uint64_t> words(size / sizeof(uint64_t));
  if (words.empty()) return 0;
  std::memcpy(words.data(), data, words.size() * sizeof(uint64_t));
  Job job(Choices(words.front()));
  for (size_t i = 1; i < words.size(); ++i) job.step(Choices(words[i]));
  job.run_out_deadlines();
  return 0;
}
