#include <iostream>

#include "orchestrator/doctor.h"
#include "orchestrator/dry_run.h"
#include "orchestrator/import.h"
#include "orchestrator/supervisor.h"

namespace prof {
namespace {

int run(const std::vector<std::string>& arguments, Console& console) {
  const Options options = parse_options(arguments);
  if (!options.help.empty()) {
    std::cout << options.help;
    return 0;
  }
  if (options.json || (options.csv && !options.imports.empty())) console.use_standard_error();
  for (const std::string& warning : options.warnings) console.warn(warning);
  if (options.dry_run) {
    describe_run(options, console);
  } else if (options.doctor) {
    run_doctor(options, console);
  } else if (!options.imports.empty()) {
    import_reports(options, console);
  } else {
    return Supervisor(options, console).run();
  }
  return console.exit_status();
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
