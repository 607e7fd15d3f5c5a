#include <iostream>

#include "base/shell.h"
#include "lifecycle/exit_status.h"
#include "orchestrator/commands/commands.h"
#include "orchestrator/output/printing.h"
#include "orchestrator/plan/metric_plan.h"
#include "orchestrator/run/supervisor.h"
#include "orchestrator/standby/capture_report.h"
#include "orchestrator/standby/commands.h"
#include "report/store/report_path.h"

namespace prof {
namespace {

std::string config_line(const Options& options) {
  return "Config file: " + shell_line({options.config_file.value_or("")});
}

/// Applies --quiet and --log-file. If another program is to parse the output, messages go to standard error.
void set_up_console(const Options& options, Console& console, bool output_is_data) {
  if (options.config_hides_itself) Console::insist(config_line(options));
  if (options.quiet) console.be_quiet();
  const std::string path =
      expand_macros("--log-file", options.log_file.value_or("stdout"), process_variable, host_name(), getpid())
          .first_free();
  if (is_report_name(path, options))
    throw std::invalid_argument("--log-file would overwrite the report " + path + ". Give it another name.");
  console.direct_to(path);
  if (output_is_data) console.reserve_for_results();
}

/// All profs of a tcp job have the same options, so where they share a terminal, rank 0 warns for all.
void print_warnings(const Options& options, Console& console, bool on_every_rank = false) {
  const bool is_first = detect_placement().value_or(Placement{}).rank == 0;
  if (!on_every_rank && !is_first && options.communicator == CommunicatorKind::kTcp && !options.log_file) return;
  if (options.config_file && !options.config_hides_itself) console.info(config_line(options));
  for (const std::string& warning : options.warnings) console.warn(warning);
  const std::string extension(ReportPath::ncu_extension(options.report.value_or("")));
  if (extension.empty()) return;
  console.warn("prof does not write " + extension + " files. The report is " + planned_report_name(options) +
               "; read it with prof --import.");
}

int run(const HelpCommand& help, Console& /*console*/) {
  std::cout << help.text;
  return 0;
}

int run(const ProfileCommand& profile, Console& console) {
  set_up_console(profile, console, profile.json);
  const Options options = plan_metrics(profile);
  print_warnings(options, console);
  if (options.verbose) describe_run(options, console);
  return Supervisor(options, console).run();
}

int run(const StandbyCommand& standby, Console& console) {
  set_up_console(standby, console, /*output_is_data=*/false);
  Options options = Options(standby);
  if (standby.program_capture) {
    const Options capture = plan_metrics(with_numbered_files(*standby.program_capture));
    options.warnings.insert(options.warnings.end(), capture.warnings.begin(), capture.warnings.end());
    options.program_capture_problem = output_problem(capture);
  }
  print_warnings(options, console);
  if (options.verbose) describe_run(options, console);
  return Supervisor(options, console).run();
}

int run(const CaptureCommand& capture, Console& console) {
  const bool is_by_program = capture.settings.capture == CaptureOrigin::kProgram;
  if (is_by_program) detach_capture_writer();
  set_up_console(capture, console, capture.json);
  if (is_by_program) return write_program_captures(plan_metrics(with_numbered_files(capture)), console);
  const Options options = plan_metrics(capture, /*may_ask_gpu=*/false);  // The job's GPUs are on other nodes.
  print_warnings(options, console, /*on_every_rank=*/true);
  if (options.verbose) describe_run(options, console);
  return run_capture(options, console);
}

int run(const StatusCommand& status, Console& console) {
  set_up_console(status, console, /*output_is_data=*/true);
  print_warnings(status, console, /*on_every_rank=*/true);
  return show_status(status, console);
}

/// A dry run writes no file, so it ignores --log-file, and also --quiet.
int run(const DryRunCommand& given, Console& console) {
  if (given.config_hides_itself) Console::insist(config_line(given));
  const Options options = given.imports.empty() ? plan_metrics(given, /*may_ask_gpu=*/false) : Options(given);
  print_warnings(options, console, /*on_every_rank=*/true);
  describe_run(options, console);
  return 0;
}

int run(const DoctorCommand& doctor, Console& console) {
  set_up_console(doctor, console, /*output_is_data=*/false);
  print_warnings(doctor, console);
  return run_doctor(doctor, console) ? 0 : kExitError;
}

int run(const ImportCommand& command, Console& console) {
  set_up_console(command, console, command.json || command.style.csv);
  print_warnings(command, console);
  return import_reports(command, console) ? 0 : kExitError;
}

int run(const ListCommand& list, Console& console) {
  set_up_console(list, console, /*output_is_data=*/true);
  const Options options = list.metrics ? plan_metrics(list) : Options(list);
  print_warnings(options, console);
  print_lists(list, options, console);
  return 0;
}

int run(const QueryCommand& query, Console& console) {
  set_up_console(query, console, /*output_is_data=*/true);
  print_warnings(query, console);
  query_metrics(query, console);
  return 0;
}

}  // namespace
}  // namespace prof

int main(int argc, char** argv) {
  prof::start_debug_log("prof");
  prof::Console console;
  try {
    const prof::Command command = prof::parse_command({argv + 1, argv + argc});
    return std::visit([&](const auto& each) { return prof::run(each, console); }, command);
  } catch (const std::exception& error) {
    console.error(error.what());
    return prof::kExitError;
  }
}
