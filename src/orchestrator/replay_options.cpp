#include "orchestrator/replay_options.h"

#include <fmt/format.h>

#include <algorithm>
#include <filesystem>
#include <fstream>

#include "model/limits.h"
#include "model/shell.h"
#include "orchestrator/program.h"

namespace prof {
namespace {

/// Reads up to the first of them.
bool mentions(const std::string& path, const std::vector<std::string_view>& words) {
  constexpr size_t kBlockBytes = size_t{1} << 20;
  constexpr size_t kOverlap = 64;
  constexpr int kMostBlocks = 64;  // The dynamic symbols come early, and an argument may be a large data file.
  std::error_code ignored;
  if (!std::filesystem::is_regular_file(path, ignored)) return false;
  std::ifstream file(path, std::ios::binary);
  std::string text(kOverlap + kBlockBytes, '\0');
  for (int block = 0; block < kMostBlocks && file; ++block) {
    std::copy_n(text.end() - kOverlap, kOverlap, text.begin());
    file.read(&text[kOverlap], kBlockBytes);
    const std::string_view read(text.data(), kOverlap + static_cast<size_t>(file.gcount()));
    if (std::any_of(words.begin(), words.end(), [&](auto word) { return read.find(word) != std::string_view::npos; }))
      return true;
  }
  return false;
}

/// Why the program could not start a second time below the launcher that started us. Empty if it can.
std::string bar_to_rerun(const Options& options) {
  const auto uses = [&](const std::vector<std::string_view>& words) {
    const auto& program = options.command.program;
    return !program.empty() &&
           (mentions(Program::find(program.front()).value_or(""), words) ||
            std::any_of(program.begin() + 1, program.end(), [&](const auto& word) { return mentions(word, words); }));
  };
  if (is_in_mpi_step() && uses({"MPI_Init", "mpi_init_", "libmpi.so", "libmpich", "mpi4py"})) {
    return "a rank cannot call MPI_Init twice in one job step";
  }
  if (process_variable("TORCHELASTIC_USE_AGENT_STORE") == "True" && uses({"import torch", "from torch", "libtorch"})) {
    return "a rank cannot join torchrun's store twice";
  }
  return "";
}

void keep_to_one_run(Options& options) {
  Settings& settings = options.settings;
  const std::string bar = bar_to_rerun(options);
  if (bar.empty()) return;
  const ReplayMode instead = settings.by_range() ? ReplayMode::kRange : ReplayMode::kSpread;
  options.warnings.push_back(fmt::format(
      "--replay-mode {} falls back to {}: {}. To run the job once a pass, put prof in front of the launcher: {}",
      name_of(settings.replay), name_of(instead), bar, command_above_launcher(options)));
  settings.replay = instead;
  settings.spread_because = bar;
}

}  // namespace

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

void read_replay(Arguments& arguments, Options& options) {
  Settings& settings = options.settings;
  settings.replay = arguments.choice<ReplayMode>("--replay-mode").value_or(ReplayMode::kAuto);
  if (arguments.has("--cache-control")) settings.flush_caches = arguments.is("--cache-control", "all");
  settings.metric_groups = arguments.number("--metric-distribution-groups", 1, limits::kMetricGroups).value_or(1);
  settings.whole_graphs = arguments.is("--graph-profiling", "graph");
  settings.app_match = arguments.choice<AppMatch>("--app-replay-match").value_or(AppMatch::kGrid);
  settings.app_pairing = arguments.choice<AppPairing>("--app-replay-mode").value_or(AppPairing::kBalanced);
  options.parks_in_memory = arguments.is("--app-replay-buffer", "memory");

  const auto warn_of = [&](std::initializer_list<const char*> names, const std::string& when) {
    for (const char* name : names) {
      if (arguments.has(name)) options.warnings.push_back(name + (" has no effect " + when));
    }
  };
  if (!settings.reruns())
    warn_of({"--app-replay-match", "--app-replay-mode", "--app-replay-buffer"},
            "without --replay-mode application or app-range.");
  if (settings.by_range()) {
    warn_of({"--kernel-name", "--kernel-id", "--collective", "--collective-min-bytes", "--graph-profiling"},
            "on a range, which holds all that is launched in it.");
    settings.kernel_name = settings.kernel_id = "";
    settings.collectives.clear();
    settings.collective_min_bytes = 0;
  }
  if (settings.reruns()) keep_to_one_run(options);
}

}  // namespace prof
