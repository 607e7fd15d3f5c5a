#include "orchestrator/dry_run.h"

#include <fmt/format.h>
#include <unistd.h>

#include "model/text.h"
#include "report/report_path.h"

namespace prof {
namespace {

std::string describe_communicator(const Options& options) {
  if (options.communicator == CommunicatorKind::kNone) return "none";
  if (options.communicator == CommunicatorKind::kShmem) {
    return "shmem, " + (options.shmem_peers ? counted(static_cast<uint64_t>(*options.shmem_peers), "rank", "ranks")
                                            : "as many ranks as the launcher starts");
  }
  const auto placement = detect_placement();
  const MeetingPlan plan = plan_meeting(placement, options.tcp);
  return fmt::format("tcp, {}, head at {}:{}{}", counted(static_cast<uint64_t>(plan.peers), "peer", "peers"), plan.host,
                     plan.ports.front(),
                     placement ? fmt::format(", rank {} under {}", placement->rank, placement->launcher) : "");
}

std::string describe_selection(const Settings& settings) {
  std::string text = settings.kernel_name.empty() ? "every kernel" : settings.kernel_name;
  if (!settings.nvtx_include.empty()) text += ", inside " + shell_line(settings.nvtx_include);
  if (!settings.nvtx_exclude.empty()) text += ", outside " + shell_line(settings.nvtx_exclude);
  if (settings.launch_skip > 0) text += ", after " + counted(settings.launch_skip, "launch", "launches");
  if (settings.launch_count) text += ", " + counted(*settings.launch_count, "result", "results") + " a rank";
  return text;
}

}  // namespace

void describe_run(const Options& options, Console& console) {
  if (options.imports.empty()) {
    const Settings& settings = options.settings;
    console.info("Program: " + (options.program.empty() ? "(none)" : shell_line(options.program)));
    console.info("Communicator: " + describe_communicator(options));
    console.info(settings.lockstep ? fmt::format("Lockstep: on, timeout {:g} s", settings.lockstep_timeout_s)
                                   : "Lockstep: off");
    console.info("Launches: " + describe_selection(settings));
    for (const Section& section : options.sections) {
      console.info(fmt::format("Section: {} ({})", section.title, counted(section.rows.size(), "metric", "metrics")));
    }
  } else {
    console.info("Import: " + shell_line(options.imports));
  }
  if (!options.report) return console.info("Report: none; results are printed");
  // The launcher's variables do not exist yet.
  const auto variable = [](const std::string& name) { return process_variable(name).value_or("%q{" + name + "}"); };
  console.info("Report: " + ReportPath(*options.report, options.force, variable, host_name(), getpid()).name());
}

}  // namespace prof
