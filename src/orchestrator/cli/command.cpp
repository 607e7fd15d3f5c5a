#include "orchestrator/cli/command.h"

#include <unistd.h>

#include <initializer_list>
#include <utility>

#include "base/log.h"
#include "communicator/network/standby_registry.h"
#include "filter/syntax/kernel_id.h"
#include "filter/syntax/number_list.h"
#include "model/limits.h"
#include "orchestrator/cli/bindings.h"
#include "report/store/report_path.h"

namespace prof {
namespace {

/// A config file that was only found in the working folder may be a stranger's. This refuses its options if they name
/// a library, or a file to write outside that folder.
void confine_to_folder(const std::vector<Argument>& config) {
  const std::set<std::string> writers{"--log-file", "--export", "--html", "--export-trace", "--export-hdf5"};
  constexpr const char* kRemedy =
      "A config file that was only found in the working folder may not write outside it. If it is yours, name it with "
      "--config-file-path; if not, give --config-file off.";
  const auto variable = [](const std::string& name) { return process_variable(name).value_or("unset"); };
  for (const Argument& use : config) {
    const std::string option(use.option->name);
    if (option == "--preload-library") use.refuse(fmt::format("A library can write anywhere. {}", kRemedy));
    if (!writers.contains(option)) continue;
    std::string name;
    attribute_errors(use.origin,
                     [&] { name = expand_macros(option, use.value, variable, host_name(), getpid()).first_free(); });
    std::error_code ignored;
    const auto path = std::filesystem::weakly_canonical(std::filesystem::current_path() / name, ignored);
    const auto within = path.lexically_relative(std::filesystem::current_path());
    // weakly_canonical does not resolve a link whose target does not exist yet.
    if (!within.empty() && *within.begin() != ".." && !std::filesystem::is_symlink(path, ignored)) continue;
    use.refuse(fmt::format("{} names {}, outside the working folder. {}", option, name, kRemedy));
  }
}

Mode mode_of(Arguments typed) {
  if (typed.has("--query-metrics")) return Mode::kQuery;
  for (const char* list : {"--list-sets", "--list-sections", "--list-rules", "--list-metrics", "--list-chips"}) {
    if (typed.has(list)) return Mode::kList;
  }
  return typed.has("--import") ? Mode::kImport : Mode::kLaunchAndAttach;
}

/// Returns the config file's options, followed by the command line's, which therefore win.
Arguments gather_arguments(Options& options, Mode mode) {
  Arguments typed(options.command.arguments);
  const auto path = typed.last("--config-file-path");
  if (!typed.is("--config-file", "no")) {
    options.config_file = path ? path->value : find_config_file();
  } else if (path) {
    options.warnings.emplace_back("--config-file-path has no effect with --config-file off.");
  }
  std::vector<Argument> given;
  if (options.config_file) given = read_config(read_lines(*options.config_file, "config file"), mode);
  if (options.config_file && !path && options.config_file->find('/') == std::string::npos) {
    confine_to_folder(given);
    options.config_hides_itself = Arguments(given).has("--quiet") || Arguments(given).has("--log-file");
  }
  if (given.empty()) options.config_file.reset();
  given.insert(given.end(), options.command.arguments.begin(), options.command.arguments.end());
  Arguments arguments(std::move(given));
  for (const char* used : {"--config-file", "--config-file-path"}) arguments.has(used);  // They need no warning.
  return arguments;
}

/// Warns of each option that the command has not bound. Arguments::warnings explains the reasons.
void warn_of_unbound(const Arguments& arguments, Options& options, const std::string& reason,
                     const std::string& page_reason = "") {
  const auto warnings = arguments.warnings(reason, page_reason.empty() ? reason : page_reason);
  options.warnings.insert(options.warnings.begin(), warnings.begin(), warnings.end());
}

/// Binds what the --list options and --query-metrics have in common.
void bind_listing(Arguments& arguments, Options& options) {
  arguments.bind("--csv", options.style.csv);
  if (const auto& program = options.command.program; !program.empty())
    options.warnings.push_back("'" + program.front() + "' is not run, as a list was asked for.");
  warn_of_unbound(arguments, options, "on a list");
}

Command list_command(Arguments& arguments, Options options) {
  ListCommand list{std::move(options)};
  arguments.bind("--list-sets", list.sets);
  arguments.bind("--list-sections", list.sections);
  arguments.bind("--list-rules", list.rules);
  arguments.bind("--list-metrics", list.metrics);
  arguments.bind("--list-chips", list.chips);
  if (list.sets || list.sections || list.metrics) bind_collection(arguments, list, /*to_collect=*/true);
  bind_listing(arguments, list);
  return list;
}

Command query_command(Arguments& arguments, Options options) {
  using enum QueryCommand::Depth;
  QueryCommand query{std::move(options)};
  arguments.bind("--query-metrics-mode", query.depth, {{"base", kBase}, {"suffix", kSuffix}, {"all", kAll}});
  if (const auto kind = arguments.last("--query-metrics-collection")) query.kind = kind->value;
  bind_metrics(arguments, query.collection);
  query.collection.chips = arguments.last("--chips");
  bind_listing(arguments, query);
  return query;
}

Command doctor_command(Arguments& arguments, Options options, Mode mode) {
  if (!options.command.program.empty() || mode == Mode::kImport)
    throw std::invalid_argument("--doctor takes no program or report.");
  bind_communicator(arguments, options, detect_placement() || arguments.has("--communicator-tcp-num-peers"));
  warn_of_unbound(arguments, options, "with --doctor");
  return DoctorCommand{std::move(options)};
}

void bind_import(Arguments& arguments, Options& options) {
  bind_filters(arguments, options.settings);
  bind_collection(arguments, options, /*to_collect=*/false);
  const std::string page_reason = bind_output(arguments, options);
  for (const Argument& report : arguments.all("--import")) options.imports.push_back(report.value);
  if (const auto& program = options.command.program; !program.empty())
    throw std::invalid_argument("--import runs no program, but '" + program.front() +
                                "' was given. To join reports, repeat --import.");
  warn_of_unbound(arguments, options, "with --import", page_reason);
}

void bind_trace(Arguments& arguments, Options& options) {
  options.settings.trace = true;
  options.collection.is_default = false;
  arguments.bind("--ranks", options.settings.ranks, parse_as<NumberList>);
  bind_window(arguments, options);
  const std::string page_reason = bind_output(arguments, options);
  bind_run(arguments, options);
  options.settings.lockstep = false;
  bind_trace_samples(arguments, options);
  const bool samples = !options.settings.section_metrics.empty() || !options.collection.metrics.empty();
  if (samples && (!options.settings.nvtx.empty() || !options.settings.range_filter.empty())) {
    throw std::invalid_argument(
        "Sampled counters are shared out among all the kernels that run, so their trace takes no NVTX filter or "
        "--range-filter. Use --delay and --duration, or --profile-from-start off.");
  }
  warn_of_unbound(arguments, options, "with --trace, which records all that is in its window and holds no launch",
                  page_reason);
}

void refuse_beside_top(Arguments& arguments) {
  const auto refuse = [&](std::initializer_list<const char*> names, const char* why) {
    for (const char* name : names) {
      if (const auto use = arguments.last(name)) use->refuse(fmt::format("--top cannot go with {}: {}.", name, why));
    }
  };
  refuse({"--trace"}, "it records a trace of its own, and then counters. Give one of the two");
  refuse({"--kernel-name", "--kernel-id", "--collective", "--collective-min-bytes", "--launch-count", "--launch-skip",
          "--launch-skip-before-match", "--filter-mode", "--nvtx-include", "--nvtx-exclude", "--range-filter",
          "--native-include", "--native-exclude", "--python-include", "--python-exclude"},
         "it has to see all of a step's launches, and chooses among them itself. To begin later, give --delay");
  refuse({"--ranks", "--devices", "--lockstep-nvtx-include", "--lockstep-nvtx-exclude"},
         "its verdict and its gates need all ranks and their launches");
  refuse({"--metric-distribution-groups"}, "ranks may do different work, so each collects all the metrics");
  for (const char* mode : {"application", "range", "app-range"}) {
    if (arguments.is("--replay-mode", mode))
      refuse({"--replay-mode"}, "it measures single kernels in one run, which only auto, spread and kernel do");
  }
  if (arguments.is("--graph-profiling", "graph"))
    refuse({"--graph-profiling"}, "it chooses among a graph's kernels, and so measures its nodes");
}

void bind_top(Arguments& arguments, Options& options) {
  Settings& settings = options.settings;
  arguments.bind("--top", settings.top, 1, limits::kTopWorks);
  refuse_beside_top(arguments);
  bind_collection(arguments, options, /*to_collect=*/true);
  const std::string page_reason = bind_output(arguments, options);
  bind_run_filters(arguments, options);
  settings.top_time_limit_s = std::exchange(settings.duration_s, std::nullopt);
  bind_run(arguments, options);
  settings.lockstep = options.communicator != CommunicatorKind::kNone || settings.is_capture();
  settings.once_per_work = true;
  bind_replay(arguments, options);
  bind_sampling(arguments, options);
  warn_of_unbound(arguments, options, "with --top", page_reason);
}

void bind_profile(Arguments& arguments, Options& options) {
  if (arguments.has("--top")) return bind_top(arguments, options);
  if (arguments.has("--trace")) return bind_trace(arguments, options);
  Settings& settings = options.settings;
  bind_filters(arguments, settings);
  bind_collection(arguments, options, /*to_collect=*/true);
  const std::string page_reason = bind_output(arguments, options);
  bind_run_filters(arguments, options);
  bind_run(arguments, options);
  bind_replay(arguments, options);
  bind_sampling(arguments, options);
  settings.once_per_work =
      settings.lockstep && !arguments.has("--launch-count") && !KernelId(settings.kernel_id).tests_invocation();
  warn_of_unbound(arguments, options, settings.is_capture() ? "in a capture" : "when a program is profiled",
                  page_reason);
}

std::string job_name(const Argument& use) {
  attribute_errors(use.origin, [&] { check_standby_name(use.value); });
  return use.value;
}

Options capture_options(Arguments& arguments, Options options, CaptureOrigin origin) {
  options.settings.capture = origin;
  refuse_unsafe_in_capture(arguments);
  bind_profile(arguments, options);
  settle_capture(options);
  return options;
}

Command capture_command(Arguments& arguments, Options options) {
  options.job_name = job_name(arguments.last("--capture").value());
  if (const auto& program = options.command.program; !program.empty()) {
    throw std::invalid_argument("--capture runs no program, but '" + program.front() +
                                "' was given. Start the job with --standby, and name it here.");
  }
  const bool dry_run = arguments.has("--dry-run");
  options = capture_options(arguments, std::move(options), CaptureOrigin::kCommand);
  return dry_run ? Command(DryRunCommand{std::move(options)}) : CaptureCommand{std::move(options)};
}

Command standby_command(Arguments& arguments, const Options& options) {
  StandbyCommand job{options};
  job.settings.standby = job.job_name = job_name(arguments.last("--standby").value());
  const bool dry_run = arguments.has("--dry-run");
  bind_run(arguments, job);
  job.settings.lockstep = false;  // Nothing is gated, and NCCL is left as it is, until there is a capture.
  job.settings.captures_on_request = arguments.has_unbound();
  if (job.settings.captures_on_request) {
    Options& capture = job.program_capture.emplace(capture_options(arguments, options, CaptureOrigin::kProgram));
    capture.job_name = job.job_name;
    if (process_variable(kCaptureWriterVariable)) return CaptureCommand{std::move(capture)};
  } else {
    warn_of_unbound(arguments, job, "with --standby");
  }
  return dry_run ? Command(DryRunCommand{std::move(job)}) : std::move(job);
}

Command status_command(Arguments& arguments, Options options) {
  const std::vector<std::string>& words = options.command.program;
  if (words.size() > 1)
    throw std::invalid_argument("--status takes only a job's name, but '" + words[1] + "' follows it.");
  if (!words.empty()) check_standby_name(options.job_name = words.front());
  const bool dry_run = arguments.has("--dry-run");
  arguments.bind("--json", options.json);
  warn_of_unbound(arguments, options, "with --status");
  if (!dry_run) return StatusCommand{std::move(options)};
  return HelpCommand{"==PROF== Status of: " + (words.empty() ? "all your jobs on standby" : words.front()) + "\n"};
}

/// Returns the one of --standby, --capture and --status that was given, or an empty text.
std::string standby_option(Arguments& arguments) {
  std::vector<std::string> given;
  for (const char* name : {"--standby", "--capture", "--status"}) {
    if (arguments.has(name)) given.emplace_back(name);
  }
  for (const char* name : {"--import", "--doctor"}) {
    if (!given.empty() && arguments.has(name)) given.emplace_back(name);
  }
  if (given.size() > 1) throw std::invalid_argument("Give " + given[0] + " or " + given[1] + ", not both.");
  return given.empty() ? "" : given.front();
}

}  // namespace

Command parse_command(const std::vector<std::string>& words) {
  Options options{.words = words, .command = read_command_line(words)};
  Arguments typed(options.command.arguments);
  if (typed.has("--help")) return HelpCommand{help_text()};
  if (typed.has("--version")) return HelpCommand{"prof " PROF_VERSION "\n"};
  const Mode mode = mode_of(typed);

  Arguments arguments = gather_arguments(options, mode);
  arguments.bind("--log-file", options.log_file);
  arguments.bind("--quiet", options.quiet);
  arguments.bind("--verbose", options.verbose);
  if (options.quiet && options.verbose) throw std::invalid_argument("Give --quiet or --verbose, not both.");
  if (const std::string level = process_variable(kLogVariable).value_or(""); !level.empty() && level != "debug")
    options.warnings.push_back(fmt::format("{}={} has no effect: its only value is debug.", kLogVariable, level));

  if (mode == Mode::kList || mode == Mode::kQuery)
    return (arguments.has("--query-metrics") ? query_command : list_command)(arguments, std::move(options));
  const std::string on_standby = standby_option(arguments);
  if (on_standby == "--standby") return standby_command(arguments, options);
  if (on_standby == "--capture") return capture_command(arguments, std::move(options));
  if (on_standby == "--status") return status_command(arguments, std::move(options));
  if (arguments.has("--doctor")) return doctor_command(arguments, std::move(options), mode);
  const bool dry_run = arguments.has("--dry-run");
  (mode == Mode::kImport ? bind_import : bind_profile)(arguments, options);
  if (dry_run) return DryRunCommand{std::move(options)};
  if (mode == Mode::kImport) return ImportCommand{std::move(options)};
  return ProfileCommand{std::move(options)};
}

}  // namespace prof
