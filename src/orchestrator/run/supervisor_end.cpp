// The end of a run: what is printed, and the exit status.

#include <fmt/format.h>

#include <cstring>

#include "base/shell.h"
#include "filter/syntax/number_list.h"
#include "orchestrator/output/diagnosis.h"
#include "orchestrator/output/printing.h"
#include "orchestrator/run/supervisor.h"

namespace prof {

namespace {

/// For results that no file holds, and that could not be printed. Returns a sentence on what became of them.
std::string rescue(Recorder::Outcome& outcome) {
  std::string path;
  try {
    path = ReportPath::spare().claim();
    outcome.store.save_as(path);
    return " They were saved in " + path + ".";
  } catch (const ReportError& error) {
    Store::remove(path);
    outcome.whole = false;
    return std::string(" Nor can the temporary folder be written: ") + error.what() + ".";
  }
}

}  // namespace

int Supervisor::conclude() {
  Recorder::Outcome outcome = recorder_->finish(options_.collection.known.formulas);
  announcements_.print_up_to({UINT64_MAX, UINT64_MAX}, console_);
  signals_.restore();
  console_.catch_up();
  const Program::Exit exit = program_->exit().value_or(Program::Exit{128 + SIGKILL, SIGKILL});
  const bool failed = exit.status != 0 && !ended_by_us_;
  const bool reported = failed && options_.program.check_exit_code;
  if (reported && exit.signal != 0) {
    console_.error(fmt::format("The application was killed by signal {} ({}).", exit.signal, strsignal(exit.signal)));
  } else if (reported) {
    console_.error(fmt::format("The application returned an error code ({}).", exit.status));
  }
  try {
    present_results(outcome);
  } catch (const std::runtime_error& error) {
    console_.error(error.what() + (keeps_results_ && outcome.path.empty() ? rescue(outcome) : ""));
  }
  return failed ? exit.status : await_own_status(outcome.whole);
}

int Supervisor::await_own_status(bool results_are_whole) {
  const int status = console_.exit_status();
  const bool has_others = placement_ && placement_->has_launcher() && placement_->size > 1;
  if (status == 0 || !has_others || ended_as_stuck_ || stop_signal_ != 0) return status;
  head_link_.reset();  // A head lets its peers go.
  const bool node_is_done = launcher_ && launcher_->await_other_ranks(from_seconds(settings_.communicator_timeout_s));
  const bool programs_are_over = last_farewell_.value_or(JobDoneAck{}).job_is_over && peers_ >= placement_->size;
  if (programs_are_over || (node_is_done && placement_->single_node()) || !results_are_whole) return status;
  console_.warn(
      fmt::format("{} exits with 0 in place of {}, as the launcher would kill any rank that is still at work.",
                  describe_self(), status));
  return 0;
}

void Supervisor::present_results(Recorder::Outcome& outcome) {
  const bool has_results = !outcome.store.empty();
  if (keeps_results_ && has_results && !any_gated_ && !alone_ && !options_.settings.lockstep_nvtx.include.empty()) {
    console_.warn(
        "No launch was gated, as none was inside --lockstep-nvtx-include. A push/pop range needs a / after its name.");
  }
  if (keeps_results_ && has_results) {
    // Several profs with results of their own must not write one file.
    const bool is_one_of_many = job_.peer != 0 || (placement_ && placement_->rank != 0);
    const bool exported = exports_.write(outcome.store, is_one_of_many ? own_suffix() : "", console_);
    // A trace's table is printed anyway.
    if (!exported && outcome.path.empty() && !options_.prints_results && !settings_.trace)
      print_results(outcome.store, options_, console_);
  }
  const bool refused = !outcome.refusal.empty();
  if (keeps_results_ && refused) console_.error("The report could not take " + outcome.refusal + ".");
  if (keeps_results_ && has_results) present(outcome, options_, console_);
  if (keeps_results_ && !has_results && !refused) explain_no_results();
}

void Supervisor::explain_no_results() {
  if (options_.settings.trace) {
    return console_.warn(
        agents_.admitted() > 0
            ? "Nothing was traced: no kernel, copy or range of the ranks that were asked for had ended."
            : "Nothing was traced: no process that was asked for used CUDA.");
  }
  const NumberList ranks(options_.settings.ranks);
  const bool one_rank = placement_ && !agents_.has_siblings() && !heard_peers_filter_stats_;
  if (one_rank && !ranks.contains(placement_->rank) && ranks.least() < placement_->size) {
    return console_.info(describe_self() + " has no results, as --ranks leaves it out.");
  }
  console_.warn("No kernels were profiled.");
  if (const auto& names = targets_.left_out(); !names.empty()) {
    console_.warn("--target-processes or its filter left out processes that used CUDA: " +
                  shell_line({names.begin(), names.end()}));
  }
  for (std::string& line : explain_no_match(filter_stats_, options_.settings, options_.command))
    console_.warn(std::move(line));
}

}  // namespace prof
