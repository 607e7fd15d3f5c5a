#include "options/table.h"

#include <algorithm>
#include <stdexcept>

#include "base/nearest.h"
#include "base/text.h"

namespace prof {
namespace {

constexpr OptionSpec no_effect(std::string_view name, std::string_view value, std::string_view why,
                               std::string_view alias = "") {
  return {name, alias, value, why, Support::kNone, why};
}

constexpr std::string_view kNoAttaching = "prof always launches the program itself, and nothing attaches to it";
constexpr std::string_view kNoMps =
    "prof profiles the program that it launches, and neither starts MPS nor waits for its clients";
constexpr std::string_view kOwnAgent = "prof injects its own 64-bit agent";
constexpr std::string_view kNoRenaming = "prof never simplifies or renames kernels";

// clang-format off
std::vector<OptionGroup> make_groups() {
 using enum Support;
 return {
  {"Profile several ranks", {
    {"--communicator", "", "none|shmem|tcp", "shmem: one prof above all ranks of a node; tcp: several profs"},
    {"--lockstep-kernel-launch", "", "", "Launch selected kernels together on all ranks"},
    {"--lockstep-nvtx-include", "", "EXPRESSION...", "Gate only launches in these NVTX ranges"},
    {"--lockstep-nvtx-exclude", "", "EXPRESSION...", "Gate no launches in these NVTX ranges"},
    {"--ranks", "", "LIST", "Collect on these ranks only, as in 0,4-7; the others keep step", kOwn},
    {"--lockstep-timeout", "", "SECONDS", "Longest wait at a gate (60)", kOwn},
    {"--communicator-timeout", "", "SECONDS", "Longest wait for a peer to join or speak (120)", kOwn},
    {"--communicator-tcp-hostname", "", "HOST", "The head's host (from the launcher)"},
    {"--communicator-tcp-port", "", "N", "The head's port (from the launcher's job id)"},
    {"--communicator-tcp-num-peers", "--communicator-num-peers", "N", "The number of profs (from the launcher)"},
    {"--communicator-shmem-num-peers", "", "N", "The number of ranks (from the launcher)"},
  }, {"srun prof --communicator tcp --lockstep-kernel-launch -k regex:nccl -c 1 -o report ./app",
      "prof --communicator shmem --ranks 0,4-7 -c 1 -o report torchrun --nproc_per_node=8 app.py"}},

  {"Look at a running job", {
    {"--standby", "", "NAME", "Run the job under this name, and measure nothing until a capture is asked for", kOwn},
    {"--capture", "", "NAME", "Profile that job now, with the other options, and leave it running", kOwn},
    {"--status", "", "", "List your jobs on standby or, given a name, say where each rank is", kOwn},
  }, {"srun prof --communicator tcp --standby train ./app",
      "prof --capture train --top 10 -o now --html now.html",
      "prof --status train"}},

  {"Choose kernels", {
    {"--kernel-name", "-k", "NAME", "By name, or with regex:E by any part of it"},
    {"--kernel-name-base", "", "function|demangled|mangled", "The form of the name for -k and --kernel-id"},
    {"--kernel-id", "", "ID", "By CONTEXT:STREAM:[regex:]NAME:INVOCATION; an empty field matches anything"},
    {"--collective", "", "LIST...", "NCCL kernels by operation, as allreduce,allgather", kOwn},
    {"--collective-min-bytes", "", "N", "NCCL kernels whose buffer is at least this large", kOwn},
    {"--devices", "", "LIST", "Collect on these devices only"},
    {"--launch-skip-before-match", "", "N", "Skip this many launches of any kernel on each rank"},
    {"--launch-skip", "-s", "N", "Skip this many selected launches on each rank"},
    {"--launch-count", "-c", "N", "Stop after this many results on each rank; all sets no limit, also in lockstep"},
    {"--filter-mode", "", "global|per-gpu|per-launch-config", "What -s and -c count separately within a rank"},
  }, {"prof -k regex:gemm -s 10 -c 2 ./app",
      "prof --kernel-id '::regex:^(?!fill):2' ./app"}},

  {"Choose by range or call stack", {
    {"--nvtx", "", "", "Allow the next two options, and add the NVTX columns to CSV"},
    {"--nvtx-include", "", "EXPRESSION...", "Only launches in these ranges; a push/pop range is written NAME/"},
    {"--nvtx-exclude", "", "EXPRESSION...", "No launches in these ranges"},
    {"--nvtx-push-pop-scope", "", "thread|process", "Whose pushed ranges a launch is inside"},
    {"--profile-from-start", "", kYesOrNo, "With no, wait for cudaProfilerStart (yes)"},
    {"--disable-profiler-start-stop", "", "", "Ignore cudaProfilerStart and cudaProfilerStop"},
    {"--range-filter", "", "FILTER", "Pick instances, as [yes|no]:[START/STOP]:[NVTX]"},
    {"--delay", "", "SECONDS", "Begin this long after the job's start, on all ranks", kOwn},
    {"--duration", "", "SECONDS", "End this long after that, and let the program run on", kOwn},
    {"--call-stack", "", "", "The same as --call-stack-type native"},
    {"--call-stack-type", "", "native|python...", "Record these call stacks, and allow their filters"},
    {"--native-include", "", "EXPRESSION...", "Only launches made below [MODULE@][FILE@]FUNCTION"},
    {"--native-exclude", "", "EXPRESSION...", "No launches made below it"},
    {"--python-include", "", "EXPRESSION...", "The same for Python frames"},
    {"--python-exclude", "", "EXPRESSION...", "No launches made below these Python frames"},
  }, {"prof --nvtx --nvtx-include step/ --range-filter ::3 ./app",
      "prof --call-stack-type python --python-include model.py@forward python train.py"}},

  {"Choose what to collect", {
    {"--top", "", "N", "Trace a few steady steps, then measure the N pieces of work that take most time", kOwn},
    {"--trace", "", "", "Record a timeline of all kernels, copies and NVTX ranges; --set pmsampling adds counters", kOwn},
    {"--set", "", "NAME...", "A set of sections (basic)", kPartial},
    {"--section", "", "ID...", "One section, or several with regex:E", kPartial},
    {"--metrics", "", "LIST...", "Metrics by name, or after regex:, group:, breakdown: or pmsampling:", kPartial},
    {"--section-folder", "", "FILE...", "Add the sections in this folder's .json files", kPartial},
    {"--section-folder-recursive", "", "FILE...", "The same with its subfolders", kPartial},
    {"--disable-extra-suffixes", "", "", "Do not add the .avg, .max, .min and .sum beside a named metric"},
    {"--metric-distribution-groups", "", "N", "Share the metrics out over each N ranks that run the same work"},
    {"--clock-control", "", "none|base|boost|force-boost|reset", "prof never changes clocks",
     kPartial, "prof never changes GPU clocks; SM Frequency shows the clock that applied", "none"},
  }, {"prof --section SpeedOfLight --metrics dram__bytes_read.sum,group:memory__dram_table ./app",
      "prof --trace --communicator shmem --html trace.html torchrun --nproc_per_node=8 app.py"}},

  {"Look inside a kernel", {
    {"--import-source", "", kYesOrNo, "Embed the source files in the report (no)"},
    {"--source-folders", "", "LIST...", "Where to look for those that are not where they were built"},
    {"--import-sass", "", kYesOrNo, "Keep the SASS in the report (yes)"},
    {"--warp-sampling-interval", "--sampling-interval", "N", "Sample warps every 2^(5+N) cycles (auto)"},
    {"--warp-sampling-buffer-size", "--sampling-buffer-size", "BYTES", "The GPU's buffer for those samples (256 MiB)"},
    {"--pm-sampling-interval", "", "NS", "The time between the samples of a timeline (auto)"},
    {"--pm-sampling-buffer-size", "", "BYTES", "The GPU's buffer for those samples (256 MiB)"},
    {"--pm-sampling-max-passes", "", "N", "Leave out the timelines that would need more passes"},
  }, {"prof --section SourceCounters --import-source yes --page source -k regex:gemm -c 1 ./app",
      "prof --section PmSampling --pm-sampling-interval 1000 -k regex:gemm -c 1 ./app"}},

  {"Choose how to replay", {
    {"--replay-mode", "", "auto|spread|kernel|application|range|app-range", "How to get several passes (auto)"},
    {"--cache-control", "", "none|all", "Flush the caches before each pass (all in kernel replay, else none)"},
    {"--graph-profiling", "", "node|graph", "Measure a CUDA graph's kernels one by one, or the whole (node)"},
    {"--app-replay-match", "", "grid|name|all", "What has to be equal for launches of two runs to pair (grid)"},
    {"--app-replay-mode", "", "balanced|strict|relaxed", "How far the runs may differ (balanced)"},
    {"--app-replay-buffer", "", "file|memory", "Where the counters wait for the next run (file)"},
  }, {"prof --replay-mode application --communicator shmem -k regex:nccl -c 1 mpirun -n 4 ./app",
      "prof --replay-mode range --nvtx --nvtx-include step/ -c 1 ./app"}},

  {"Run the program", {
    {"--target-processes", "", "all|application-only", "Profile the program's child processes too, or not"},
    {"--target-processes-filter", "", "LIST", "Processes by NAME, regex:E, exclude:NAME or exclude-tree:NAME"},
    {"--kill", "", kYesOrNo, "End the program when -c or --duration is reached (no)"},
    {"--check-exit-code", "", kYesOrNo, "Report the program's failure as an error (yes)"},
    {"--null-stdin", "", "", "Give the program /dev/null as its input"},
    {"--forward-signals", "", "", "Pass signals on to the program, as prof always does"},
    {"--preload-library", "", "FILE...", "Load a library into the program first"},
    {"--mode", "", "launch-and-attach|launch|attach", "Only the first exists here; the others are refused", kPartial},
    {"--mps", "", "none|control|client|primary-client", "prof never starts MPS; the two client modes are refused",
     kPartial, kNoMps, "none"},
  }, {"prof --target-processes-filter exclude-tree:make -c 1 --kill yes ./run.sh"}},

  {"Reports and other files", {
    {"--export", "-o", "FILE", "Write FILE.prof-rep; macros: %h %p %q{VARIABLE} %i %%"},
    {"--force-overwrite", "-f", "", "Replace an existing report or export"},
    {"--import", "-i", "FILE...", "Read a report, through the filters, instead of running; several are joined"},
    {"--html", "", "FILE", "Write the report as one web page", kOwn},
    {"--export-trace", "", "FILE", "Write the timeline for Perfetto", kOwn},
    {"--export-hdf5", "", "FILE", "Write the report's tables as HDF5", kOwn},
    {"--log-file", "", "FILE", "Send prof's own output to a file, stdout or stderr"},
    {"--config-file", "", kYesOrNo, "Read config.prof-cfg or config.ncu-cfg, if there is one (yes)"},
    {"--config-file-path", "", "FILE", "Read this config file instead"},
  }, {"prof --import report.prof-rep -k regex:nccl -o nccl-only"}},

  {"Print", {
    {"--page", "", "details|raw|session|source|ranks|steps|top|kernels|advice", "What to print"},
    {"--baseline", "", "FILE", "Print what has changed since this other report", kOwn},
    {"--print-source", "", "cuda,sass|sass|cuda|ptx", "Lines, instructions or both on the source page (both)",
     kPartial, "PTX is not kept, so lines and SASS are printed", "cuda,sass|sass|cuda"},
    {"--resolve-source-file", "", "LIST...", "Show these files in place of those with the same name"},
    {"--print-metric-instances", "", "none|values|details", "Print every sample of a timeline (none)"},
    {"--csv", "", "", "Print CSV"},
    {"--json", "", "", "Print one JSON object a result, or one for --page steps or --status", kOwn},
    {"--print-summary", "", "none|per-gpu|per-kernel|per-nvtx", "Print the least, greatest and average value of groups"},
    {"--print-details", "", "header|body|all", "A section's main rows, its further tables, or both (header)"},
    {"--rule", "", "ID...", "Give the advice of these rules only", kPartial},
    {"--apply-rules", "", kYesOrNo, "Give advice (yes)"},
    {"--print-rule-details", "", "", "Add the advice to CSV; pages always give its evidence"},
    {"--details-all", "", "", "The same as --print-details all"},
    {"--print-metric-name", "", "label|name|label-name", "How the details page names a metric"},
    {"--print-units", "", "auto|base", "Scale units in steps of 1000, or not (auto; base with --csv)"},
    {"--print-fp", "", "", "Print whole numbers with decimals too"},
    {"--print-kernel-base", "", "demangled|function|mangled", "The form of a kernel's name"},
    {"--print-nvtx-rename", "", "none|kernel", "Name a kernel after its innermost push/pop range"},
    {"--quiet", "", "", "Print no progress or warnings; errors go to stderr"},
    {"--verbose", "", "", "Print the options, metrics and passes in full"},
  }, {"prof --import report.prof-rep --page raw --csv --print-summary per-kernel"}},

  {"Look things up", {
    {"--dry-run", "", "", "Check the options and say what would run; with --chips, in which passes", kOwn},
    {"--doctor", "", "", "Check the driver, CUPTI, the counters and the rendezvous", kOwn},
    {"--list-sets", "", "", "List the sets"},
    {"--list-sections", "", "", "List the sections"},
    {"--list-rules", "", "", "List the rules that --rule accepts"},
    {"--list-metrics", "", "", "List the metrics that the options would collect"},
    {"--list-chips", "", "", "List the chips that --chips accepts"},
    {"--query-metrics", "", "", "List the metrics of this machine's GPUs, or of --chips"},
    {"--query-metrics-mode", "", "base|suffix|all", "Base names, the suffixes of --metrics, or every full name"},
    {"--query-metrics-collection", "", "profiling|launch|device|groups|numa|nvlink|occupancy|pmsampling|source|stats|warpsampling",
     "Which kind of metric to list",
     kPartial, "prof collects no metrics of that kind", "profiling|launch|device|groups|pmsampling|source|warpsampling"},
    {"--chips", "", "LIST", "Take the metrics of these chips, with no GPU needed"},
    {"--help", "-h", "", "Print this help"},
    {"--version", "-v", "", "Print the version"},
  }, {"prof --query-metrics --chips gh100",
      "prof --dry-run --chips gh100 --set basic"}},

  {"Accepted from ncu command lines, with a warning", {
    no_effect("--range-replay-options", "LIST", "a range takes its passes from its recurrences, so nothing is saved"),
    no_effect("--pipeline-boost-state", "stable|dynamic", "prof never changes a GPU's settings"),
    no_effect("--print-metric-attribution", "", "the source page itself names the load that a stall waits for"),
    no_effect("--disable-pm-warp-sampling", "", "timelines never include warp states"),
    no_effect("--warp-samples-per-interval", "N", "timelines never include warp states"),
    no_effect("--warp-sampling-max-passes", "N", "warps are sampled in one pass", "--sampling-max-passes"),
    no_effect("--section-folder-restore", "", "the built-in sections are part of prof, and cannot be lost"),
    {"--rename-kernels", "", kYesOrNo, kNoRenaming, kPartial, kNoRenaming, "no"},
    {"--rename-kernels-export", "", kYesOrNo, kNoRenaming, kPartial, kNoRenaming, "no"},
    no_effect("--rename-kernels-path", "FILE", kNoRenaming),
    no_effect("--open-in-ui", "", "prof has no graphical interface"),
    no_effect("--hostname", "HOST", kNoAttaching),
    no_effect("--port", "N", kNoAttaching, "-p"),
    no_effect("--max-connections", "N", kNoAttaching),
    no_effect("--process-id", "PID", kNoAttaching),
    no_effect("--mps-num-clients", "N", kNoMps),
    no_effect("--mps-timeout", "SECONDS", kNoMps),
    no_effect("--injection-path-32", "FILE", kOwnAgent),
    no_effect("--injection-path-64", "FILE", kOwnAgent),
    no_effect("--support-32bit", "", kOwnAgent),
  }},
 };
}
// clang-format on

}  // namespace

std::vector<std::string> OptionSpec::choices() const {
  if (value.empty() || value.front() < 'a') return {};
  return split_list(value.substr(0, value.find("...")), '|');
}

bool OptionSpec::honours(const std::string& given) const {
  return limit.empty() || (!honoured.empty() && std::ranges::count(split_list(honoured, '|'), given) > 0);
}

const std::vector<OptionGroup>& option_groups() {
  static const std::vector<OptionGroup> groups = make_groups();
  return groups;
}

std::vector<const OptionSpec*> all_options() {
  std::vector<const OptionSpec*> options;
  for (const OptionGroup& group : option_groups()) {
    for (const OptionSpec& option : group.options) options.push_back(&option);
  }
  return options;
}

const OptionSpec* option_named(std::string_view name) {
  for (const OptionSpec* option : all_options()) {
    if (option->name == name || (option->alias == name && !name.empty())) return option;
  }
  return nullptr;
}

const OptionSpec& find_option(std::string_view name, bool any_case) {
  const std::string wanted = any_case ? lower_case(name) : std::string(name);
  if (const OptionSpec* option = option_named(wanted)) return *option;
  std::vector<std::string> all;
  std::vector<std::string> ncu_fits;
  std::vector<std::string> own_fits;
  const bool is_prefix = wanted.size() > 2 && wanted.starts_with("--");
  for (const OptionSpec* option : all_options()) {
    all.emplace_back(option->name);
    if (is_prefix && (option->name.starts_with(wanted) || option->alias.starts_with(wanted)))
      (option->support == Support::kOwn ? own_fits : ncu_fits).emplace_back(option->name);
  }
  // ncu's names come first, so that no option of our own makes a prefix in a user's script ambiguous.
  const auto& fits = ncu_fits.empty() ? own_fits : ncu_fits;
  if (fits.size() == 1) return *option_named(fits.front());
  const std::string shown = abridged(name, 80);
  if (fits.empty())
    throw std::invalid_argument("Unknown option " + shown + "." + suggest(name, all) + " See prof --help.");
  throw std::invalid_argument("The option " + shown + " is ambiguous: it begins " + join(fits, ", ") + ".");
}

}  // namespace prof
