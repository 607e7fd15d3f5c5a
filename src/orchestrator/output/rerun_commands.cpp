#include "orchestrator/output/rerun_commands.h"

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <initializer_list>
#include <set>
#include <stdexcept>
#include <string_view>
#include <utility>

#include "base/shell.h"
#include "base/text.h"
#include "filter/syntax/pattern.h"
#include "options/command_line.h"

namespace prof {
namespace {

bool starts_with_any(const Argument& argument, std::initializer_list<std::string_view> prefixes) {
  return std::ranges::any_of(prefixes, [&](std::string_view each) { return argument.option->name.starts_with(each); });
}

/// True for an option that says how the job runs, or what counts as one launch.
bool describes_job(const Argument& argument) {
  return starts_with_any(argument, {"--communicator", "--lockstep", "--target-processes", "--section-folder", "--ranks",
                                    "--preload-library", "--null-stdin", "--config-file", "--graph-profiling",
                                    "--replay-mode", "--app-replay"});
}

/// True for a filter that treats a launch the same however many came before it, and at whatever time.
bool is_plain_filter(const Argument& argument) {
  return starts_with_any(argument, {"--kernel-", "--collective", "--nvtx", "--call-stack", "--native-", "--python-",
                                    "--profile-from-start", "--disable-profiler-start-stop", "--range-filter"});
}

std::optional<CommandLine> read_back(const std::string& line) try {
  const std::vector<std::string> words = shell_words(line);
  // A report must not make us open a response file, and shell_words cannot read back a word in $'...'.
  const auto no_file = [](const std::string& path) -> std::vector<Line> { throw std::invalid_argument(path); };
  if (words.empty() || shell_line(words) != line) return std::nullopt;
  return read_command_line({words.begin() + 1, words.end()}, no_file);
} catch (const std::invalid_argument&) {
  return std::nullopt;
}

bool uses_tcp(Arguments given) {
  return given.is("--communicator", "tcp") || (!given.has("--communicator") && given.has("--lockstep-kernel-launch"));
}

/// Returns the name of the job on standby, if the run was a capture.
std::optional<std::string> standby_name(Arguments given) {
  const auto name = given.has("--capture") ? given.last("--capture") : given.last("--standby");
  return name ? std::optional(name->value) : std::nullopt;
}

std::string_view program_of(const CommandLine& command) {
  return command.program.empty() ? "" : base_name(command.program.front());
}

bool starts_ranks(const CommandLine& command) {
  constexpr std::array<std::string_view, 6> kLaunchers{"mpirun",   "mpiexec",   "srun",
                                                       "torchrun", "deepspeed", "accelerate"};
  return std::ranges::count(kLaunchers, program_of(command)) > 0 ||
         std::ranges::count(command.program, "torch.distributed.run") > 0;
}

/// Returns the ways to start one `prof` for each rank, or for each host if the program starts the ranks itself.
std::vector<std::string> launchers_for(const CommandLine& command, size_t ranks, size_t hosts) {
  if (starts_ranks(command))
    return {fmt::format("srun -N {} --ntasks-per-node=1", hosts), fmt::format("mpirun -n {} --map-by node", hosts)};
  const std::string mpirun = fmt::format("mpirun -n {}", ranks);
  const std::string srun = fmt::format("srun -N {} -n {}", hosts, ranks);
  const std::string torchrun = fmt::format("torchrun --nproc_per_node={} --no-python", ranks);
  if (hosts > 1) return {srun, mpirun};
  if (program_of(command).starts_with("python")) return {torchrun, srun, mpirun};
  return {mpirun, srun, torchrun};
}

/// Returns "0-2,5".
std::string rank_option(const std::vector<int>& ranks) {
  std::string text = rank_list(ranks);
  std::erase_if(text, [](char letter) { return letter == ' ' || (letter >= 'a' && letter <= 'z'); });
  return text;
}

}  // namespace

RerunCommands::RerunCommands(Store& store) {
  struct Size {
    size_t ranks = 0;
    std::set<std::string> hosts;
  };
  // With no communicator, each rank's `prof` has a run of its own, and all have the same command.
  const std::vector<RunInfo> runs = store.runs();
  std::map<std::string, Size> by_command;
  std::map<std::string, Size*> size_of_run;
  for (const RunInfo& run : runs) size_of_run[run.run] = &by_command[run.command];
  std::map<std::string, std::set<int>> ranks_of_run;
  for (const auto& [run, rank, host] : store.rank_hosts()) {
    if (!size_of_run.contains(run) || rank < 0) continue;
    Size& size = *size_of_run[run];
    size.ranks = std::max(size.ranks, static_cast<size_t>(rank) + 1);
    size.hosts.insert(host);
    ranks_of_run[run].insert(rank);
  }
  const auto least_ranks = static_cast<size_t>(std::max<int64_t>(store.largest_communicator(), 0));
  for (const RunInfo& run : runs) {
    auto command = read_back(run.command);
    if (!command) continue;
    const Size& size = *size_of_run[run.run];
    Job& job = jobs_[run.run] = {std::move(*command), std::max(size.ranks, least_ranks)};
    Arguments given(job.command.arguments);
    const bool is_one_of_many = !given.has("--communicator") && !starts_ranks(job.command) &&
                                ranks_of_run[run.run].size() == 1 && job.ranks > 1;
    if (standby_name(given)) continue;
    if (uses_tcp(given) || is_one_of_many) job.launchers = launchers_for(job.command, job.ranks, size.hosts.size());
  }
}

RerunCommand RerunCommands::command_for(const WantedLaunch& launch) const {
  using Counting = WantedLaunch::Counting;
  const auto found = jobs_.find(launch.run);
  if (found == jobs_.end())
    return {.note = "There is no command, as the run's own has a response file or a control character."};
  const Job& job = found->second;
  Arguments given(job.command.arguments);
  CommandLine command = job.command;
  const auto drop = [&](std::initializer_list<std::string_view> prefixes) {
    std::erase_if(command.arguments, [&](const Argument& each) { return starts_with_any(each, prefixes); });
  };
  const auto set = [&](const char* option, const std::string& value) {
    std::erase_if(command.arguments, [&](const Argument& each) { return each.option->name == option; });
    command.arguments.push_back({&find_option(option), value});
  };
  std::erase_if(command.arguments, [](const Argument& each) { return !describes_job(each) && !is_plain_filter(each); });
  if (uses_tcp(given)) set("--lockstep-kernel-launch", "");
  const auto standby = standby_name(given);
  if (standby) {
    drop({"--communicator", "--lockstep-kernel-launch", "--target-processes", "--preload-library", "--null-stdin"});
    set("--capture", *standby);
    command.program.clear();
  }
  // The invocation is left out, as the launches that it rejects are counted too.
  if (const auto id = given.last("--kernel-id")) set("--kernel-id", id->value.substr(0, id->value.rfind(':') + 1));

  // Before --delay, a trace has no launches, and a run counts them only if it has gates.
  const bool has_gates = standby || uses_tcp(given) || given.is("--communicator", "shmem");
  const bool had_gates =
      has_gates && (!given.is("--communicator", "tcp") || given.has("--lockstep-kernel-launch") || given.has("--top"));
  const bool counts_from_start = !standby && launch.counting != Counting::kNone &&
                                 (!given.has("--delay") || (launch.counting == Counting::kSelected && had_gates));
  if ((launch.counting != Counting::kSelected || !counts_from_start) && !launch.function.empty()) {
    drop({"--kernel-"});
    set("--kernel-name",
        launch.function.starts_with(kRegexPrefix) ? regex_for_literal(launch.function) : launch.function);
  }
  RerunCommand made{.launchers = job.launchers};
  if (counts_from_start) {
    if (launch.ranks.size() < job.ranks) set("--ranks", rank_option(launch.ranks));
    if (launch.counting == Counting::kFunctionOnGpu) set("--filter-mode", "per-gpu");
    if (launch.skip > 0) set("--launch-skip", std::to_string(launch.skip));
    set("--launch-count", "1");
  } else {
    if (const auto delay = given.last("--delay")) set("--delay", delay->value);
    if (!has_gates) {
      set("--filter-mode", "per-launch-config");
      set("--launch-count", "1");
    }
    made.note =
        fmt::format("This launch cannot be picked by counting those before it, so the command takes one {}.",
                    has_gates ? "result for each piece of work that it selects" : "launch for each grid and block");
  }
  set("--set", "full");
  set("--export", "profile%i");
  made.text = "prof " + shell_line(words_of(command));
  return made;
}

}  // namespace prof
