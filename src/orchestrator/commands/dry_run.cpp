#include <fmt/format.h>

#include <array>

#include "base/shell.h"
#include "base/text.h"
#include "chips/counter_config.h"
#include "chips/cupti.h"
#include "chips/timeline_config.h"
#include "model/launch_metrics.h"
#include "orchestrator/commands/commands.h"
#include "orchestrator/output/printing.h"
#include "orchestrator/plan/catalog.h"

namespace prof {
namespace {

std::string describe_communicator(const Options& options) {
  if (options.communicator == CommunicatorKind::kNone) return "none";
  if (options.communicator == CommunicatorKind::kShmem) {
    return "shmem, " + (options.shmem_peers ? counted(static_cast<uint64_t>(*options.shmem_peers), "rank", "ranks")
                                            : "as many ranks as the launcher starts");
  }
  const auto placement = detect_placement();
  const RendezvousPlan plan = plan_rendezvous(placement, options.tcp);
  return fmt::format("tcp, {}, head at {}:{}{}", counted(static_cast<uint64_t>(plan.peers), "peer", "peers"), plan.host,
                     plan.ports.front(),
                     placement ? fmt::format(", rank {} under {}", placement->rank, placement->launcher) : "");
}

/// Describes the options that pick a stretch of the run. Each part starts with a comma.
std::string describe_window(const Settings& settings) {
  std::string text;
  if (!settings.nvtx.include.empty()) text += ", inside " + shell_line(settings.nvtx.include);
  if (!settings.nvtx.exclude.empty()) text += ", outside " + shell_line(settings.nvtx.exclude);
  if (!settings.range_filter.empty()) text += ", in the instances " + shell_line({settings.range_filter});
  if (!settings.profile_from_start) text += ", from cudaProfilerStart on";
  if (settings.delay_s > 0) text += fmt::format(", from {:g} s after the start", settings.delay_s);
  if (settings.duration_s) text += fmt::format(", for {:g} s", *settings.duration_s);
  return text;
}

std::string describe_selection(const Settings& settings) {
  std::string text = settings.kernel_name.empty() ? "every kernel" : shell_line({settings.kernel_name});
  const auto add = [&](const char* label, const std::vector<std::string>& words) {
    if (!words.empty() && !words.front().empty()) text += fmt::format(", {} {}", label, shell_line(words));
  };
  add("with the id", {settings.kernel_id});
  add("for", settings.collectives);
  if (settings.collective_min_bytes > 0)
    text += fmt::format(", for NCCL calls of {} bytes or more", settings.collective_min_bytes);
  add("on ranks", {settings.ranks});
  add("on devices", {settings.devices});
  text += describe_window(settings);
  for (const Expressions* stack : {&settings.native, &settings.python}) {
    add("called from", stack->include);
    add("not called from", stack->exclude);
  }
  if (settings.skip_before_match > 0)
    text += ", after " + counted(settings.skip_before_match, "launch", "launches") + " of any kernel";
  if (settings.launch_skip > 0) text += ", after " + counted(settings.launch_skip, "launch", "launches");
  constexpr std::array kScopes{"rank", "GPU of a rank", "launch configuration of a rank"};
  if (settings.launch_count) {
    text += fmt::format(", {} a {}", counted(*settings.launch_count, "result", "results"),
                        kScopes.at(static_cast<size_t>(settings.filter_mode)));
  }
  if (settings.once_per_work) text += ", with one result for each piece of work if that takes several passes";
  return text;
}

/// Lists what each pass collects. The samplers' passes come before (in `passes`) and `after` the counters' passes.
void describe_each_pass(const CounterConfig& config, std::vector<std::string> passes,
                        const std::vector<std::string>& after, bool in_full, Console& console) try {
  for (auto& held : metrics_by_pass(config)) passes.push_back(list_metrics(std::move(held), in_full));
  passes.insert(passes.end(), after.begin(), after.end());
  for (size_t pass = 0; pass < passes.size(); ++pass)
    console.info(fmt::format("  Pass {}: {}", pass + 1, passes[pass]));
} catch (const std::runtime_error& error) {
  console.warn(std::string("What each pass holds is not known: ") + error.what() + ".");
}

void describe_passes(const std::string& chip, const Options& options, Console& console) {
  const Settings& settings = options.settings;
  const CounterConfig config(chip, settings.section_metrics, settings.named_metrics);
  const std::string name = lower_case(chip);
  const TimelineConfig timeline(chip, settings);
  std::vector<std::string> before;
  std::vector<std::string> after;
  // Filling the sections from a result without values shows which of their metrics the chip lacks.
  Result blank{.status = Status::kComplete, .metrics = config.metrics()};
  if (settings.wants(SamplerKind::kWarpSampling)) before.emplace_back("warp samples by instruction");
  for (const TimelineConfig::Group& group : timeline.groups()) {
    after.push_back("timelines of " + list_metrics({group.names.begin() + 1, group.names.end()}, options.verbose));
    blank.metrics.insert(blank.metrics.end(), group.metrics.begin(), group.metrics.end());
  }
  if (settings.wants(SamplerKind::kInstructionCounts)) after.emplace_back("executed counts by instruction");
  for (const SamplerKind sampler :
       {SamplerKind::kWarpSampling, SamplerKind::kTimeline, SamplerKind::kInstructionCounts}) {
    for (std::string& metric : metrics_of(sampler)) blank.metrics.push_back({std::move(metric)});
  }
  for (const Metric& metric : timeline.left_out()) {
    console.warn("On " + name + ", " + metric.name + " is left out: " + metric.reason + ".");
    blank.metrics.push_back(metric);
  }
  console.info(fmt::format("Chip {}: {} in {}{}", name,
                           counted(config.names().size(), "counter metric", "counter metrics"),
                           counted(before.size() + config.passes() + after.size(), "pass", "passes"),
                           host_api().simulated ? " [simulated]" : ""));
  for (const std::string& link : config.set_aside()) blank.metrics.push_back({link});
  for (const std::string_view metric : kLaunchMetrics) blank.metrics.push_back({std::string(metric)});
  fill_rows(blank, options.collection.sections, options.collection.known.formulas);
  std::vector<std::string> lacking = config.unknown();
  for (const Metric& metric : blank.metrics) {
    if (metric.reason == kNotOnThisGpu) lacking.push_back(metric.name);
  }
  if (!lacking.empty()) console.warn("The chip " + name + " lacks " + join(lacking, ", ") + ".");
  for (int group = 0, groups = settings.metric_groups; groups > 1 && group < groups; ++group) {
    const CounterConfig part(chip, settings.section_metrics, settings.named_metrics, {group, groups});
    console.info(fmt::format("  Group {} of {}: {} in {}", group + 1, groups,
                             counted(part.names().size(), "metric", "metrics"),
                             counted(part.passes(), "pass", "passes")));
    if (part.names().empty()) break;
  }
  if (host_api().simulated || settings.metric_groups > 1) return;
  describe_each_pass(config, std::move(before), after, options.verbose, console);
}

void describe_profiling(const Options& options, Console& console) {
  const Settings& settings = options.settings;
  const auto& program = options.command.program;
  if (settings.is_capture()) {
    console.info("Capture: of the job on standby as " + options.job_name);
  } else {
    console.info("Program: " + (program.empty() ? "(none)" : shell_line(program)));
    console.info("Communicator: " + describe_communicator(options));
  }
  if (settings.is_standby()) {
    return console.info("Standby: as " + settings.standby +
                        (settings.captures_on_request ? ", with a capture for each cudaProfilerStart" : ""));
  }
  const std::string traced = "Trace: all kernels, copies and NVTX ranges" + describe_window(settings);
  if (settings.samples_trace()) {
    return console.info(traced + ", with no gates, and samples of " +
                        list_metrics(settings.all_metrics(), options.verbose));
  }
  if (settings.trace) return console.info(traced + ", with no counters or gates");
  console.info(settings.lockstep ? fmt::format("Lockstep: on, timeout {:g} s", settings.lockstep_timeout_s)
                                 : "Lockstep: off");
  console.info(std::string("Replay: ") + name_of(settings.replay));
  console.info(settings.top == 0
                   ? "Launches: " + describe_selection(settings)
                   : fmt::format("Top: a trace{} until the steps have settled, and then counters for {}",
                                 describe_window(settings), counted(settings.top, "piece of work", "pieces of work")));
  for (const Section& section : options.collection.sections) {
    if (section.rows.empty()) continue;
    const bool listed = options.verbose || section.id == kCommandLineSection;
    console.info(fmt::format("Section: {} ({}){}", section.title, counted(section.rows.size(), "metric", "metrics"),
                             listed ? ": " + list_metrics(metrics_of({section}), options.verbose) : ""));
  }
  if (!options.collection.chips)
    return console.info("Passes: they depend on the GPU; name its chip with --chips to see them");
  Catalog catalog = Catalog::chosen(options.collection.chips);
  for (const Chip* chip : catalog.all()) describe_passes(chip->name(), options, console);
}

}  // namespace

void describe_run(const Options& options, Console& console) {
  if (!options.imports.empty()) {
    console.info("Import: " + shell_line(options.imports));
    console.info("Results: " + describe_selection(options.settings));
  } else {
    describe_profiling(options, console);
  }
  if (options.log_file) console.info("Log: " + *options.log_file);
  if (options.settings.is_standby()) return;
  console.info("Report: " + (options.report ? planned_report_name(options) : "none; results are printed"));
}

}  // namespace prof
