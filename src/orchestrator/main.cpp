#include <iostream>

#include "base/shell.h"
#include "lifecycle/exit_status.h"
#include "orchestrator/commands/doctor.h"
#include "orchestrator/commands/dry_run.h"
#include "orchestrator/commands/import.h"
#include "orchestrator/commands/listing.h"
#include "orchestrator/output/printing.h"
#include "orchestrator/plan/metric_plan.h"
#include "orchestrator/run/supervisor.h"

namespace prof {
namespace {

/// All profs of a job have the same options, so where they share a terminal the first speaks for all.
bool speaks_for_job(const Options& options) {
  const auto placement = detect_placement();
  return !placement || placement->rank == 0 || options.communicator != CommunicatorKind::kTcp || options.log_file ||
         options.dry_run;
}

void remark_on_options(const Options& options, Console& console) {
  if (options.config_file && !options.config_hides_itself)
    console.info("Config file: " + shell_line({*options.config_file}));
  for (const std::string& warning : options.warnings) console.warn(warning);
  const std::string extension(ReportPath::ncu_extension(options.report.value_or("")));
  if (extension.empty()) return;
  console.warn("prof does not write " + extension + " files. The report is " + planned_report_name(options) +
               "; read it with prof --import.");
}

int run(const std::vector<std::string>& arguments, Console& console) {
  Options options = parse_options(arguments);
  if (!options.help.empty()) {
    std::cout << options.help;
    return 0;
  }
  if (options.config_hides_itself) Console::insist("Config file: " + shell_line({options.config_file.value_or("")}));
  set_up_console(options, console);
  const bool profiles = options.mode == Mode::kLaunchAndAttach && !options.doctor;
  if ((profiles && !options.settings.trace) || options.listing.metrics) plan_metrics(options);
  if (speaks_for_job(options)) remark_on_options(options, console);
  if (options.dry_run || (options.verbose && profiles)) describe_run(options, console);

  if (options.dry_run) return 0;
  if (profiles) return Supervisor(options, console).run();
  bool succeeded = !options.doctor || run_doctor(options, console);
  if (options.mode == Mode::kImport && !import_reports(options, console)) succeeded = false;
  if (options.mode == Mode::kList) print_lists(options, console);
  if (options.mode == Mode::kQuery) query_metrics(options, console);
  return succeeded ? 0 : kExitError;
}

}  // namespace
}  // namespace prof

int main(int argc, char** argv) {
  prof::Console console;
  try {
    return prof::run({argv + 1, argv + argc}, console);
  } catch (const std::exception& error) {
    console.error(error.what());
    return prof::kExitError;
  }
}
