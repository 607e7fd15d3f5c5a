// How a Supervisor ends its run: it finishes the report, and prints the results or why there are none.

#include <fmt/format.h>

#include <cstring>

#include "base/shell.h"
#include "orchestrator/output/printing.h"
#include "orchestrator/run/supervisor.h"

namespace prof {

int Supervisor::conclude() {
  Recorder::Outcome outcome = recorder_->finish(options_.collection.known.formulas);
  lifecycle_.on_report_finished();
  act();
  signals_.restore();
  console_.catch_up();
  if (lifecycle_.exit_status().program_failed() && options_.program.check_exit_code) {
    const auto [status, signal] = program_->exit().value_or(Program::Exit{128 + SIGKILL, SIGKILL});
    console_.error(signal != 0 ? fmt::format("The application was killed by signal {} ({}).", signal, strsignal(signal))
                               : fmt::format("The application returned an error code ({}).", status));
  }
  try {
    if (lifecycle_.results().keeps_results() && !settings_.is_standby() && !present_results(outcome))
      lifecycle_.on_notice(Notice::Level::kError);
  } catch (const std::runtime_error& error) {
    say({Notice::Level::kError, error.what() + (outcome.path.empty() ? rescue(outcome) : "")}, Audience::kUser);
  }
  bool node_is_done = false;
  if (lifecycle_.exit_status().must_await_other_ranks()) {
    head_link_.reset();  // A head now lets its peers go.
    node_is_done = launcher_ && launcher_->await_other_ranks(from_seconds(settings_.communicator_timeout_s));
  }
  const int status = lifecycle_.conclude(outcome.whole, node_is_done);
  act();
  return status;
}

bool Supervisor::present_results(Recorder::Outcome& outcome) {
  const bool has_results = !outcome.store.empty();
  if (has_results && !any_gated_ && !lifecycle_.stands_alone() && !options_.settings.lockstep_nvtx.include.empty()) {
    console_.warn(
        "No launch was gated, as none was inside --lockstep-nvtx-include. A push/pop range needs a / after its name.");
  }
  // Several profs with results of their own must not write one file.
  const bool is_one_of_many = job().peer != 0 || (placement_ && placement_->rank != 0);
  if (!has_results && outcome.refusal.empty()) explain_no_results();
  return export_and_present(outcome, exports_, is_one_of_many ? rank_suffix() : "", options_, console_);
}

void Supervisor::explain_no_results() {
  if (const Settings& settings = options_.settings; settings.trace || settings.top > 0) {
    const bool has_window = !settings.profile_from_start || !settings.nvtx.empty() || !settings.range_filter.empty() ||
                            settings.delay_s > 0 || settings.duration_s;
    if (has_window && agents_.admitted() > 0) {
      console_.warn("Nothing was traced: the ranks that were asked for launched nothing in the window.");
      for (std::string& line : explain_no_match(filter_stats_, settings, options_.command))
        console_.warn(std::move(line));
      return;
    }
    return console_.warn(
        agents_.admitted() > 0
            ? "Nothing was traced: no kernel, copy or range of the ranks that were asked for had ended."
            : "Nothing was traced: no process that was asked for used CUDA.");
  }
  const bool one_rank = placement_ && !agents_.has_siblings() && !heard_peers_filter_stats_;
  if (one_rank && !wanted_ranks_.contains(placement_->rank) && wanted_ranks_.least() < placement_->size) {
    return console_.info(lifecycle_.membership().name + " has no results, as --ranks leaves it out.");
  }
  if (any_result_) {
    return console_.warn(
        "No results are kept: the processes that were measured turned out to have ranks which --ranks leaves out.");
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
