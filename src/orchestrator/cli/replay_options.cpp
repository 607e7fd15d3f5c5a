#include "orchestrator/cli/replay_options.h"

#include <fmt/format.h>
#include <unistd.h>

#include <algorithm>
#include <utility>

#include "base/processes.h"
#include "base/shell.h"
#include "model/limits.h"
#include "orchestrator/cli/bindings.h"

namespace prof {
namespace {

/// True if the process, or one between it and this `prof`, has loaded an MPI library.
bool has_loaded_mpi(pid_t pid) {
  return std::ranges::any_of(ancestry_of(pid, getpid()), [](pid_t each) {
    return read_proc_file(each, "maps").find("/libmpi") != std::string::npos;
  });
}

}  // namespace

std::string obstacle_to_rerun(pid_t pid) {
  return is_in_mpi_step() && has_loaded_mpi(pid) ? "a rank cannot call MPI_Init twice in one job step" : "";
}

std::string fall_back_to_one_run(const Options& options, const std::string& obstacle, Settings& settings) {
  const ReplayMode asked =
      std::exchange(settings.replay, settings.by_range() ? ReplayMode::kRange : ReplayMode::kSpread);
  settings.spread_because = obstacle;
  return fmt::format(
      "--replay-mode {} falls back to {}: {}. To run the job once a pass, put prof in front of the launcher: {}",
      name_of(asked), name_of(settings.replay), obstacle, command_above_launcher(options));
}

std::string command_above_launcher(const Options& options) {
  const Placement place = detect_placement().value_or(Placement{});
  const std::string ranks = std::to_string(place.size);
  CommandLine command = options.command;
  std::erase_if(command.arguments, [](const Argument& use) {
    return use.option->name.starts_with("--communicator") && use.option->name != "--communicator-timeout";
  });
  for (Argument& use : command.arguments) {
    // Outside the launcher, a rank's variables are not set.
    if (use.option->name == "--export" && use.value.find("%q") != std::string::npos) use.value = "report";
  }
  command.arguments.insert(command.arguments.begin(), {&find_option("--communicator"), "shmem"});
  std::vector<std::string> launcher{"mpirun", "-n", ranks};
  if (process_variable("TORCHELASTIC_RUN_ID")) launcher = {"torchrun", "--nproc_per_node", ranks, "--no-python"};
  command.program.insert(command.program.begin(), launcher.begin(), launcher.end());
  return "prof " + shell_line(words_of(command)) +
         (place.single_node() ? "" : " (on one node; across nodes, only spread and kernel work here)");
}

void bind_replay(Arguments& arguments, Options& options) {
  Settings& settings = options.settings;
  using enum ReplayMode;
  std::map<std::string, ReplayMode> modes;
  for (const ReplayMode mode : {kAuto, kSpread, kKernel, kApplication, kRange, kAppRange}) modes[name_of(mode)] = mode;
  arguments.bind("--replay-mode", settings.replay, modes);
  if (arguments.has("--cache-control")) settings.flush_caches = arguments.is("--cache-control", "all");
  arguments.bind("--metric-distribution-groups", settings.metric_groups, 1, limits::kMetricGroups);
  settings.whole_graphs = arguments.is("--graph-profiling", "graph");
  arguments.bind("--app-replay-match", settings.app_match,
                 {{"grid", AppMatch::kGrid}, {"name", AppMatch::kName}, {"all", AppMatch::kAll}});
  arguments.bind(
      "--app-replay-mode", settings.app_pairing,
      {{"balanced", AppPairing::kBalanced}, {"strict", AppPairing::kStrict}, {"relaxed", AppPairing::kRelaxed}});
  options.keeps_counters_in_memory = arguments.is("--app-replay-buffer", "memory");

  const auto warn_of = [&](std::initializer_list<const char*> names, const std::string& when) {
    for (const char* name : names) {
      if (arguments.has(name)) options.warnings.push_back(name + (" has no effect " + when));
    }
  };
  if (!settings.is_app_replay())
    warn_of({"--app-replay-match", "--app-replay-mode", "--app-replay-buffer"},
            "without --replay-mode application or app-range.");
  if (settings.by_range()) {
    warn_of({"--kernel-name", "--kernel-id", "--collective", "--collective-min-bytes", "--graph-profiling"},
            "on a range, which holds all that is launched in it.");
    settings.kernel_name = settings.kernel_id = "";
    settings.collectives.clear();
    settings.collective_min_bytes = 0;
  }
  if (settings.is_app_replay() && process_variable("TORCHELASTIC_USE_AGENT_STORE") == "True")
    options.warnings.push_back(fall_back_to_one_run(options, "a rank cannot join torchrun's store twice", settings));
}

}  // namespace prof
