#include <fmt/format.h>
#include <unistd.h>

#include <algorithm>
#include <utility>

#include "base/processes.h"
#include "base/shell.h"
#include "base/text.h"
#include "filter/process_filter.h"
#include "model/limits.h"
#include "orchestrator/cli/bindings.h"
#include "protocol/standby.h"

namespace prof {
namespace {

constexpr double kWeek = 604800;

/// ncu can launch a program in one command and profile it from another. This refuses either half of such a pair.
void refuse_attaching(Arguments& arguments, bool has_program) {
  if (const auto mode = arguments.last("--mode"); mode && mode->value != "launch-and-attach")
    mode->refuse("--mode " + mode->value + " does not exist here: prof launches the program itself. Leave --mode out.");
  if (const auto process = arguments.last("--process-id"); process && !has_program)
    process->refuse("--process-id: prof cannot attach to a running process. Start the program under prof instead.");
  const auto mps = arguments.last("--mps");
  if (!mps || mps->value == "none" || (mps->value == "control" && has_program)) return;
  mps->refuse("--mps " + mps->value + (mps->value == "control" ? " with no program" : "") +
              " does not exist here: prof has no control process that attaches to clients. Leave --mps out, and give "
              "the profiling options to the prof that launches the program. One prof can launch several, as in: "
              "prof -o report sh -c './first & ./second & wait'");
}

}  // namespace

void bind_communicator(Arguments& arguments, Options& options, bool should_meet) {
  Settings& settings = options.settings;
  arguments.bind("--lockstep-timeout", settings.lockstep_timeout_s, 0.001, kWeek);
  arguments.bind("--communicator-timeout", settings.communicator_timeout_s, 0.5, kWeek);
  arguments.bind("--communicator-tcp-hostname", options.tcp.host);
  arguments.bind("--communicator-tcp-port", options.tcp.port, 1, 65535);
  arguments.bind("--communicator-tcp-num-peers", options.tcp.peers, 1, limits::kRanks);
  arguments.bind("--communicator-shmem-num-peers", options.shmem_peers, 1, limits::kRanks);

  settings.lockstep = arguments.has("--lockstep-kernel-launch") || !settings.lockstep_nvtx.empty();
  using enum CommunicatorKind;
  CommunicatorKind& kind = options.communicator;
  if (settings.lockstep || should_meet) kind = kTcp;
  arguments.bind("--communicator", kind, {{"none", kNone}, {"shmem", kShmem}, {"tcp", kTcp}});
  if (settings.lockstep && kind == kNone)
    throw std::invalid_argument("Lockstep needs --communicator tcp or shmem, not none.");
  settings.lockstep = settings.lockstep || kind == kShmem;
  if (kind == kShmem && !options.shmem_peers) options.shmem_peers = std::exchange(options.tcp.peers, {});
  if (kind != kTcp && ((options.tcp.host && !settings.is_standby()) || options.tcp.port || options.tcp.peers))
    options.warnings.emplace_back("The --communicator-tcp options have no effect without --communicator tcp.");
  options.tcp.programs_port = parse_int(process_variable("MASTER_PORT").value_or(""));
  if (kind == kTcp && options.tcp.port && options.tcp.port == options.tcp.programs_port) {
    throw std::invalid_argument(
        "--communicator-tcp-port is equal to MASTER_PORT, which the program needs for itself. "
        "Give another port, or none: prof then derives one from the job.");
  }
  if (kind != kShmem && std::exchange(options.shmem_peers, {}))
    options.warnings.emplace_back("--communicator-shmem-num-peers has no effect without --communicator shmem.");
}

void bind_run(Arguments& arguments, Options& options) {
  Settings& settings = options.settings;
  if (!settings.is_capture()) {
    bind_communicator(arguments, options);
    return bind_program(arguments, options);
  }
  // The job waits at a gate too, so a capture gives up sooner than a run that was started for profiling.
  settings.lockstep_timeout_s = settings.communicator_timeout_s = to_seconds(kCaptureSilence);
  arguments.bind("--lockstep-timeout", settings.lockstep_timeout_s, 0.001, kWeek);
  arguments.has("--lockstep-kernel-launch");  // A capture's counters always have gates, so it needs no warning.
  settings.lockstep = true;
}

void bind_program(Arguments& arguments, Options& options) {
  arguments.has("--forward-signals");  // prof always forwards them, so the option needs no warning.
  const bool runs = !arguments.has("--dry-run");
  refuse_attaching(arguments, !runs || !options.command.program.empty());  // A dry run may leave the program out.
  ProgramOptions& program = options.program;
  program.application_only = arguments.is("--target-processes", "application-only");
  arguments.bind("--target-processes-filter", program.process_filter, parse_as<ProcessFilter>);
  arguments.bind("--check-exit-code", program.check_exit_code);
  arguments.bind("--null-stdin", program.null_stdin);
  for (const Argument& library : arguments.all("--preload-library")) {
    if (library.value.find_first_of(" :") != std::string::npos)
      library.refuse("--preload-library '" + library.value + "': the loader takes no space or colon in a path.");
    if (runs && library.value.find('/') != std::string::npos && access(library.value.c_str(), R_OK) != 0)
      library.refuse("--preload-library '" + library.value + "' cannot be read.");
    program.preloads.push_back(library.value);
  }
  if (runs && options.command.program.empty())
    throw std::invalid_argument("No program was given. Usage: prof [options] program [arguments]. See prof --help.");
}

namespace {

constexpr uint64_t kLeastBuffer = uint64_t{1} << 20;
constexpr uint64_t kMostBuffer = uint64_t{4} << 30;

/// "auto" keeps the default. As in ncu, so does 0 for the --pm-sampling options.
void bind_unless_auto(Arguments& arguments, std::string_view name, auto& field, auto least, auto most) {
  if (arguments.is(name, "auto") || (name.starts_with("--pm-") && arguments.is(name, "0"))) return;
  arguments.bind(name, field, least, most);
}

}  // namespace

void bind_pm_sampling(Arguments& arguments, Sampling& sampling) {
  bind_unless_auto(arguments, "--pm-sampling-interval", sampling.pm_interval_ns, 1000U, 1000000000U);
  bind_unless_auto(arguments, "--pm-sampling-buffer-size", sampling.pm_buffer_bytes, kLeastBuffer, kMostBuffer);
}

void bind_sampling(Arguments& arguments, Options& options) {
  Sampling& sampling = options.settings.sampling;
  bind_unless_auto(arguments, "--warp-sampling-interval", sampling.warp_interval, 0U, 31U);
  bind_unless_auto(arguments, "--warp-sampling-buffer-size", sampling.warp_buffer_bytes, kLeastBuffer, kMostBuffer);
  bind_pm_sampling(arguments, sampling);
  bind_unless_auto(arguments, "--pm-sampling-max-passes", sampling.pm_most_passes, 0U, 1000U);

  CodeOptions& code = options.code;
  arguments.bind("--import-sass", code.sass);
  arguments.bind("--import-source", code.embeds_source);
  for (const Argument& folder : arguments.items("--source-folders")) {
    if (std::error_code ignored; !arguments.has("--dry-run") && !std::filesystem::is_directory(folder.value, ignored))
      folder.refuse("--source-folders '" + folder.value + "' is not a folder.");
    code.source_folders.push_back(folder.value);
  }
  if (!code.embeds_source && !code.source_folders.empty())
    options.warnings.emplace_back("--source-folders has no effect without --import-source yes.");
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

std::string obstacle_to_rerun(pid_t pid) {
  const auto has_loaded_mpi = [](pid_t each) {
    return read_proc_file(each, "maps").find("/libmpi") != std::string::npos;
  };
  if (!is_in_mpi_step() || std::ranges::none_of(ancestry_of(pid, getpid()), has_loaded_mpi)) return "";
  return "a rank cannot call MPI_Init twice in one job step";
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

}  // namespace prof
