#include "orchestrator/standby/status_page.h"

#include <fmt/format.h>

#include <array>
#include <map>
#include <utility>

#include "base/text.h"
#include "filter/syntax/kernel_name.h"
#include "lockstep/standby/hang_verdict.h"
#include "report/export/json.h"
#include "report/text/grid.h"

namespace prof {
namespace {

constexpr size_t kNameBytes = 60;

const char* state_of(const JobStatus& job) {
  return !job.capture.empty() ? "capturing" : job.absent.empty() ? "standby" : "starting";
}

/// A rank's NCCL calls on one communicator.
struct CommunicatorCalls {
  std::array<uint64_t, 3> by_kind{};  ///< Its index is a CallCount::Kind.
  const CallCount* last = nullptr;

  std::string id() const { return fmt::format("{:016x}", last->communicator); }
  std::optional<std::string> last_call() const {
    if (last->calls == 0) return std::nullopt;
    if (last->kind == CallCount::Kind::kCollective) return describe_call(*last);
    return fmt::format("{} {} {}", describe_call(*last), last->kind == CallCount::Kind::kSend ? "to" : "from",
                       last->peer);
  }
};

std::map<std::pair<uint64_t, std::optional<int>>, CommunicatorCalls> communicators_of(const RankStatus& rank) {
  if (!rank.position) return {};
  std::map<std::pair<uint64_t, std::optional<int>>, CommunicatorCalls> communicators;
  for (const CallCount& count : rank.position->calls) {
    CommunicatorCalls& calls = communicators[{count.communicator, count.comm_rank}];
    calls.by_kind.at(static_cast<size_t>(count.kind)) += count.calls;
    if (calls.last == nullptr || count.order > calls.last->order) calls.last = &count;
  }
  return communicators;
}

std::string rank_cell(const RankStatus& rank) {
  return std::to_string(rank.process.rank) + (rank.is_rank ? "" : " (helper)");
}

Cells rank_row(const RankStatus& rank) {
  Cells row{rank_cell(rank), rank.process.host, std::to_string(rank.process.pid)};
  if (!rank.position) {
    row.insert(row.end(), {"n/a", "n/a", "n/a", "n/a", rank.has_ended ? "(has ended)" : "(does not answer)"});
    return row;
  }
  const RankPosition& at = *rank.position;
  const bool has_step = at.step_s > 0;
  const std::string last =
      at.last_kernel.empty() ? "(a graph)" : abridged(name_kernel(at.last_kernel).function, kNameBytes);
  row.insert(row.end(), {has_step ? rough_duration(at.step_s.value_or(0)) : "n/a",
                         has_step ? fmt::format("{:.3g}", 1 / at.step_s.value_or(1)) : "n/a",
                         std::to_string(at.launches), rough_duration(at.quiet_s), at.launches > 0 ? last : "(none)"});
  return row;
}

Cells call_row(const RankStatus& rank, const CommunicatorCalls& calls) {
  const CallCount& last = *calls.last;
  return {rank_cell(rank),
          calls.id(),
          last.comm_rank && last.ranks ? fmt::format("{} of {}", *last.comm_rank, *last.ranks) : "n/a",
          std::to_string(calls.by_kind[0]),
          std::to_string(calls.by_kind[1]),
          std::to_string(calls.by_kind[2]),
          calls.last_call().value_or("(none)")};
}

Json job_json(const StandbyJob& job) {
  return {{"name", job.name},
          {"head", job.host},
          {"size", job.status.ranks},
          {"age_s", job.status.age_s},
          {"state", state_of(job.status)},
          {"command", job.status.command}};
}

Json rank_json(const RankStatus& rank) {
  Json object{{"rank", rank.process.rank},
              {"is_helper", !rank.is_rank},
              {"host", rank.process.host},
              {"pid", rank.process.pid},
              {"state", rank.position    ? "answers"
                        : rank.has_ended ? "ended"
                                         : "silent"}};
  if (!rank.position) return object;
  const RankPosition& at = *rank.position;
  object["step_s"] = or_null(at.step_s);
  object["launches"] = at.launches;
  object["quiet_s"] = at.quiet_s;
  object["last_kernel"] = at.last_kernel.empty() ? Json() : Json(name_kernel(at.last_kernel).function);
  Json& communicators = object["communicators"] = Json::array();
  for (const auto& [key, calls] : communicators_of(rank)) {
    communicators.push_back({{"id", calls.id()},
                             {"rank", or_null(calls.last->comm_rank)},
                             {"size", or_null(calls.last->ranks)},
                             {"collectives", calls.by_kind[0]},
                             {"sends", calls.by_kind[1]},
                             {"receives", calls.by_kind[2]},
                             {"last_call", or_null(calls.last_call())}});
  }
  return object;
}

}  // namespace

void print_jobs(const std::vector<StandbyJob>& jobs, std::ostream& out) {
  if (jobs.empty())
    return print_line(out, 0, "No job of yours is on standby. Start one with: prof --standby NAME program");
  std::vector<Cells> rows{{"Name", "Head", "Ranks", "Age", "State", "Program"}};
  for (const StandbyJob& job : jobs) {
    rows.push_back({job.name, job.host, std::to_string(job.status.ranks), rough_duration(job.status.age_s),
                    state_of(job.status), abridged(job.status.command, kNameBytes)});
  }
  print_grid(out, std::move(rows));
  print_line(out, 0, "prof --status NAME says whether a job runs or hangs.");
}

void print_jobs_as_json(const std::vector<StandbyJob>& jobs, std::ostream& out) {
  for (const StandbyJob& job : jobs) print_json_line(job_json(job), out);
}

void print_ranks(const StandbyJob& job, std::ostream& out) {
  const JobStatus& status = job.status;
  size_t indent = 0;
  for (const std::string& line : describe_hang(job.ranks)) print_line(out, std::exchange(indent, 2), line);
  out << '\n';
  print_line(out, 0, "{} has been on standby for {}, with {}: {}", job.name, rough_duration(status.age_s),
             counted(static_cast<uint64_t>(status.ranks), "rank", "ranks"), abridged(status.command, 2 * kNameBytes));
  if (!status.absent.empty()) print_line(out, 2, "Not started CUDA yet: {}.", status.absent);
  if (!status.capture.empty()) print_line(out, 2, "A capture is under way: {}.", status.capture);

  std::vector<Cells> positions{{"Rank", "Host", "Pid", "Step", "Steps/s", "Launches", "Quiet For", "Last Launch"}};
  std::vector<Cells> calls{{"Rank", "Communicator", "Its Rank", "Collectives", "Sends", "Receives", "Last Call"}};
  for (const RankStatus& rank : job.ranks) {
    positions.push_back(rank_row(rank));
    for (const auto& [key, communicator] : communicators_of(rank)) calls.push_back(call_row(rank, communicator));
  }
  if (positions.size() > 1) print_grid(out, std::move(positions), 2);
  if (calls.size() == 1) return;
  print_line(out, 0, "The NCCL calls that each rank's host has launched:");
  print_grid(out, std::move(calls), 2);
}

void print_ranks_as_json(const StandbyJob& job, std::ostream& out) {
  Json object = job_json(job);
  object["hangs"] = hangs(job.ranks);
  object["verdict"] = describe_hang(job.ranks);
  Json& ranks = object["ranks"] = Json::array();
  for (const RankStatus& rank : job.ranks) ranks.push_back(rank_json(rank));
  print_json_line(object, out);
}

}  // namespace prof
