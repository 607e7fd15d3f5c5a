#include "lockstep/standby/hang_verdict.h"

#include <fmt/format.h>

#include <algorithm>
#include <map>
#include <set>

#include "base/text.h"
#include "lockstep/standby/call_tally.h"
#include "model/traffic.h"

namespace prof {
namespace {

/// The ranks are asked at slightly different times, so those of a running job differ too. A rank has to have stood
/// still for this long, and for two of its steps, before it counts as waiting.
constexpr double kLeastWaitS = 1;
constexpr double kLeastWaitSteps = 2;
/// A step that was timed across a pause of the job's must not hide a hang for long.
constexpr double kSureWaitS = 60;
constexpr size_t kMostLines = 8;

bool stands_still(const RankPosition& position) {
  return position.quiet_s >= std::clamp(kLeastWaitSteps * position.step_s.value_or(0), kLeastWaitS, kSureWaitS);
}

/// Some ranks wait in a call that others have not made.
struct Wait {
  std::set<int> waiting;
  std::set<int> missing;
  CallCount made;     ///< This is the count of a waiting rank.
  CallCount lacking;  ///< This is the least count of a missing rank.
  double waited_s = 0;
};

std::string name(const std::set<int>& ranks) { return rank_list({ranks.begin(), ranks.end()}); }

std::vector<Wait> find_waits(const std::vector<const RankStatus*>& ranks) {
  CallTally tally;
  for (const RankStatus* rank : ranks) tally.add(rank->position.value().calls);
  std::map<CallTally::Series, Wait> waits;
  for (const RankStatus* rank : ranks) {
    for (const CallTally::Lag& lag : tally.lags(rank->position.value().calls)) {
      Wait& wait = waits[lag.series];
      if (wait.missing.empty() || lag.own.calls < wait.lacking.calls) {
        wait.missing.clear();
        wait.lacking = lag.own;
      }
      if (lag.own.calls == wait.lacking.calls) wait.missing.insert(rank->process.rank);
    }
  }
  for (const RankStatus* rank : ranks) {
    const RankPosition& position = rank->position.value();
    for (const CallCount& count : position.calls) {
      const auto series = CallTally::series_of(count);
      const auto wait = series ? waits.find(*series) : waits.end();
      if (wait == waits.end() || count.calls <= wait->second.lacking.calls || !stands_still(position)) continue;
      if (wait->second.waiting.empty() || count.calls < wait->second.made.calls) wait->second.made = count;
      wait->second.waiting.insert(rank->process.rank);
      wait->second.waited_s = std::max(wait->second.waited_s, position.quiet_s);
    }
  }
  std::vector<Wait> found;
  for (auto& [series, wait] : waits) {
    if (!wait.waiting.empty()) found.push_back(std::move(wait));
  }
  return found;
}

std::string describe(const Wait& wait, const std::set<int>& missing) {
  constexpr std::array kKinds{"collective", "send", "receive"};
  std::string call = fmt::format("{} {} of communicator {:016x}", kKinds.at(static_cast<size_t>(wait.lacking.kind)),
                                 wait.lacking.calls + 1, wait.lacking.communicator);
  // Only a rank's latest call is known, and a host may have launched several more.
  if (wait.made.calls == wait.lacking.calls + 1 && wait.lacking.kind == CallCount::Kind::kCollective)
    call += " (" + describe_call(wait.made) + ")";
  return fmt::format("{} {} not entered {}, for which {} {} waited {}.", name(missing),
                     missing.size() == 1 ? "has" : "have", call, name(wait.waiting),
                     wait.waiting.size() == 1 ? "has" : "have", rough_duration(wait.waited_s));
}

/// Returns the lines for the waits, with those first whose missing ranks wait for nobody themselves.
std::vector<std::string> describe_waits(const std::vector<Wait>& waits) {
  std::set<int> waiting;
  for (const Wait& wait : waits) waiting.insert(wait.waiting.begin(), wait.waiting.end());
  std::vector<std::string> causes;
  std::vector<std::string> effects;
  for (const Wait& wait : waits) {
    std::set<int> free;
    std::ranges::set_difference(wait.missing, waiting, std::inserter(free, free.end()));
    (free.empty() ? effects : causes).push_back(describe(wait, free.empty() ? wait.missing : free));
  }
  if (causes.empty() && !effects.empty())
    causes.emplace_back("the ranks wait for each other in different calls, so they may make them in different orders.");
  causes.insert(causes.end(), effects.begin(), effects.end());
  return causes;
}

/// Returns a line for each collective in which ranks stand still that have made it with different operations or sizes.
std::vector<std::string> describe_mismatches(const std::vector<const RankStatus*>& ranks) {
  std::map<std::pair<uint64_t, uint64_t>, std::map<std::string, std::set<int>>> by_call;
  for (const RankStatus* rank : ranks) {
    if (!stands_still(rank->position.value())) continue;
    for (const CallCount& count : rank->position.value().calls) {
      if (count.kind == CallCount::Kind::kCollective && count.calls > 0)
        by_call[{count.communicator, count.calls}][describe_call(count)].insert(rank->process.rank);
    }
  }
  std::vector<std::string> lines;
  for (const auto& [call, made] : by_call) {
    if (made.size() < 2) continue;
    const auto second = std::next(made.begin());
    lines.push_back(fmt::format("the ranks disagree on collective {} of communicator {:016x}: {} on {}, but {} on {}.",
                                call.second, call.first, made.begin()->first, name(made.begin()->second), second->first,
                                name(second->second)));
  }
  return lines;
}

std::string describe_no_wait(const std::vector<const RankStatus*>& ranks) {
  if (ranks.empty()) return "no rank uses CUDA at present.";
  const auto quiet_s = [](const RankStatus* rank) { return rank->position.value().quiet_s; };
  if (!std::ranges::all_of(ranks, [](const RankStatus* rank) { return stands_still(rank->position.value()); }))
    return "the job is running, and no rank is stuck in an NCCL call.";
  return fmt::format(
      "nothing has been launched for {}, and no rank lacks an NCCL call of another's. The job is idle or busy on its "
      "hosts, or a GPU is stuck in what was launched.",
      rough_duration(quiet_s(std::ranges::min(ranks, {}, quiet_s))));
}

std::vector<const RankStatus*> answering_ranks(const std::vector<RankStatus>& ranks) {
  std::vector<const RankStatus*> answering;
  for (const RankStatus& rank : ranks) {
    if (rank.is_rank && rank.position) answering.push_back(&rank);
  }
  return answering;
}

std::vector<std::string> signs_of_a_hang(const std::vector<RankStatus>& ranks) {
  const std::vector<const RankStatus*> answering = answering_ranks(ranks);
  std::set<int> silent;
  std::set<int> ended;
  for (const RankStatus& rank : ranks) {
    if (rank.is_rank && !rank.position) (rank.has_ended ? ended : silent).insert(rank.process.rank);
  }
  std::vector<std::string> lines = describe_mismatches(answering);
  for (std::string& line : describe_waits(find_waits(answering))) lines.push_back(std::move(line));
  const auto is_still = [](const RankStatus* rank) { return stands_still(rank->position.value()); };
  if (!ended.empty() && !answering.empty() && std::ranges::all_of(answering, is_still))
    lines.push_back(name(ended) + (ended.size() == 1 ? " has" : " have") + " ended, and the others stand still.");
  if (!silent.empty()) {
    lines.insert(lines.begin(), name(silent) + (silent.size() == 1 ? " does" : " do") +
                                    " not answer. Such a process is stopped, or its node is.");
  }
  return lines;
}

}  // namespace

std::string describe_call(const CallCount& count) {
  const std::string operation = operation_name(count.operation);
  const auto parts = static_cast<uint64_t>(is_shared_out(operation) ? count.ranks.value_or(1) : 1);
  return fmt::format("{} of {} bytes", operation, parts * count.bytes);
}

std::string rough_duration(double seconds) {
  if (seconds < 1e-3) return fmt::format("{:.0f} us", 1e6 * seconds);
  if (seconds < 1) return fmt::format("{:.3g} ms", std::min(1e3 * seconds, 999.0));
  if (seconds < 120) return fmt::format("{:.3g} s", seconds);
  return seconds < 7200 ? fmt::format("{:.0f} min", seconds / 60) : fmt::format("{:.1f} h", seconds / 3600);
}

bool hangs(const std::vector<RankStatus>& ranks) { return !signs_of_a_hang(ranks).empty(); }

std::vector<std::string> describe_hang(const std::vector<RankStatus>& ranks) {
  std::vector<std::string> lines = signs_of_a_hang(ranks);
  if (lines.empty()) lines.push_back(describe_no_wait(answering_ranks(ranks)));
  if (lines.size() > kMostLines) {
    const size_t more = lines.size() - kMostLines;
    lines.resize(kMostLines);
    lines.push_back("and " + counted(more, "more wait.", "more waits."));
  }
  lines.front().insert(0, "Verdict: ");
  return lines;
}

}  // namespace prof
