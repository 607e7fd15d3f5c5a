#include <fmt/format.h>

#include <future>

#include "base/text.h"
#include "filter/syntax/kernel_name.h"
#include "lockstep/standby/hang_verdict.h"
#include "orchestrator/standby/commands.h"
#include "orchestrator/standby/head_client.h"
#include "report/text/grid.h"

namespace prof {
namespace {

constexpr size_t kNameBytes = 60;

/// Throws std::runtime_error if the head is lost.
JobStatus ask(HeadClient& head, const std::string& name, std::vector<RankStatus>* ranks) {
  head.send(StatusRequest{ranks != nullptr});
  while (true) {
    auto reply = head.receive();
    if (!reply && !head.loss().empty())
      throw std::runtime_error("The head of " + name + " is lost: " + head.loss() + ".");
    if (!reply) continue;
    if (auto* job = std::get_if<JobStatus>(&*reply)) return std::move(*job);
    if (auto* rank = std::get_if<RankStatus>(&*reply); rank != nullptr && ranks != nullptr)
      ranks->push_back(std::move(*rank));
  }
}

struct Listed {
  Cells row;
  std::string failure;
};

Listed look_up(const std::string& name) try {
  StandbyCall call = call_standby(name, process_variable);
  if (!call.link) return {.failure = call.failure};
  HeadClient head(std::move(call.link));
  const JobStatus job = ask(head, name, nullptr);
  const char* state = !job.capture.empty() ? "capturing" : job.absent.empty() ? "standby" : "starting";
  return {{name, call.host, std::to_string(job.ranks), rough_duration(job.age_s), state,
           abridged(job.command, kNameBytes)}};
} catch (const std::runtime_error& error) {
  return {.failure = error.what()};
}

void list_jobs(Console& console) {
  constexpr size_t kAtOnce = 32;  // A node that is down takes seconds not to answer.
  const std::vector<std::string> names = standby_names(process_variable);
  std::vector<Cells> rows{{"Name", "Head", "Ranks", "Age", "State", "Program"}};
  for (size_t first = 0; first < names.size(); first += kAtOnce) {
    std::vector<std::future<Listed>> calls;
    for (size_t i = first; i < std::min(names.size(), first + kAtOnce); ++i)
      calls.push_back(std::async(std::launch::async, look_up, names[i]));
    for (auto& call : calls) {
      Listed job = call.get();
      job.failure.empty() ? rows.push_back(std::move(job.row)) : console.warn(job.failure);
    }
  }
  if (rows.size() == 1)
    return print_line(console.results(), 0,
                      "No job of yours is on standby. Start one with: prof --standby NAME program");
  print_grid(console.results(), std::move(rows));
  print_line(console.results(), 0, "prof --status NAME says whether a job runs or hangs.");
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

/// Adds a row for each communicator of the rank.
void add_call_rows(const RankStatus& rank, std::vector<Cells>& rows) {
  struct Calls {
    std::array<uint64_t, 3> by_kind{};
    const CallCount* last = nullptr;
  };
  if (!rank.position) return;
  std::map<std::pair<uint64_t, std::optional<int>>, Calls> communicators;
  for (const CallCount& count : rank.position->calls) {
    Calls& calls = communicators[{count.communicator, count.comm_rank}];
    calls.by_kind.at(static_cast<size_t>(count.kind)) += count.calls;
    if (calls.last == nullptr || count.order > calls.last->order) calls.last = &count;
  }
  for (const auto& [id, calls] : communicators) {
    const CallCount& last = *calls.last;
    std::string call = describe_call(last);
    if (last.kind != CallCount::Kind::kCollective)
      call += fmt::format(" {} {}", last.kind == CallCount::Kind::kSend ? "to" : "from", last.peer);
    rows.push_back({rank_cell(rank), fmt::format("{:016x}", id.first),
                    id.second && last.ranks ? fmt::format("{} of {}", *id.second, *last.ranks) : "n/a",
                    std::to_string(calls.by_kind[0]), std::to_string(calls.by_kind[1]),
                    std::to_string(calls.by_kind[2]), last.calls > 0 ? call : "(none)"});
  }
}

void show_job(const std::string& name, std::ostream& out) {
  HeadClient head = connect_to_job(name);
  std::vector<RankStatus> ranks;
  const JobStatus job = ask(head, name, &ranks);
  std::ranges::stable_sort(ranks, {},
                           [](const RankStatus& rank) { return std::pair(rank.process.rank, !rank.is_rank); });
  size_t indent = 0;
  for (const std::string& line : describe_hang(ranks)) print_line(out, std::exchange(indent, 2), line);
  out << '\n';
  print_line(out, 0, "{} has been on standby for {}, with {}: {}", name, rough_duration(job.age_s),
             counted(static_cast<uint64_t>(job.ranks), "rank", "ranks"), abridged(job.command, 2 * kNameBytes));
  if (!job.absent.empty()) print_line(out, 2, "Not started CUDA yet: {}.", job.absent);
  if (!job.capture.empty()) print_line(out, 2, "A capture is under way: {}.", job.capture);

  std::vector<Cells> positions{{"Rank", "Host", "Pid", "Step", "Steps/s", "Launches", "Quiet For", "Last Launch"}};
  std::vector<Cells> calls{{"Rank", "Communicator", "Its Rank", "Collectives", "Sends", "Receives", "Last Call"}};
  for (const RankStatus& rank : ranks) {
    positions.push_back(rank_row(rank));
    add_call_rows(rank, calls);
  }
  if (positions.size() > 1) print_grid(out, std::move(positions), 2);
  if (calls.size() == 1) return;
  print_line(out, 0, "The NCCL calls that each rank's host has launched:");
  print_grid(out, std::move(calls), 2);
}

}  // namespace

int show_status(const Options& options, Console& console) {
  options.job_name.empty() ? list_jobs(console) : show_job(options.job_name, console.results());
  console.flush_results();
  return 0;
}

}  // namespace prof
