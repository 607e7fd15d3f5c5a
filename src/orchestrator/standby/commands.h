#pragma once

#include "orchestrator/cli/options.h"
#include "orchestrator/console/console.h"

// The commands that are clients of a job on standby. Each returns prof's exit status, or throws std::runtime_error.
namespace prof {

/// Asks the job for one capture, and writes its report.
int run_capture(const Options& options, Console& console);
/// Leaves the process that the head has started, so that the head does not take it for a part of the program. Call it
/// before there is any thread.
void detach_capture_writer();
/// Writes a report for each capture that the program asks for, until the job ends.
int write_program_captures(const Options& options, Console& console);
/// Returns the options with a number in the name of each file, as every such capture has files of its own.
Options with_numbered_files(Options options);

/// Lists the user's jobs on standby or, if the options name one, says where its ranks are.
int show_status(const Options& options, Console& console);

}  // namespace prof
