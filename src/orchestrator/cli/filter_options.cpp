#include "orchestrator/cli/filter_options.h"

#include "base/text.h"
#include "filter/selection.h"
#include "filter/window.h"
#include "model/traffic.h"
#include "orchestrator/cli/collection_options.h"

namespace prof {
namespace {

struct KernelNameSyntax {
  explicit KernelNameSyntax(std::string_view text) { Pattern::from_option(text); }
};

template <class Syntax>
Expressions read_expressions(Arguments& arguments, const std::string& stem) {
  return {arguments.texts<Syntax>(stem + "-include"), arguments.texts<Syntax>(stem + "-exclude")};
}

void require(bool given, Arguments& arguments, const std::string& stem, const std::string& needed) {
  const std::string complaint = stem + "-include and " + stem + "-exclude need " + needed + ".";
  for (const char* ending : {"-include", "-exclude"}) {
    const auto filter = arguments.last(stem + ending);
    if (filter && !given) filter->refuse(complaint);
  }
}

void read_call_stack_types(Arguments& arguments, Settings& settings) {
  settings.native_stack = arguments.has("--call-stack");
  for (const Argument& type : arguments.all("--call-stack-type")) {
    (type.value == "native" ? settings.native_stack : settings.python_stack) = true;
  }
}

}  // namespace

void read_filters(Arguments& arguments, Options& options) {
  Settings& settings = options.settings;
  settings.kernel_name = arguments.text<KernelNameSyntax>("--kernel-name");
  settings.kernel_id = arguments.text<KernelId>("--kernel-id");
  settings.name_base = arguments.choice<NameBase>("--kernel-name-base").value_or(NameBase::kFunction);
  settings.ranks = arguments.text<NumberList>("--ranks");
  settings.devices = arguments.text<NumberList>("--devices");
  settings.nvtx = read_expressions<NvtxExpression>(arguments, "--nvtx");
  arguments.has("--nvtx");  // A report has its ranges either way.
  settings.native = read_expressions<CallStackExpression>(arguments, "--native");
  settings.python = read_expressions<CallStackExpression>(arguments, "--python");
  if (!settings.native.empty() || !settings.python.empty()) read_call_stack_types(arguments, settings);
  for (const Argument& list : arguments.all("--collective")) {
    for (Argument& item : items_of(list)) {
      item.value = operation_name(item.value);
      settings.collectives.push_back(known_name(item, "collective", operation_names()));
    }
  }
  settings.collective_min_bytes = arguments.number<uint64_t>("--collective-min-bytes", 0, UINT64_MAX).value_or(0);
  settings.skip_before_match = arguments.number<uint64_t>("--launch-skip-before-match", 0, UINT64_MAX).value_or(0);
  settings.launch_skip = arguments.number<uint64_t>("--launch-skip", 0, UINT64_MAX).value_or(0);
  const auto count = arguments.last("--launch-count");
  if (count && lower_case(count->value) != "all")
    settings.launch_count = arguments.number<uint64_t>("--launch-count", 1, UINT64_MAX);
  settings.filter_mode = arguments.choice<FilterMode>("--filter-mode").value_or(FilterMode::kGlobal);
}

void read_run_filters(Arguments& arguments, Options& options) {
  Settings& settings = options.settings;
  read_call_stack_types(arguments, settings);
  require(arguments.has("--nvtx"), arguments, "--nvtx", "--nvtx");
  require(settings.native_stack, arguments, "--native", "--call-stack-type native");
  require(settings.python_stack, arguments, "--python", "--call-stack-type python");
  settings.lockstep_nvtx = read_expressions<NvtxExpression>(arguments, "--lockstep-nvtx");
  settings.process_wide_stack = arguments.is("--nvtx-push-pop-scope", "process");
  settings.profile_from_start = !arguments.is("--profile-from-start", "no");
  settings.ignore_start_stop = arguments.has("--disable-profiler-start-stop");
  settings.range_filter = arguments.text<RangeFilter>("--range-filter");
  settings.kill = arguments.is("--kill", "yes");

  const RangeFilter ranges(settings.range_filter);
  if (const auto filter = arguments.last("--range-filter"); filter && ranges.nvtx && settings.nvtx.include.empty()) {
    filter->refuse("The last field of --range-filter counts the ranges of --nvtx-include, and that is not given.");
  }
  if (settings.ignore_start_stop && (!settings.profile_from_start || ranges.start_stop)) {
    options.warnings.push_back(std::string(ranges.start_stop ? "--range-filter" : "--profile-from-start off") +
                               " waits for a cudaProfilerStart, which --disable-profiler-start-stop ignores.");
  }
  if (settings.kill && !settings.launch_count) {
    options.warnings.emplace_back("--kill has no effect without -c.");
  } else if (settings.kill && settings.filter_mode == FilterMode::kPerLaunchConfig) {
    options.warnings.emplace_back(
        "--kill has no effect with --filter-mode per-launch-config: another may always come.");
  }
}

}  // namespace prof
