#include "lockstep/job/head.h"

#include "base/log.h"
#include "model/limits.h"

namespace prof {
namespace {

/// A kernel that needs another rank may run this long once that rank is known to have gone.
constexpr double kOrphanLimitS = 2;
/// --kill waits this long for ranks that have selected no kernel yet, as they may be a later pipeline stage.
constexpr double kIdleRankWaitS = 10;

/// A measured kernel may run well beyond a gate's timeout, as it may still be waiting for a rank that is only slow.
double kernel_limit_s(const Settings& settings) { return std::max(3 * settings.lockstep_timeout_s, 15.0); }

/// Only a LaunchCount has no ticket. An arrival that breaks this rule is ignored.
bool is_valid_ticket(uint64_t ticket, const Arrival& arrival) {
  return (ticket == 0) == std::holds_alternative<LaunchCount>(arrival);
}

}  // namespace

Head::Head(const Settings& settings)
    : settings_(settings),
      coordinator_({.firm = from_seconds(settings.lockstep_timeout_s)}, settings.replay == ReplayMode::kKernel) {}

void Head::close_peer(int peer, const std::string& loss, Instant now) {
  std::string ranks;
  std::vector<AgentAddress> agents;
  const auto& entries = rank_table_.entries();
  for (auto it = entries.lower_bound({peer, 0}); it != entries.end() && it->first.peer == peer; ++it) {
    agents.push_back(it->first);
    if (it->second.is_rank) ranks += " " + describe(it->second) + " is no longer gated or recorded here.";
  }
  prof_lost_ = prof_lost_ || !loss.empty();
  if (!loss.empty() && !ending_) tell(Notice::Level::kDegraded, loss + ranks);
  for (const AgentAddress address : agents) remove(*rank_table_.find(address), std::nullopt, now);
  rank_table_.close_peer(peer);
  review(now);
}

void Head::handle(int peer, const FromAgent& from, Instant now) {
  const AgentAddress address{peer, from.process};
  RankTable::Entry* entry = rank_table_.find(address);
  if (entry == nullptr) {
    if (const auto* hello = std::get_if<Hello>(&from.message)) admit_agent(address, *hello, now);
    return;
  }
  match(
      from.message, [](const Hello&) {},  // The agent has been admitted already.
      [&](const Arrival& arrival) {
        if (!is_valid_ticket(ticket_of(arrival), arrival) || !admit_to_gate(*entry, ticket_of(arrival))) return;
        coordinator_.handle(entry->id, arrival, now);
        note_arrival(*entry, arrival, now);
      },
      [&](const CommunicatorJoined& joined) { join_communicator(*entry, joined, now); },
      [&](const AnyOf<MemoryChange, Yielded> auto& news) {
        if (!entry->exited) coordinator_.handle(entry->id, news, now);
      },
      [&](const Launched&) {
        launched_ = true;
        if (top_choice_) send(address, *top_choice_);  // The process may have joined after the others heard it.
      },
      [&](const RankCosts& tally) { take_tally(*entry, tally, now); },
      [&](const Finished&) {
        entry->finished = true;
        review(now);
      },
      [&](const AgentExit&) {
        if (!std::exchange(entry->exited, true)) coordinator_.leave(entry->id, now);
        review(now);
      },
      [&](const EndJob& end) { end_job(describe(*entry) + " " + end.reason); },
      [&](const Heartbeat& beat) { watch(*entry, beat, now); },
      [](const StandbyEvent&) {});  // The StandbyService takes those.
}

void Head::handle(int peer, const ProcessGone& gone, Instant now) {
  RankTable::Entry* entry = rank_table_.find({peer, gone.process});
  if (entry == nullptr) return;
  remove(*entry, gone, now);
  review(now);
}

void Head::handle(uint64_t link, NodeArrival merged, Instant now) {
  Node& node = nodes_[link];
  if (!merged.callers.empty()) node = {std::move(merged.callers)};
  const auto is_valid = [&](uint64_t ticket) { return is_valid_ticket(ticket, merged.arrival); };
  if (merged.tickets.size() != node.callers.size() || !std::ranges::all_of(merged.tickets, is_valid)) return;
  identify_callers(link, node);
  std::vector<Coordinator::ArrivingRank> callers;
  callers.reserve(node.known.size());
  for (size_t i = 0; i < node.known.size(); ++i) {
    const auto& [entry, caller] = node.known[i];
    if (entry != nullptr && admit_to_gate(*entry, merged.tickets[i]))
      callers.emplace_back(caller).ticket = merged.tickets[i];
  }
  coordinator_.arrive(callers, merged.arrival, now);
  for (const auto& [entry, caller] : node.known) {
    if (entry != nullptr && entry->is_gated()) note_arrival(*entry, merged.arrival, now);
  }
}

void Head::identify_callers(uint64_t link, Node& node) {
  if (std::exchange(node.version, rank_table_.version()) == rank_table_.version()) return;
  node.known.clear();
  for (const NodeArrival::Caller& caller : node.callers) {
    auto& [entry, known] = node.known.emplace_back();
    entry = rank_table_.find({caller.peer, caller.process});
    if (entry == nullptr) continue;
    entry->node = link;
    known = {entry->id, 0, coordinator_.device_number(caller.device), caller.context};
  }
}

// A thread may still reach a gate while another takes the process down, or before it hears that profiling is over.
bool Head::admit_to_gate(const RankTable::Entry& entry, uint64_t ticket) {
  if (!entry.is_gated() && ticket != 0) send(entry.address, Release{ticket});
  return entry.is_gated();
}

void Head::note_arrival(RankTable::Entry& entry, const Arrival& arrival, Instant now) {
  const auto note_launch = [&](const AnyOf<GateArrival, LaunchCount> auto& launch) {
    const bool was_sync_only = entry.sync_only.value_or(false);
    entry.sync_only = (entry.was_in_doubt || entry.sync_only.value_or(true)) && launch.sync_only;
    if (!was_sync_only && entry.sync_only == true) review(now);
  };
  match(arrival, note_launch, [](const AnyOf<ReplayStep, BarrierArrival> auto&) {});
}

void Head::admit_agent(AgentAddress address, const Hello& hello, Instant now) {
  std::optional<Process> conflict;
  RankTable::Entry& entry = rank_table_.admit(address, hello, conflict);
  coordinator_.join(entry.id, hello.host, now);
  if (is_standby_ && !ending_) leave_capture(address, now);
  entry.stopped = is_standby_;
  coordinator_.set_name(entry.id, entry.process.rank, hello.pid);
  numbers_.add(entry, hello, entry.claim.value_or(rank_table_.place_of(address.peer)));
  if (!first_joined_at_) first_joined_at_ = now;
  for (auto* ranks : {&lost_, &failed_}) ranks->erase(entry.id);  // The launcher may have restarted the rank.
  if (conflict) {
    tell(Notice::Level::kWarning,
         fmt::format("Process {} on {} and process {} on {} both call themselves rank {}. The second gets another "
                     "number, which --page session shows.",
                     conflict->pid, conflict->host, hello.pid, hello.host, hello.rank.value_or(0)));
  }
  review(now);
}

void Head::join_communicator(RankTable::Entry& entry, const CommunicatorJoined& joined, Instant now) {
  // Whatever its variables say, a process that NCCL connects with others is a rank.
  const bool connects =
      joined.size > 1 && joined.size <= limits::kRanks && joined.comm_rank >= 0 && joined.comm_rank < joined.size;
  if (connects) numbers_.add(entry.address, joined);
  if (connects && !entry.exited) set_role(entry, true, now);
  if (!entry.exited) coordinator_.handle(entry.id, joined, now);
  if (numbers_.is_stale()) review(now);
}

void Head::set_role(RankTable::Entry& entry, bool is_rank, Instant now) {
  if (std::exchange(entry.is_rank, is_rank) == is_rank) return;
  if (entry.id >= kFirstHelper) rank_table_.promote(entry);
  coordinator_.set_role(entry.id, is_rank, now);
}

void Head::assign_ranks(Instant now) {
  for (const auto& [address, number] : numbers_.take_changes(rank_table_.expects_one_process())) {
    send(address, number);
    RankTable::Entry* entry = rank_table_.find(address);
    if (entry == nullptr) continue;
    PROF_DEBUG("Process {} on {} {} the number {}, from: {}", entry->process.pid, entry->process.host,
               number.is_certain ? "has" : "for now has", number.rank, name_of(number.source));
    entry->process.rank = number.rank;
    entry->was_in_doubt = entry->was_in_doubt || !number.is_certain;
    entry->is_certain = number.is_certain;
    entry->source = number.source;
    coordinator_.set_name(entry->id, number.rank, number.is_certain ? std::nullopt : std::optional(entry->process.pid));
    if (number.source == RankSource::kParent) set_role(*entry, false, now);
  }
}

void Head::remove(RankTable::Entry& entry, const std::optional<ProcessGone>& gone, Instant now) {
  const bool is_sudden = gone && !entry.exited && entry.is_rank;
  if (gone && gone->silent) {
    end_job(
        fmt::format("{} has been silent for {:g} s, so it is frozen or stopped. Raise --communicator-timeout if "
                    "that was meant.",
                    describe(entry), settings_.communicator_timeout_s));
  } else if (is_sudden && gone->expected) {
    failed_.insert(entry.id);
  } else if (is_sudden && !ending_) {
    lost_.insert(entry.id);
    tell(Notice::Level::kDegraded,
         describe(entry) +
             " was lost: it crashed, was killed or called _exit. Its results so far are kept; look at "
             "its own output, and at the node's log for an out-of-memory kill.");
  }
  if (!entry.exited) coordinator_.leave(entry.id, now);
  if (gone) coordinator_.note_ended(entry.id);
  forward_decisions();
  numbers_.remove(entry.address);
  rank_table_.remove(entry.address);
}

std::optional<MemberId> Head::find_gone_partner(const RankTable::Entry& entry, const RunningKernel& running) const {
  if (running.seconds <= kOrphanLimitS) return std::nullopt;
  if (const auto gone = coordinator_.abandoned_by(entry.id, running.kernel)) return gone;
  const Coordinator::Partners* partners = coordinator_.partners_of(entry.id, running.kernel);
  if (partners == nullptr || !partners->are_all)
    return failed_.empty() ? std::nullopt : std::optional(*failed_.begin());
  const auto is_partner = [&](int rank) { return std::ranges::binary_search(partners->launched, rank); };
  if (const auto failed = std::ranges::find_if(failed_, is_partner); failed != failed_.end()) return *failed;
  // A lost rank may have done its part first. But all began together, so the others would soon have done theirs.
  const auto lost = std::ranges::find_if(lost_, is_partner);
  return lost != lost_.end() && running.seconds > settings_.lockstep_timeout_s ? std::optional(*lost) : std::nullopt;
}

void Head::watch(const RankTable::Entry& entry, const Heartbeat& beat, Instant now) {
  if (beat.busy) coordinator_.note_busy(entry.id, now);
  const auto stuck = [&](const RunningKernel& running) {
    return fmt::format("The kernel \"{}\" on {} on {} has not ended after {:.0f} s", running.kernel,
                       coordinator_.name({entry.id}), entry.process.host, running.seconds);
  };
  const auto gone = beat.communicating ? find_gone_partner(entry, *beat.communicating) : std::nullopt;
  const double waited_s = beat.communicating ? beat.communicating->seconds : 0;
  if (gone) {
    end_job(fmt::format("{}, and {}, which it may be waiting for, has gone. Find out why that rank ended early.",
                        stuck(*beat.communicating), coordinator_.name({*gone})));
  } else if (prof_lost_ && !has_launcher_ && waited_s > std::max(settings_.lockstep_timeout_s, kOrphanLimitS)) {
    end_job(stuck(*beat.communicating) +
            ". It may be waiting for a rank that went with the prof that was lost. If that rank is only slow, raise "
            "--lockstep-timeout.");
  } else if (beat.measured && beat.measured->seconds > kernel_limit_s(settings_)) {
    end_job(stuck(*beat.measured) +
            " under measurement. If it waits for a later kernel, measure the two together with --replay-mode range, or "
            "leave it out with -k. If it is only long, raise --lockstep-timeout.");
  }
}

void Head::end_start_up(Instant now) {
  PROF_DEBUG("Start-up is over, so gates may open");
  started_up_ = true;
  coordinator_.end_start_up(now);
}

void Head::review(Instant now) {
  const bool is_small = rank_table_.entries().size() <= kSmallJob;
  if (is_small || !numbers_.is_stale()) assign_ranks(now);
  if (!started_up_ && rank_table_.complete()) end_start_up(now);
  if (is_small) return review_results(now);
  if (!review_at_) review_at_ = now + kLargeJobDelay;
}

void Head::review_results(Instant now) {
  review_at_.reset();
  assign_ranks(now);
  const auto& entries = rank_table_.entries();
  // A process that takes no part in a capture has finished from the start, which says nothing about the others.
  const auto has_finished = [&](const auto& each) {
    return each.second.finished && !(is_standby_ && each.second.stopped);
  };
  if (std::ranges::none_of(entries, has_finished)) return;
  const auto over = [](const auto& entry) { return entry.second.over(); };
  // With lockstep, a rank that has all its results goes on keeping step until the others have theirs.
  const bool all_over = started_up_ && std::ranges::all_of(entries, over);
  if (settings_.kill || is_standby_) {
    if (all_over) end_job("");
    if (!kill_at_) kill_at_ = now + from_seconds(std::min(settings_.lockstep_timeout_s, kIdleRankWaitS));
  }
  if (is_standby_ || (!all_over && settings_.lockstep)) return;
  std::set<MemberId> stopped;
  for (const auto& [address, entry] : entries) {
    if (!entry.over() || entry.exited || std::exchange(rank_table_.find(address)->stopped, true)) continue;
    PROF_DEBUG("{} stops profiling, as it will bring no more results", describe(entry));
    send(address, StopProfiling{});
    stopped.insert(entry.id);
  }
  if (!stopped.empty()) coordinator_.stop_gating(stopped, now);
}

void Head::take_tally(RankTable::Entry& entry, const RankCosts& tally, Instant now) {
  if (std::exchange(entry.has_tallied, true) || !entry.is_rank || top_choice_) return;
  top_vote_.add(tally, now);
  if (rank_table_.entries().size() <= kSmallJob) review_tallies(now);  // Otherwise the next tick does it.
}

void Head::review_tallies(Instant now) {
  if (top_choice_ || !top_vote_.has_begun()) return;
  const bool asks = top_vote_.should_ask(now);
  bool has_all = started_up_;
  for (const auto& [address, entry] : rank_table_.entries()) {
    if (!entry.is_rank || entry.has_tallied || entry.exited) continue;
    has_all = false;
    if (asks) send(address, CostsRequest{});
  }
  if (!has_all && !top_vote_.is_overdue(now)) return;
  const TopChoice& choice = top_choice_.emplace(top_vote_.choose(has_all));
  PROF_DEBUG("The head chooses {} pieces of work, from the tallies of {} ranks", choice.works.size(),
             has_all ? "all" : "only some");
  for (const auto& [address, entry] : rank_table_.entries()) {
    if (!entry.exited) send(address, choice);
  }
}

void Head::begin_capture(const Settings& settings, const std::set<AgentAddress>& agents, Instant now) {
  // Patching a module for its instruction counts can take far longer than a capture should wait for a missing rank.
  constexpr Duration kLongestOwnDelay = std::chrono::minutes(2);
  settings_ = settings;
  coordinator_.restart({.firm = from_seconds(settings.lockstep_timeout_s), .for_busy_rank = kLongestOwnDelay});
  top_vote_ = TopVote(settings.top);
  top_choice_.reset();
  kill_at_.reset();
  ending_ = false;
  std::set<MemberId> left_out;
  for (const auto& [address, known] : rank_table_.entries()) {
    RankTable::Entry& entry = *rank_table_.find(address);
    entry.finished = entry.stopped = entry.has_tallied = !agents.contains(address);
    entry.sync_only.reset();
    if (entry.stopped) left_out.insert(entry.id);
  }
  coordinator_.stop_gating(left_out, now);
  if (!started_up_) end_start_up(now);
}

void Head::leave_capture(AgentAddress address, Instant now) {
  RankTable::Entry* entry = rank_table_.find(address);
  if (entry == nullptr) return;
  entry->finished = entry->has_tallied = true;
  if (!std::exchange(entry->stopped, true) && !entry->exited) coordinator_.stop_gating({entry->id}, now);
}

void Head::end_capture(Instant now) {
  ending_ = true;
  top_vote_ = TopVote(0);
  std::set<MemberId> gated;
  for (const auto& [address, entry] : rank_table_.entries()) {
    if (!std::exchange(rank_table_.find(address)->stopped, true) && !entry.exited) gated.insert(entry.id);
  }
  coordinator_.stop_gating(gated, now);
}

std::optional<Instant> Head::next_deadline() const {
  const Instant next =
      std::min({coordinator_.next_deadline(), start_up_deadline(), review_at_.value_or(Instant::max())});
  return next != Instant::max() ? std::optional(next) : std::nullopt;
}

Instant Head::start_up_deadline() const {
  const auto held = coordinator_.held_since();
  return held ? *held + from_seconds(first_gate_timeout_s()) : Instant::max();
}

void Head::check_start_up(Instant now) {
  const double timeout_s = settings_.communicator_timeout_s;
  if (!launched_ && !has_launcher_ && now >= launch_deadline_) {
    end_job(fmt::format(
        "The program has launched no kernel in {:g} s, and is probably waiting for the rank that never joined.",
        timeout_s));
  }
  // This is only a warning: such a rank may be preparing data, and nothing of ours is waiting for it yet.
  const bool overdue =
      settings_.lockstep && !started_up_ && first_joined_at_ && now > *first_joined_at_ + from_seconds(timeout_s);
  if (overdue && !coordinator_.held_since() && !std::exchange(warned_of_start_up_, true)) {
    tell(Notice::Level::kWarning,
         fmt::format("After {:g} s, {} has not started CUDA. If the job hangs, look at that rank.", timeout_s,
                     rank_table_.describe_absent()));
  }
}

void Head::tick(Instant now) {
  check_start_up(now);
  review_tallies(now);
  if (review_at_ && now >= *review_at_) review_results(now);
  const auto& entries = rank_table_.entries();
  const auto has_arrived = [&](const auto& each) { return !coordinator_.last_kernel(each.second.id).empty(); };
  const auto at_work = [&](const auto& each) { return !each.second.over() && has_arrived(each); };
  if (kill_at_ && now >= *kill_at_ && std::ranges::none_of(entries, at_work)) end_job("");
  if (now >= coordinator_.next_deadline()) coordinator_.tick(now);
  if (now < start_up_deadline()) return;
  const auto waiting = std::ranges::find_if(entries, has_arrived);
  tell(Notice::Level::kDegraded,
       fmt::format("The first gate timed out after {:g} s: {} had not started CUDA{}. The others go ahead. Check the "
                   "number of peers, or raise --lockstep-timeout if start-up is slow.",
                   first_gate_timeout_s(), rank_table_.describe_absent(),
                   waiting != entries.end()
                       ? fmt::format(" while \"{}\" was held", coordinator_.last_kernel(waiting->second.id))
                       : ""));
  end_start_up(now);
  review(now);
}

std::string Head::describe(const RankTable::Entry& entry) const {
  const std::string& kernel = coordinator_.last_kernel(entry.id);
  const std::string seen = kernel.empty() ? "before any selected kernel" : "last seen at \"" + kernel + "\"";
  const Process& process = entry.process;
  if (!entry.is_certain) return fmt::format("Process {} on {} ({})", process.pid, process.host, seen);
  return fmt::format("Rank {} on {} (process {}, {})", process.rank, process.host, process.pid, seen);
}

void Head::end_job(std::string reason) {
  if (std::exchange(ending_, true)) return;
  degraded_ = degraded_ || !reason.empty();
  output_.emplace_back(ToPeer{kEveryPeer, EndJob{std::move(reason)}});
}

void Head::forward_decisions() {
  auto decisions = coordinator_.take_output();
  for (Notice& notice : decisions.notices) {
    if (!ending_) tell(notice.level, std::move(notice.text));
  }
  if (output_.empty() && nodes_.empty()) output_.reserve(decisions.messages.size());
  for (auto& [id, decision] : decisions.messages) {
    const RankTable::Entry* entry = rank_table_.find(id);
    if (entry == nullptr) continue;
    match(
        decision,
        [&](Release& release) {
          entry->node != 0 ? forward_to_node(*entry, std::move(release)) : send(entry->address, std::move(release));
        },
        [&](const YieldRequest& request) { send(entry->address, request); });
  }
}

void Head::forward_to_node(const RankTable::Entry& entry, Release release) {
  const NodeRelease::Recipient recipient{entry.address.peer, entry.address.process, std::exchange(release.ticket, 0),
                                         std::exchange(release.collect, false)};
  ToNode* last = output_.empty() ? nullptr : std::get_if<ToNode>(&output_.back());
  if (last == nullptr || last->link != entry.node || last->message.release != release) {
    last = &std::get<ToNode>(output_.emplace_back(ToNode{entry.node, {std::move(release)}}));
    last->message.recipients.reserve(nodes_.at(entry.node).callers.size());
  }
  last->message.recipients.push_back(recipient);
}

}  // namespace prof
