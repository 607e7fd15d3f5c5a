#pragma once

#include "orchestrator/cli/options.h"

// Each function binds one family of options to its fields, and throws std::invalid_argument for a bad value.
// A command calls only those that mean something to it, and every option that is left over gets a warning.
namespace prof {

/// Binds the filters that apply to a report as well as to a run.
void bind_filters(Arguments& arguments, Settings& settings);
/// Binds the filters that only a run has. Call it after `bind_filters`.
void bind_run_filters(Arguments& arguments, Options& options);
/// Binds the options that pick a stretch of the run, and --kill. `bind_run_filters` includes them.
void bind_window(Arguments& arguments, Options& options);

void bind_metrics(Arguments& arguments, Collection& collection);
/// Binds --set, --section, --metrics and the section folders. A report can be narrowed to these, so --chips and
/// --disable-extra-suffixes are bound only if the metrics are yet `to_collect`.
void bind_collection(Arguments& arguments, Options& options, bool to_collect);
/// Binds what a trace can sample: the set pmsampling, `pmsampling:` metrics, and the options of PM sampling.
void bind_trace_samples(Arguments& arguments, Options& options);

/// Binds the report, the exports and the page. Returns the end of the warning for an unused page option, such as "on
/// this page".
std::string bind_output(Arguments& arguments, Options& options);

/// If the profs `should_meet`, or lockstep is on, the default communicator is tcp.
void bind_communicator(Arguments& arguments, Options& options, bool should_meet = false);
/// Binds how the run is coordinated: by its communicator and its program or, in a capture, by neither.
void bind_run(Arguments& arguments, Options& options);
void bind_program(Arguments& arguments, Options& options);
void bind_pm_sampling(Arguments& arguments, Sampling& sampling);
void bind_sampling(Arguments& arguments, Options& options);
/// Call it after the filters and the communicator, as a replay mode overrides some of them.
void bind_replay(Arguments& arguments, Options& options);

/// Refuses the options that could end a job on standby or disturb it. Call it before the other bindings of a capture.
void refuse_unsafe_in_capture(Arguments& arguments);
/// Gives a capture the defaults that differ from a run's. Call it after the other bindings.
void settle_capture(Options& options);

}  // namespace prof
