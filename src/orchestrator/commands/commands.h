#pragma once

#include "orchestrator/cli/command.h"
#include "orchestrator/console/console.h"

// The commands that run no program. run/supervisor.h has the one that does.
namespace prof {

/// Says what the options mean, for --dry-run and --verbose. It needs no GPU, no peers and no program.
void describe_run(const Options& options, Console& console);
/// Checks the driver, CUPTI, the counters and, with peers, the rendezvous. Returns false if a check failed.
bool run_doctor(const Options& options, Console& console);
/// Prints the reports as one, and with -o writes them as one. Returns false if an export could not be written.
bool import_reports(const Options& options, Console& console);
/// `options` are the list's, with their metrics planned if it lists those.
void print_lists(const ListCommand& list, const Options& options, Console& console);
void query_metrics(const QueryCommand& query, Console& console);

}  // namespace prof
