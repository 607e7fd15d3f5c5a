#include "orchestrator/standby/capture_report.h"

#include <fmt/chrono.h>

#include <random>

#include "base/shell.h"
#include "filter/syntax/number_list.h"
#include "lifecycle/exit_status.h"
#include "orchestrator/output/printing.h"
#include "orchestrator/plan/metric_plan.h"
#include "orchestrator/results/records.h"

namespace prof {
namespace {

std::string new_run_id() {
  std::random_device random;
  return fmt::format("{:08x}{:08x}", random(), random());
}

}  // namespace

std::string output_problem(const Options& options) try {
  Exports(options).check();
  if (options.baseline) open_report(*options.baseline);
  const auto path = report_path(options);
  return path ? path->problem() : "";
} catch (const std::runtime_error& error) {
  return error.what();
}

CaptureReport::CaptureReport(const Options& options, Console& console, const sigset_t& signal_mask)
    : options_(options),
      console_(console),
      run_(new_run_id()),
      exports_(options),
      disassembler_(options.code, signal_mask),
      recorder_(RunInfo{run_, PROF_VERSION, "prof " + shell_line(options.words),
                        fmt::format("{:%FT%TZ}", fmt::gmtime(std::time(nullptr))), options.collection.sections}) {
  if (const NumberList ranks(options.settings.ranks); !ranks.everything())
    recorder_.keep_only([ranks](int each) { return ranks.contains(each); });
  if (auto path = report_path(options)) recorder_.write_to(std::move(*path));
}

void CaptureReport::set_ranks(int ranks) {
  ranks_ = ranks;
  const NumberList wanted(options_.settings.ranks);
  for (int rank = 0; rank < std::max(ranks, 1); ++rank) {
    if (wanted.contains(rank)) return;
  }
  console_.warn(fmt::format("--ranks {} may name no rank, as the job has only {}.", options_.settings.ranks, ranks));
}

void CaptureReport::say(const Notice& notice) {
  worst_notice_ = std::max(worst_notice_, notice.level);
  console_.say(notice);
  recorder_.add(notice);
}

void CaptureReport::add(CaptureRecord record) {
  match(
      record, [&](ReportRecord& found) { add_to_report(std::move(found)); },
      [&](const FilterStats& filter_stats) { filter_stats_.add(filter_stats); },
      [&](const CubinPart& part) { disassembler_.add(part); },
      [&](const PassFault& fault) { say(explain_fault(fault, options_.collection)); }, [](const CaptureEnded&) {});
}

void CaptureReport::add_to_report(ReportRecord record) {
  if (const auto* notice = std::get_if<Notice>(&record)) return say(*notice);
  set_run(record, run_);
  std::string line;
  if (auto* result = std::get_if<Result>(&record)) {
    disassembler_.add(*result);
    derive_metrics(*result, options_.collection);
    if (is_newly_finished(*result))
      line = progress_line(*result, ranks_ > 1 ? fmt::format("rank {}", result->process.rank) : "");
    if (auto progress = progress_.add(*result, Clock::now())) console_.info(std::move(*progress));
  }
  recorder_.add(std::move(record));
  if (!line.empty()) unannounced_.emplace_back(recorder_.added(), std::move(line));
}

void CaptureReport::announce() {
  for (; !unannounced_.empty() && unannounced_.front().first <= recorder_.written(); unannounced_.pop_front())
    console_.info(std::move(unannounced_.front().second));
  if (const auto notice = recorder_.take_notice()) say(*notice);
}

void CaptureReport::disassemble(const std::function<bool()>& is_interrupted) {
  std::optional<std::vector<ReportRecord>> code;
  while (!(code = disassembler_.finish())) {
    if (is_interrupted()) disassembler_.hurry();
    announce();
  }
  for (ReportRecord& record : *code) add_to_report(std::move(record));
}

int CaptureReport::finish() {
  Recorder::Outcome outcome = recorder_.finish(options_.collection.known.formulas);
  for (auto& [number, line] : std::exchange(unannounced_, {})) console_.info(std::move(line));
  console_.catch_up();
  try {
    if (!present_results(outcome)) worst_notice_ = Notice::Level::kError;
  } catch (const std::runtime_error& error) {
    console_.error(error.what() + (outcome.path.empty() ? rescue(outcome) : ""));
    worst_notice_ = Notice::Level::kError;
  }
  return ExitStatus{.worst_notice = worst_notice_}.own_status();
}

bool CaptureReport::present_results(Recorder::Outcome& outcome) {
  if (outcome.store.empty() && outcome.refusal.empty()) explain_no_results();
  return export_and_present(outcome, exports_, "", options_, console_);
}

void CaptureReport::explain_no_results() {
  const Settings& settings = options_.settings;
  console_.warn(settings.trace || settings.top > 0 ? "Nothing was traced during the capture."
                                                   : "No kernels were profiled during the capture.");
  for (std::string& line : explain_no_match(filter_stats_, settings, options_.command)) console_.warn(std::move(line));
}

}  // namespace prof
