#include "world.h"

#include <deque>
#include <functional>
#include <typeinfo>
#include <utility>

#include "checker.h"
#include "job.h"
#include "ledger.h"
#include "lockstep/job/head.h"
#include "lockstep/job/node_aggregator.h"
#include "protocol/codec.h"

namespace prof::simulation {
namespace {

using namespace std::chrono_literals;

/// A rank's message, and for an arrival what the checker has to know of its group.
struct Said {
  ProfToHead message;
  std::string group;
  int group_size = 0;
};

/// Names the innermost kind of message.
template <class Held>
const char* name_of(const Held& held) {
  if constexpr (requires { held.index(); }) {
    return std::visit([](const auto& inner) { return name_of(inner); }, held);
  } else if constexpr (requires { held.message; }) {
    return name_of(held.message);
  } else {
    return typeid(Held).name();
  }
}

struct Node {
  NodeAggregator aggregator;
  std::vector<NodeArrival::Caller> callers;
  Instant uplink_free;
  Instant downlink_free;
};

struct Rank {
  Ledger ledger;
  size_t step = 0;
  bool running = true;
  bool at_gate = false;
  bool holds_counters = false;
  bool asked_to_yield = false;
  bool finished = false;
  bool stopped = false;
  Intent intent = Intent::kSyncOnly;
  Instant uplink_free;  ///< Links keep order, whatever their delays.
  Instant downlink_free;
  std::deque<Said> under_way;  ///< From its node to the head.
};

class World {
 public:
  World(uint64_t seed, std::optional<int> ranks, Tally& tally, std::ostream* trace)
      : dice_(seed),
        job_(plan_job(dice_, ranks)),
        head_(job_.settings),
        checker_(job_.settings),
        tally_(tally),
        trace_(trace) {}

  void run() {
    ranks_.assign(job_.ranks.size(), Rank{Ledger(job_.passes)});
    for (int first = 0; first < size(); first += job_.ranks_per_peer) {
      head_.add_peer(peer_of(first), {.host = "node"}, std::min(job_.ranks_per_peer, size() - first));
      if (job_.peers_per_node > 0)
        nodes_[node_of(first)].aggregator.on_downstream(link_of(first), JobStart{.peer = peer_of(first)});
    }
    for (int r = 0; r < size(); ++r) {
      if (plan(r).joins) after(plan(r).start, [this, r] { send(r, Hello{.rank = r}); });
      if (plan(r).joins && plan(r).dies_after) after(plan(r).start + 1ms + *plan(r).dies_after, [this, r] { die(r); });
    }
    for (uint64_t events = 0; advance(); ++events) require(events < 10000000, "the job does not end");
    conclude();
  }

 private:
  int size() const { return static_cast<int>(job_.ranks.size()); }
  int peer_of(int r) const { return r / job_.ranks_per_peer; }
  uint64_t link_of(int r) const { return static_cast<uint64_t>(peer_of(r)) + 1; }
  uint64_t node_of(int r) const { return static_cast<uint64_t>(peer_of(r) / job_.peers_per_node) + 1; }
  static uint64_t process_of(int r) { return static_cast<uint64_t>(r) + 1; }
  static int rank_of(uint64_t process) { return static_cast<int>(process) - 1; }
  Rank& rank(int r) { return ranks_[static_cast<size_t>(r)]; }
  const RankPlan& plan(int r) const { return job_.ranks[static_cast<size_t>(r)]; }
  const Step& step(int r) { return plan(r).steps[rank(r).step]; }
  std::string device_of(int r) const { return std::to_string(r / job_.ranks_per_gpu); }
  /// Two communicators split the ranks, between GPUs.
  int half_of(int r) const { return r < size() / 4 * 2 ? 0 : 1; }
  int half_size(int half) const { return half == 0 ? size() / 4 * 2 : size() - size() / 4 * 2; }

  void after(Duration delay, std::function<void()> action) { events_.emplace(now_ + delay, std::move(action)); }

  void transmit(Instant& link_free, std::function<void()> delivery) {
    link_free = std::max(link_free, now_ + dice_.up_to(!job_.calm && dice_.one_in(200) ? 3s : 200us));
    events_.emplace(link_free, std::move(delivery));
  }

  bool advance() {
    // Asking the head costs as much as a gate, so it is asked only when time is about to pass.
    if (events_.empty() || events_.begin()->first >= now_ + 1ms || now_ >= checked_at_ + 1ms) {
      checked_at_ = now_;
      const auto deadline = head_.next_deadline();
      if (deadline && (events_.empty() || *deadline <= events_.begin()->first)) {
        head_.tick(now_ = std::max(now_, *deadline));
        collect_output();
        return true;
      }
    }
    if (events_.empty()) return false;
    const auto event = events_.extract(events_.begin());
    now_ = event.key();
    event.mapped()();
    return true;
  }

  template <class Message>
  void log(const char* direction, int r, const Message& message) const {
    if (trace_ == nullptr) return;
    *trace_ << to_seconds(now_ - Instant(1h)) << " s: " << direction << " rank " << r << ": " << name_of(message);
    if (const auto* a = peek<GateArrival>(message)) *trace_ << " at " << a->kernel << ", intent " << int(a->intent);
    if (const auto* p = peek<Release>(message)) *trace_ << " open " << p->open << ", collect " << p->collect;
    if (const auto* notice = peek<Notice>(message)) *trace_ << " " << notice->text;
    *trace_ << '\n';
  }

  // ---- A node's side ----

  void send(int r, AgentEvent event, std::string group = "", int group_size = 0) {
    send_up(r, {FromAgent{process_of(r), std::move(event)}, std::move(group), group_size});
  }

  void send_up(int r, Said what) {
    transmit(rank(r).uplink_free, [this, r, said = std::move(what)] {
      rank(r).under_way.push_back(said);
      if (job_.peers_per_node == 0) return reach_head(said.message);
      NodeAggregator& aggregator = nodes_.at(node_of(r)).aggregator;
      aggregator.add(link_of(r), encode<ProfToHead>(said.message), &said.message, now_);
      events_.emplace(aggregator.due().value(), [this, r] { send_bundle(node_of(r)); });
    });
  }

  void send_bundle(uint64_t number) {
    Node& node = nodes_.at(number);
    if (!node.aggregator.due() || node.aggregator.due() > now_) return;
    transmit(node.uplink_free, [this, number, bundle = node.aggregator.take(now_)] {
      for (const Bundle::Part& part : bundle.parts) {
        const ProfToHead message = decode<ProfToHead>(part.bytes).value();
        const auto* merged = std::get_if<NodeArrival>(&message);
        merged != nullptr ? reach_head(number, *merged) : reach_head(message);
      }
    });
  }

  void send_down(const ToAgent& to) {
    const int r = rank_of(to.process);
    const auto last_hop = [this, r, to] { transmit(rank(r).downlink_free, [this, r, to] { receive(r, to); }); };
    if (job_.peers_per_node == 0) return last_hop();
    transmit(nodes_.at(node_of(r)).downlink_free, [this, r, last_hop, to] {
      nodes_.at(node_of(r)).aggregator.on_downstream(link_of(r), to);
      last_hop();
    });
  }

  // ---- The head's side ----

  /// Tells the checker of the rank's oldest message that the head has not had, and returns it.
  ProfToHead witness(int r) {
    require(!rank(r).under_way.empty(), "the head got a message twice");
    const auto [message, group, group_size] = std::move(rank(r).under_way.front());
    rank(r).under_way.pop_front();
    log("from", r, message);
    if (const auto* arrival = peek<GateArrival>(message)) checker_.arrived(r, *arrival, group, group_size, now_);
    if (const auto* count = peek<LaunchCount>(message)) checker_.counted(r, *count, group);
    if (peek<Hello>(message) != nullptr) checker_.joined();
    if (peek<Yielded>(message) != nullptr) checker_.yielded(r);
    if (peek<AgentExit>(message) != nullptr || peek<ProcessGone>(message) != nullptr) checker_.left(r);
    return message;
  }

  void reach_head(const ProfToHead& message) {
    const auto* gone = std::get_if<ProcessGone>(&message);
    const int r = rank_of(gone != nullptr ? gone->process : std::get<FromAgent>(message).process);
    require(std::string_view(name_of(witness(r))) == name_of(message), "a rank's messages changed places");
    gone != nullptr ? head_.handle(peer_of(r), *gone, now_)
                    : head_.handle(peer_of(r), std::get<FromAgent>(message), now_);
    collect_output();
  }

  void reach_head(uint64_t node, const NodeArrival& merged) {
    auto& callers = nodes_.at(node).callers;
    if (!merged.callers.empty()) callers = merged.callers;
    for (size_t i = 0; i < merged.tickets.size(); ++i) {
      const ProfToHead said = witness(rank_of(callers.at(i).process));
      Arrival own = merged.arrival;
      if (auto* at_gate = std::get_if<GateArrival>(&own)) {
        at_gate->ticket = merged.tickets[i];
        at_gate->device = callers[i].device;
      }
      const Arrival* original = peek<Arrival>(said);
      require(original != nullptr && *original == own && ticket_of(own) == merged.tickets[i],
              "merging changed an arrival");
    }
    ++tally_.mergers;
    head_.handle(node, merged, now_);
    collect_output();
  }

  void collect_output() {
    std::vector<std::pair<int, Release>> releases;
    const auto pass_on = [&](const JobUpdate& update) {
      const auto* to = std::get_if<ToAgent>(&update);
      const int r = to != nullptr ? rank_of(to->process) : -1;
      log("to", r, update);
      if (const auto* notice = std::get_if<Notice>(&update)) {
        require(!job_.calm, "a calm job drew a notice");
        if (notice->text.find("timed out") != std::string::npos) ++tally_.timeouts;
      }
      if (const auto* release = peek<Release>(update)) releases.emplace_back(r, *release);
      if (to != nullptr) send_down(*to);
    };
    for (const auto& output : head_.take_output()) {
      match(
          output, [&](const Head::ToPeer& to) { pass_on(to.message); },
          [&](const Head::ToNode& to) {
            for (const auto& [link, own] : nodes_.at(to.link).aggregator.share_out(to.message)) pass_on(own);
          });
    }
    tally_.releases += releases.size();
    checker_.released(releases, now_);
  }

  // ---- A rank's side ----

  void receive(int r, const ToAgent& to) {
    const auto& message = to.message;
    Rank& self = rank(r);
    if (!self.running) return;
    if (const auto* config = std::get_if<RankAssigned>(&message)) {
      require(config->rank == r, "a rank was given another number");
      send(r, CommunicatorJoined{1, size(), r});
      send(r, CommunicatorJoined{static_cast<uint64_t>(2 + half_of(r)), half_size(half_of(r)),
                                 r - half_of(r) * half_size(0)});
      schedule_step(r);
    } else if (const auto* release = std::get_if<Release>(&message)) {
      launch(r, *release);
    } else if (const auto* request = std::get_if<YieldRequest>(&message)) {
      self.asked_to_yield = true;
      if (request->ticket != 0 ? job_.calm || !dice_.one_in(20) : !self.at_gate) yield(r);
    } else if (std::holds_alternative<StopProfiling>(message)) {
      require(self.finished, "a rank was dismissed with results open");
      self.stopped = true;
    }
  }

  void yield(int r) {
    Rank& self = rank(r);
    self.ledger.close_pass();
    self.asked_to_yield = false;
    if (std::exchange(self.holds_counters, false)) ++tally_.handovers;
    send(r, Yielded{device_of(r)});
  }

  void schedule_step(int r) {
    Rank& self = rank(r);
    if (self.step < plan(r).steps.size() && !self.stopped) return after(step(r).delay, [this, r] { arrive(r); });
    self.ledger.close_pass();
    self.running = false;
    send(r, AgentExit{});
    send_up(r, {ProcessGone{process_of(r)}});
  }

  void arrive(int r) {
    Rank& self = rank(r);
    if (!self.running) return;
    const Step& now = step(r);
    const auto work = static_cast<WorkKey>(now.kernel);
    now.skipped ? self.ledger.close_pass() : self.ledger.approach(work);
    const bool has_quota = self.ledger.opened() < job_.settings.launch_count.value_or(UINT64_MAX);
    self.intent = has_quota ? Intent::kOpen : Intent::kSyncOnly;
    if (self.ledger.is_open(work)) self.intent = Intent::kContinue;

    GateArrival arrival{self.step + 1, std::to_string(now.kernel), {}, false, self.intent, now.ready, device_of(r)};
    std::pair<std::string, int> group;
    if (now.kind == Step::Kind::kPair && (r ^ 1) < size()) {
      arrival.group = {Group::Kind::kPointToPoint, 1, {r ^ 1}};
      group = {"pair" + std::to_string(r / 2), 2};
    } else if (now.kind == Step::Kind::kWorld || now.kind == Step::Kind::kHalf) {
      const bool half = now.kind == Step::Kind::kHalf;
      arrival.group = {Group::Kind::kCommunicator, static_cast<uint64_t>(half ? 2 + half_of(r) : 1)};
      arrival.firm = true;
      group = {"nccl" + std::to_string(arrival.group.communicator), half ? half_size(half_of(r)) : size()};
    } else if (now.kind == Step::Kind::kLocal) {
      arrival.group.kind = Group::Kind::kEveryone;
      group = {"all", 0};
    }
    send(r, now.skipped ? Arrival(LaunchCount{arrival.kernel, arrival.group}) : Arrival(std::move(arrival)),
         group.first, group.second);
    self.at_gate = true;
    if (now.skipped) launch(r, {});
  }

  void launch(int r, const Release& release) {
    Rank& self = rank(r);
    const auto work = static_cast<WorkKey>(step(r).kernel);
    if (release.open && self.intent == Intent::kOpen) self.ledger.open(work, release.gate);
    if (release.collect) {
      self.holds_counters = true;
      self.ledger.measure(work, static_cast<uint32_t>(dice_.below(static_cast<int>(job_.passes))));
    }
    if (!release.collect || (!job_.calm && dice_.one_in(10)))
      self.ledger.close_pass(release.collect && dice_.one_in(2));
    self.at_gate = false;
    if (self.asked_to_yield) yield(r);
    if (self.ledger.opened() == job_.settings.launch_count && self.ledger.open_count() == 0 &&
        !std::exchange(self.finished, true)) {
      send(r, Finished{});
    }
    ++self.step;
    schedule_step(r);
  }

  void die(int r) {
    if (!std::exchange(rank(r).running, false)) return;
    ++tally_.deaths;
    const bool silent = plan(r).freezes;
    after(silent ? from_seconds(job_.settings.communicator_timeout_s) : 1ms, [this, r, silent] {
      send_up(r, {ProcessGone{process_of(r), silent}});
    });
  }

  void conclude() {
    checker_.finish();
    tally_.most_ranks = std::max(tally_.most_ranks, size());
    for (int r = 0; r < size(); ++r) {
      const Ledger& ledger = rank(r).ledger;
      require(!plan(r).joins || !rank(r).running, "a rank never came to its end");
      require(rank(r).under_way.empty(), "a message never reached the head");
      require(ledger.opened() == ledger.completed().size() + ledger.open_count(), "a result was dropped or doubled");
      require(!job_.calm || static_cast<int>(ledger.completed().size()) == job_.kernels,
              "ranks times passes launches did not complete every result");
      tally_.results += ledger.completed().size();
      tally_.restarts += ledger.restarts();
    }
  }

  Dice dice_;
  const JobPlan job_;
  Head head_;
  Checker checker_;
  Tally& tally_;
  std::ostream* trace_;
  std::vector<Rank> ranks_;
  std::map<uint64_t, Node> nodes_;
  Instant now_{1h};
  Instant checked_at_;
  std::multimap<Instant, std::function<void()>> events_;
};

}  // namespace

void run_seed(uint64_t seed, std::optional<int> ranks, Tally& tally, std::ostream* trace) {
  World(seed, ranks, tally, trace).run();
}

}  // namespace prof::simulation
