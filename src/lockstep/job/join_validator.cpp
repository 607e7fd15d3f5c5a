#include "lockstep/job/join_validator.h"

#include <algorithm>

#include "base/text.h"

namespace prof {
namespace {

std::optional<std::string> differing_option(const Settings& a, Settings b) {
  b.devices = a.devices;  // Each rank may name its own GPU.
  const std::pair<bool, const char*> options[] = {
      {a.standby == b.standby, "--standby"},
      {a.top == b.top, "--top"},
      {a.kernel_name == b.kernel_name, "-k"},
      {a.kernel_id == b.kernel_id, "--kernel-id"},
      {a.name_base == b.name_base, "--kernel-name-base"},
      {a.ranks == b.ranks, "--ranks"},
      {a.nvtx.include == b.nvtx.include, "--nvtx-include"},
      {a.nvtx.exclude == b.nvtx.exclude, "--nvtx-exclude"},
      {a.lockstep_nvtx.include == b.lockstep_nvtx.include, "--lockstep-nvtx-include"},
      {a.lockstep_nvtx.exclude == b.lockstep_nvtx.exclude, "--lockstep-nvtx-exclude"},
      {a.process_wide_stack == b.process_wide_stack, "--nvtx-push-pop-scope"},
      {a.range_filter == b.range_filter, "--range-filter"},
      {a.profile_from_start == b.profile_from_start, "--profile-from-start"},
      {a.ignore_start_stop == b.ignore_start_stop, "--disable-profiler-start-stop"},
      {a.native_stack == b.native_stack && a.python_stack == b.python_stack, "--call-stack-type"},
      {a.native == b.native, "--native-include or --native-exclude"},
      {a.python == b.python, "--python-include or --python-exclude"},
      {a.skip_before_match == b.skip_before_match, "--launch-skip-before-match"},
      {a.filter_mode == b.filter_mode, "--filter-mode"},
      {a.launch_skip == b.launch_skip, "-s"},
      {a.launch_count == b.launch_count, "-c"},
      {a.named_metrics == b.named_metrics, "--metrics"},
      {a.section_metrics == b.section_metrics, "--set, --section or --metrics"},
      {a.metric_groups == b.metric_groups, "--metric-distribution-groups"},
      {a.replay == b.replay, "--replay-mode"},
      {a.flush_caches == b.flush_caches, "--cache-control"},
      {a.whole_graphs == b.whole_graphs, "--graph-profiling"},
      {a.app_match == b.app_match, "--app-replay-match"},
      {a.app_pairing == b.app_pairing, "--app-replay-mode"},
      {a.lockstep == b.lockstep, "--lockstep-kernel-launch"},
      {a.kill == b.kill, "--kill"},
      {a.lockstep_timeout_s == b.lockstep_timeout_s, "--lockstep-timeout"},
      {a.communicator_timeout_s == b.communicator_timeout_s, "--communicator-timeout"},
      {a == b, "options"},
  };
  for (const auto& [same, name] : options) {
    if (!same) return name;
  }
  return std::nullopt;
}

}  // namespace

std::optional<std::string> JoinValidator::conflict(const PeerHello& hello) const {
  if (hellos_.empty()) return std::nullopt;
  const PeerHello& head = hellos_.front();
  const std::string both = "The head, " + describe(head) + ", and " + describe(hello);
  if (is_stranger(hello)) {
    return both +
           " belong to different jobs, which have one port. Give each job its own --communicator-tcp-port, or none.";
  }
  if (hello.peers != head.peers) {
    return both + " expect " + std::to_string(head.peers) + " and " + std::to_string(hello.peers) +
           " peers. Give every rank the same --communicator-tcp-num-peers.";
  }
  if (const auto option = differing_option(head.settings, hello.settings)) {
    return both + " were given different " + *option +
           ". Give every rank the same options; only --devices and the output may differ.";
  }
  if (hello.rank && peer_of_rank_.contains(*hello.rank)) {
    return "There is a " + describe(this->hello(peer_of_rank_.at(*hello.rank))) + " and another " + describe(hello) +
           ". Give each its own rank or, if these are two jobs, each job its own --communicator-tcp-port.";
  }
  if (full()) {
    return "The job already has its " + std::to_string(head.peers) + " peers, so " + describe(hello) +
           " is one too many. Check --communicator-tcp-num-peers, or give this job its own --communicator-tcp-port.";
  }
  return std::nullopt;
}

std::optional<std::string> JoinValidator::doubt() const {
  const PeerHello& head = hellos_.front();
  const auto other =
      std::ranges::find_if(hellos_, [&](const PeerHello& hello) { return hello.command_hash != head.command_hash; });
  if (head.has_launcher || other == hellos_.end()) return std::nullopt;
  return "The head, " + describe(head) + ", and " + describe(*other) +
         " run different commands, or in different folders. If they belong to two jobs, the results are mixed: give "
         "each job its own --communicator-tcp-port.";
}

int JoinValidator::add(PeerHello hello) {
  if (hello.rank) peer_of_rank_[*hello.rank] = joined();
  if (!hellos_.empty()) hello.settings = {};  // They equal the head's, and the metrics' names take room.
  hellos_.push_back(std::move(hello));
  if (reports_.empty() && hellos_.back().report != hellos_.front().report) one_name_ = false;
  return joined() - 1;
}

std::string JoinValidator::describe_absent() const {
  const int peers = hellos_.front().peers;
  std::set<int> absent;
  for (int rank = 0; rank < peers; ++rank) absent.insert(absent.end(), rank);
  for (const PeerHello& hello : hellos_) absent.erase(hello.rank.value_or(-1));
  const auto lacking = static_cast<size_t>(peers - joined());
  return absent.size() == lacking ? rank_list({absent.begin(), absent.end()}) : counted(lacking, "peer", "peers");
}

std::optional<std::string> JoinValidator::report_problem() const {
  const size_t writers = one_name_ ? 1 : hellos_.size();
  for (size_t i = 0; i < writers; ++i) {
    const PeerHello& hello = hellos_[i];
    if (hello.report_problem.empty()) continue;
    return hello.report_problem + (hello.peers > 1 ? " (Seen by " + describe(hello) + ".)" : "");
  }
  return std::nullopt;
}

JobStart JoinValidator::start(int peer) {
  const PeerHello& own = hello(peer);
  JobStart start{.run = run_, .peer = peer, .merged = peer > 0 && one_name_ && own.report == hellos_.front().report};
  start.name_taken = !reports_.insert(own.report).second && !start.merged;
  return start;
}

}  // namespace prof
