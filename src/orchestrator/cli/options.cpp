#include "orchestrator/cli/options.h"

#include <unistd.h>

#include <utility>

#include "base/text.h"
#include "filter/process_filter.h"
#include "filter/syntax/kernel_id.h"
#include "filter/syntax/number_list.h"
#include "model/limits.h"
#include "options/manuals.h"
#include "orchestrator/cli/collection_options.h"
#include "orchestrator/cli/filter_options.h"
#include "orchestrator/cli/found_config.h"
#include "orchestrator/cli/replay_options.h"
#include "orchestrator/cli/source_options.h"

namespace prof {
namespace {

Mode mode_of(Arguments typed) {
  if (typed.has("--query-metrics")) return Mode::kQuery;
  for (const char* list : {"--list-sets", "--list-sections", "--list-rules", "--list-metrics", "--list-chips"}) {
    if (typed.has(list)) return Mode::kList;
  }
  return typed.has("--import") ? Mode::kImport : Mode::kLaunchAndAttach;
}

/// The config file's options, followed by the command line's.
Arguments gather_arguments(Options& options) {
  Arguments typed(options.command.arguments);
  const bool wanted = !typed.is("--config-file", "no");
  if (const auto path = typed.last("--config-file-path"); wanted) {
    options.config_file = path ? path->value : find_config_file();
  } else if (path) {
    options.warnings.emplace_back("--config-file-path has no effect with --config-file off.");
  }
  std::vector<Argument> given;
  if (options.config_file) given = read_config(read_lines(*options.config_file, "config file"), options.mode);
  if (options.config_file && !typed.has("--config-file-path") && options.config_file->find('/') == std::string::npos) {
    confine_to_folder(given);
    options.config_hides_itself = hides_itself(given);
  }
  if (given.empty()) options.config_file.reset();
  given.insert(given.end(), options.command.arguments.begin(), options.command.arguments.end());
  Arguments arguments(std::move(given));
  for (const char* done : {"--config-file", "--config-file-path"}) arguments.has(done);
  return arguments;
}

void read_communicator(Arguments& arguments, Options& options) {
  constexpr double kWeek = 604800;
  Settings& settings = options.settings;
  settings.lockstep_timeout_s =
      arguments.number("--lockstep-timeout", 0.001, kWeek).value_or(settings.lockstep_timeout_s);
  settings.communicator_timeout_s =
      arguments.number("--communicator-timeout", 0.5, kWeek).value_or(settings.communicator_timeout_s);
  if (const auto host = arguments.last("--communicator-tcp-hostname")) options.tcp.host = host->value;
  options.tcp.port = arguments.number("--communicator-tcp-port", 1, 65535);
  options.tcp.peers = arguments.number("--communicator-tcp-num-peers", 1, limits::kRanks);
  options.shmem_peers = arguments.number("--communicator-shmem-num-peers", 1, limits::kRanks);

  settings.lockstep = arguments.has("--lockstep-kernel-launch") || !settings.lockstep_nvtx.empty();
  const bool needs_peers = settings.lockstep || (options.doctor && (detect_placement() || options.tcp.peers));
  const CommunicatorKind kind = options.communicator =
      arguments.choice<CommunicatorKind>("--communicator")
          .value_or(needs_peers ? CommunicatorKind::kTcp : CommunicatorKind::kNone);
  if (settings.lockstep && kind == CommunicatorKind::kNone) {
    throw std::invalid_argument("Lockstep needs --communicator tcp or shmem, not none.");
  }
  settings.lockstep = settings.lockstep || kind == CommunicatorKind::kShmem;
  if (kind == CommunicatorKind::kShmem && !options.shmem_peers)
    options.shmem_peers = std::exchange(options.tcp.peers, {});
  if (kind != CommunicatorKind::kTcp && (options.tcp.host || options.tcp.port || options.tcp.peers)) {
    options.warnings.emplace_back("The --communicator-tcp options have no effect without --communicator tcp.");
  }
  options.tcp.programs_port = parse_int(process_variable("MASTER_PORT").value_or(""));
  if (kind == CommunicatorKind::kTcp && options.tcp.port && options.tcp.port == options.tcp.programs_port) {
    throw std::invalid_argument(
        "--communicator-tcp-port is equal to MASTER_PORT, which the program needs for itself. "
        "Give another port, or none: prof then derives one from the job.");
  }
  if (kind != CommunicatorKind::kShmem && std::exchange(options.shmem_peers, {})) {
    options.warnings.emplace_back("--communicator-shmem-num-peers has no effect without --communicator shmem.");
  }
}

void read_program(Arguments& arguments, Options& options) {
  if (const auto mode = arguments.last("--mode"); mode && mode->value != "launch-and-attach") {
    mode->refuse("--mode " + mode->value + " does not exist here: prof launches the program itself. Leave --mode out.");
  }
  arguments.has("--forward-signals");  // They always are.
  ProgramOptions& program = options.program;
  program.application_only = arguments.is("--target-processes", "application-only");
  program.process_filter = arguments.text<ProcessFilter>("--target-processes-filter");
  program.check_exit_code = !arguments.is("--check-exit-code", "no");
  program.null_stdin = arguments.has("--null-stdin");
  for (const Argument& library : arguments.all("--preload-library")) {
    if (library.value.find_first_of(" :") != std::string::npos) {
      library.refuse("--preload-library '" + library.value + "': the loader takes no space or colon in a path.");
    }
    if (!options.dry_run && library.value.find('/') != std::string::npos && access(library.value.c_str(), R_OK) != 0) {
      library.refuse("--preload-library '" + library.value + "' cannot be read.");
    }
    program.preloads.push_back(library.value);
  }
  if (options.command.program.empty() && !options.dry_run) {
    throw std::invalid_argument("No program was given. Usage: prof [options] program [arguments]. See prof --help.");
  }
}

void read_style(Arguments& arguments, PageStyle& style) {
  if (style.page == Page::kSession) return;
  if (arguments.is("--print-kernel-base", "function")) style.kernel_base = NameBase::kFunction;
  if (arguments.is("--print-kernel-base", "mangled")) style.kernel_base = NameBase::kMangled;
  style.named_after_range = arguments.is("--print-nvtx-rename", "kernel");
  if (style.page == Page::kSource) return;
  if (style.page != Page::kRanks) style.summary = arguments.choice<Summary>("--print-summary").value_or(Summary::kNone);
  style.scaling = arguments.choice<Scaling>("--print-units").value_or(style.csv ? Scaling::kBase : Scaling::kAuto);
  style.decimals = arguments.has("--print-fp");
  if (!style.csv)
    style.instances = arguments.has("--print-metric-instances") && !arguments.is("--print-metric-instances", "none");
  style.nvtx_columns = arguments.has("--nvtx");
  if (style.page == Page::kRaw) return;
  style.naming = arguments.choice<MetricNaming>("--print-metric-name").value_or(MetricNaming::kLabel);
  style.detail = arguments.choice<Detail>("--print-details").value_or(Detail::kHeader);
  if (arguments.has("--details-all")) style.detail = Detail::kAll;
}

/// Returns why the options for pages that it has not read have no effect.
std::string read_output(Arguments& arguments, Options& options) {
  if (const auto name = arguments.last("--export")) options.report = name->value;
  options.force = arguments.has("--force-overwrite");
  for (const char* name : {"--html", "--export-trace", "--export-hdf5"}) {
    if (const auto file = arguments.last(name)) options.exports.push_back(*file);
  }
  options.json = !options.settings.trace && arguments.has("--json");
  PageStyle& style = options.style;
  style.csv = arguments.has("--csv");
  if (style.csv && options.json) throw std::invalid_argument("Give --csv or --json, not both.");
  if (!options.settings.trace) read_rules(arguments, options);
  if (options.json) return "with --json";
  style.page = arguments.choice<Page>("--page").value_or(Page::kDetails);
  if (style.page == Page::kDetails || style.page == Page::kRaw) {
    if (const auto baseline = arguments.last("--baseline")) options.baseline = baseline->value;
  }
  options.page_chosen = arguments.has("--page") || style.csv || options.baseline;
  options.prints_results = (!options.report && options.exports.empty()) || options.page_chosen ||
                           arguments.choice<Summary>("--print-summary").value_or(Summary::kNone) != Summary::kNone;
  if (!options.prints_results)
    return options.report ? "as -o prints nothing without --page" : "as an export prints nothing without --page";
  read_style(arguments, style);
  if (style.page == Page::kSource) read_source_style(arguments, options);
  return "on this page";
}

void read_listing(Arguments& arguments, Options& options) {
  Listing& listing = options.listing;
  options.style.csv = arguments.has("--csv");
  if (arguments.has("--query-metrics")) {
    listing.depth = arguments.choice<Listing::Depth>("--query-metrics-mode").value_or(Listing::Depth::kBase);
    if (const auto kind = arguments.last("--query-metrics-collection")) listing.kind = kind->value;
    options.collection.metrics = read_metric_items(arguments);
    options.collection.chips = arguments.last("--chips");
    return;
  }
  listing.sets = arguments.has("--list-sets");
  listing.sections = arguments.has("--list-sections");
  listing.rules = arguments.has("--list-rules");
  listing.metrics = arguments.has("--list-metrics");
  listing.chips = arguments.has("--list-chips");
  if (listing.sets || listing.sections || listing.metrics) read_collection(arguments, options);
}

Arguments::Reasons read_trace(Arguments& arguments, Options& options) {
  options.settings.trace = true;
  options.settings.ranks = arguments.text<NumberList>("--ranks");
  options.collection.is_default = false;
  const std::string about_pages = read_output(arguments, options);
  read_communicator(arguments, options);
  options.settings.lockstep = false;
  read_program(arguments, options);
  return {"with --trace, which records everything and measures no counters", about_pages};
}

/// Reads the options that mean something for the task, and returns why any others do not.
Arguments::Reasons read_task(Arguments& arguments, Options& options) {
  const auto& program = options.command.program;
  if (options.mode == Mode::kList || options.mode == Mode::kQuery) {
    read_listing(arguments, options);
    if (!program.empty()) options.warnings.push_back("'" + program.front() + "' is not run, as a list was asked for.");
    return {"on a list", "on a list"};
  }
  options.doctor = arguments.has("--doctor");
  if (options.doctor) {
    if (!program.empty() || options.mode == Mode::kImport)
      throw std::invalid_argument("--doctor takes no program or report.");
    read_communicator(arguments, options);
    return {"with --doctor", "with --doctor"};
  }
  options.dry_run = arguments.has("--dry-run");
  if (options.mode == Mode::kLaunchAndAttach && arguments.has("--trace")) return read_trace(arguments, options);
  read_filters(arguments, options);
  read_collection(arguments, options);
  const std::string about_pages = read_output(arguments, options);
  if (options.mode == Mode::kLaunchAndAttach) {
    read_run_filters(arguments, options);
    read_communicator(arguments, options);
    read_program(arguments, options);
    read_replay(arguments, options);
    read_sampling(arguments, options);
    options.settings.once_per_work = options.settings.lockstep && !arguments.has("--launch-count") &&
                                     !KernelId(options.settings.kernel_id).tests_invocation();
    return {"when a program is profiled", about_pages};
  }
  for (const Argument& report : arguments.all("--import")) options.imports.push_back(report.value);
  if (!program.empty()) {
    throw std::invalid_argument("--import runs no program, but '" + program.front() +
                                "' was given. To join reports, repeat --import.");
  }
  return {"with --import", about_pages};
}

}  // namespace

Options parse_options(const std::vector<std::string>& words) {
  Options options{.words = words, .command = read_command_line(words)};
  Arguments typed(options.command.arguments);
  if (typed.has("--help")) return {.help = help_text()};
  if (typed.has("--version")) return {.help = "prof " PROF_VERSION "\n"};
  options.mode = mode_of(typed);

  Arguments arguments = gather_arguments(options);
  if (const auto log = arguments.last("--log-file")) options.log_file = log->value;
  options.quiet = arguments.has("--quiet");
  options.verbose = arguments.has("--verbose");
  if (options.quiet && options.verbose) throw std::invalid_argument("Give --quiet or --verbose, not both.");
  const auto warnings = arguments.warnings(read_task(arguments, options));
  options.warnings.insert(options.warnings.begin(), warnings.begin(), warnings.end());
  return options;
}

}  // namespace prof
