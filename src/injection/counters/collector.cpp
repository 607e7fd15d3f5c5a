#include "injection/counters/collector.h"

#include <fmt/format.h>

#include <thread>
#include <utility>

#include "injection/counters/pass_fault.h"
#include "injection/cuda/counter_error.h"
#include "injection/cuda/other_tools.h"
#include "model/agreement.h"
#include "model/launch_metrics.h"
#include "model/limits.h"

namespace prof {
namespace {

using namespace std::chrono_literals;

/// A process that has just ended may hold the counters for a moment longer.
constexpr Duration kBusyGrace = 1s;
constexpr Duration kBusyRetryInterval = 2s;
constexpr uint32_t kCupti13 = 130000;
constexpr int kMissesBeforeChange = 3;
/// For how long after a probe's pass the counters are taken to be still free.
constexpr Duration kProbeTrust = 20ms;
/// A kernel that is shorter ends within its time slice.
constexpr double kShortestSlicedNs = 500e3;
/// Cycles are counted only while the context runs, but the duration goes on. The DRAM clock is otherwise constant.
constexpr const char* kDramClock = "dram__cycles_elapsed.avg.per_second";
constexpr double kLeastShareOfClock = 0.9;
constexpr const char* kDiverged = "the range held other launches than in its earlier passes";
constexpr const char* kSpoiled = "other kernels ran beside it";

/// Such a pass runs the kernel with counting code in it, and its duration says nothing.
bool completes_patched_metric(const Result& before, const std::vector<Metric>& values) {
  return std::any_of(values.begin(), values.end(), [&](const Metric& value) {
    if (!needs_patching(value.name)) return false;
    const Metric* earlier = before.find(value.name);
    return earlier != nullptr && !earlier->measured();
  });
}

}  // namespace

Collector::Collector(CUcontext context, int device, SupervisorClient& head)
    : context_(context), device_(device), head_(head), results_(head), spread_(0, 0) {
  const Settings& settings = head.settings();
  try {
    config_.emplace(chip_of(device), settings.section_metrics, settings.named_metrics,
                    CounterConfig::Share{head.process().rank % settings.metric_groups, settings.metric_groups});
    samplers_.emplace(context, device, config_->chip(), head);
  } catch (const CuptiError& error) {
    config_.reset();
    refuse(error);
    return;
  }
  session_.emplace(context, *config_);
  if (int khz = 0; api().cuDeviceGetAttribute(&khz, CU_DEVICE_ATTRIBUTE_MEMORY_CLOCK_RATE, device) == CUDA_SUCCESS)
    memory_clock_hz_ = 1e3 * khz;
  uint64_t limit =
      std::clamp<uint64_t>(limits::kBatchPasses / std::max(config_->passes(), 1U), 1, limits::kBatchLaunches);
  if (settings.filter_mode != FilterMode::kPerLaunchConfig)
    limit = std::min(limit, settings.launch_count.value_or(limit));
  spread_ = PassScheduler(config_->passes(), settings.reruns() ? 1 : limit);
}

void Collector::open(WorkKey work, Result result, OpenResults::Origin origin, std::optional<WorkKey> replaces) {
  add_metrics(result);
  if (config_) result.passes_total = config_->passes() + samplers_->passes();
  if (config_ && result.passes_total == 0) result.status = Status::kComplete;
  results_.open(work, std::move(result), std::move(origin), replaces);
  forget_dropped();
}

void Collector::forget_dropped() {
  for (const WorkKey work : results_.take_dropped()) apply(spread_.drop(work));
}

void Collector::add_metrics(Result& result) {
  const Settings& settings = head_.settings();
  const auto lacks = [&](const std::string& name) {
    const std::string reason = "no such metric on " + (config_ ? config_->chip() : result.device.name);
    head_.tell(Notice::Level::kError, fmt::format("--metrics {}: {}. The other metrics are collected.", name, reason));
    result.metrics.push_back({.name = name, .reason = reason});
  };
  for (const std::string& name : settings.named_metrics) {
    if (!is_launch_metric(name) || result.find(name) != nullptr) continue;
    if (result.workload == Workload::kGraph || result.workload == Workload::kRange) {
      result.metrics.push_back({.name = name, .reason = "only a single kernel has it"});
    } else {
      lacks(name);
    }
  }
  if (config_) {
    for (const std::string& name : config_->unknown()) lacks(name);
    for (const std::string& name : config_->set_aside())
      result.metrics.push_back({.name = name, .reason = kLinkMetricsReason});
    for (const auto* metrics : {&config_->metrics(), &config_->left_to_others()}) {
      result.metrics.insert(result.metrics.end(), metrics->begin(), metrics->end());
    }
    for (Metric& metric : samplers_->metrics()) result.metrics.push_back(std::move(metric));
    for (const std::string& name : samplers_->unknown()) {
      if (std::count(settings.named_metrics.begin(), settings.named_metrics.end(), name) > 0) lacks(name);
    }
  } else {
    for (const auto* names : {&settings.section_metrics, &settings.named_metrics}) {
      for (const std::string& name : *names) {
        if (!is_launch_metric(name) && result.find(name) == nullptr) result.metrics.push_back({.name = name});
      }
    }
  }
}

void Collector::resume(WorkKey work, Result result, SavedCounters counters) {
  const bool counting = !config_ || result.progress.counter_passes < config_->passes();
  if (counting) result.passes_done += counters.passes - std::exchange(result.progress.counter_passes, counters.passes);
  if (counting && counters.passes > 0) {
    spread_.adopt(work, result.range_mode, counters.passes);
    seeds_[work] = std::move(counters.image);
  }
  results_.adopt(work, std::move(result));
}

void Collector::suspend(WorkKey work) {
  seeds_.erase(work);
  results_.forget(work);
  if (const auto batch = spread_.mode_of(work) ? spread_.cut(work).retired : std::nullopt) images_.erase(*batch);
}

void Collector::fall_back_to_spread(WorkKey work, const std::string& reason) {
  if (session_ && session_->abandon_round() && spread_.mode_of(work) && !open_pass()) apply(spread_.cut(work));
  if (results_.contains(work)) results_.fall_back_to_spread(work, reason);
}

bool Collector::takes_passes() const {
  return config_ && (config_->passes() + samplers_->passes() > 1 || samplers_->adapt()) && Clock::now() >= retry_at_;
}

bool Collector::probe_is_due(WorkKey work) const {
  if (!samplers_) return false;
  const Result unopened;
  return samplers_->due(results_.contains(work) ? results_.at(work) : unopened, config_->passes()) != nullptr;
}

std::optional<RangeMode> Collector::open_pass() const {
  if (probing()) return RangeMode::kUser;
  return spread_.open_pass() ? std::optional(spread_.open_pass()->mode) : std::nullopt;
}

void Collector::try_auto_ranges(const std::function<void()>& launch) {
  if (has_auto_ranges_ || !session_ || config_->passes() == 0 || Clock::now() < retry_at_) return;
  uint32_t version = 0;
  PROF_CALL(cuptiGetVersion, &version);
  if (version >= kCupti13) return static_cast<void>(has_auto_ranges_ = true);
  try {
    const CounterImage image = session_->blank_image(1);
    patiently([&] { session_->start({.launches = 1}, image); });
    launch();
    has_auto_ranges_ = session_->stop(image) > 0;
  } catch (const CuptiError&) {
    // The real pass is about to meet the same refusal.
  }
  session_->disable();
  if (!lacks_auto_ranges()) return;
  head_.tell(
      Notice::Level::kWarning,
      "The CUPTI of CUDA 12.9 cannot measure at a kernel's own edges with this driver. Counts are right, but "
      "durations include launch overhead, and each pass takes longer. That of CUDA 13 can: see docs/installing.md.");
}

bool Collector::measure(const PassRequest& candidate) {
  const WorkKey work = candidate.work;
  if (!open_pass()) {
    if (candidate.place && !candidate.replayed) drop_fragments(*candidate.place);
    const PassScheduler::Turn turn = spread_.turn_of(work, candidate.place);
    if (turn == PassScheduler::Turn::kWait && !candidate.replayed) return false;
    if (turn != PassScheduler::Turn::kBegin) apply(spread_.cut(work));
    if (spread_.mode_of(work) == RangeMode::kAuto && !candidate.may_block) {
      // Passes of the two modes do not mix, and one late peer is no reason to give up exact durations.
      if (results_.miss(work, "its gate was incomplete") < kMissesBeforeChange) return false;
      apply(spread_.cut(work));
    }
    if (!(probe_is_due(work) ? start_probe(candidate) : start_pass(candidate))) {
      if (spread_.mode_of(work)) apply(spread_.cut(work));
      if (candidate.spans) {
        results_.fail(work, refusal_);
        return false;
      }
      timing_only_ = results_.time_only(work, candidate.index, candidate.stream, refusal_);
      forget_dropped();
      return timing_only_;
    }
  }
  if (!probing()) spread_.take(work, results_.contains(work));
  launches_.push_back(candidate);
  return true;
}

bool Collector::start_probe(const PassRequest& candidate) {
  if (Clock::now() < retry_at_) return false;
  const bool have_counters = session_->enabled() || Clock::now() - probed_at_ < kProbeTrust;
  session_->disable();
  try {
    patiently([&] { samplers_->start(results_.at(candidate.work), have_counters); });
  } catch (const CuptiError& error) {
    refuse(error);
    return false;
  }
  return true;
}

bool Collector::close_probe() {
  const PassRequest& launch = launches_.front();
  const bool sound = !spoiled_ && !diverged_;
  samplers_->stop(sound ? &results_.edit(launch.work) : nullptr, launch.index);
  probed_at_ = Clock::now();
  if (sound) {
    results_.passed(launch.work);
  } else {
    results_.miss(launch.work, diverged_ ? kDiverged : kSpoiled);
  }
  return !results_.contains(launch.work);
}

void Collector::drop_fragments(const Place& place) {
  if (!head_.settings().once_per_work || !place.steady || place.step->size() <= longest_step_) return;
  longest_step_ = place.step->size();
  const auto can_join = [&](WorkKey work) { return !results_.origin_of(work).traits.follows_unselected(); };
  for (const WorkKey work : spread_.fragments(*place.step, can_join)) apply(spread_.cut(work));
}

std::vector<WorkKey> Collector::plan_batch(const PassRequest& candidate) {
  if (!candidate.joins_others() || spread_.mode_of(candidate.work)) return {candidate.work};
  // With one pass nothing has to recur, so a batch takes whatever comes.
  if (!candidate.place || config_->passes() < 2)
    return results_.is_retake(candidate.work) ? std::vector{candidate.work} : std::vector<WorkKey>();
  return spread_.plan(*candidate.place, [&](WorkKey work) {
    const PassScheduler::Use use = results_.contains(work) ? PassScheduler::Use::kWanted : candidate.use_of(work);
    return probe_is_due(work) ? PassScheduler::Use::kBarred : use;
  });
}

bool Collector::start_pass(const PassRequest& candidate) {
  if (!session_ || Clock::now() < retry_at_) return false;
  const RangeMode mode =
      spread_.mode_of(candidate.work).value_or(candidate.may_block ? RangeMode::kAuto : RangeMode::kUser);
  // A retake may undo a pass, which takes a new object, so its ranges must have the names that a new one gives.
  if (candidate.replayed && !spread_.mode_of(candidate.work) && !results_.is_retake(candidate.work)) session_->rewind();
  // Each run of the program takes the next pass.
  const auto cheap_pass = head_.settings().reruns() ? std::nullopt : session_->cheap_pass(mode);
  const PassScheduler::Pass pass = spread_.begin(candidate.work, mode, cheap_pass, plan_batch(candidate));
  try {
    patiently([&] { start_session(pass, candidate.work); });
  } catch (const CuptiError& error) {
    session_->disable();
    if (explain_refusal(error).cause != CounterError::Cause::kOther || !another_pass_works(pass)) {
      apply(spread_.discard(true));
      refuse(error);
      return false;
    }
    pass_failure_ = error.what();
    return true;
  }
  if (mode == RangeMode::kAuto) {
    activity_timer::start(context_);
  } else {
    user_timer_.emplace(candidate.stream);
  }
  return true;
}

bool Collector::another_pass_works(PassScheduler::Pass pass) {
  if (any_pass_worked_ || config_->passes() < 2) return any_pass_worked_;
  pass.index = (pass.index + 1) % config_->passes();
  std::optional<CounterImage> scratch;
  try {
    session_->start(pass, scratch.emplace(session_->blank_image(pass.launches)));
    session_->stop(*scratch);
    any_pass_worked_ = true;
  } catch (const CuptiError&) {
    // Then it is the GPU that refuses, and not one pass.
  }
  session_->disable();
  return any_pass_worked_;
}

void Collector::patiently(const std::function<void()>& start) {
  const Instant give_up = Clock::now() + (refusal_.empty() ? kBusyGrace : 0s);
  while (true) {
    try {
      return start();
    } catch (const CuptiError& error) {
      if (error.result != CUPTI_ERROR_HARDWARE_BUSY || Clock::now() >= give_up) throw;
      session_->disable();
      std::this_thread::sleep_for(50ms);
    }
  }
}

void Collector::start_session(const PassScheduler::Pass& pass, WorkKey work) {
  backup_.clear();
  if (!images_.contains(pass.batch)) images_.emplace(pass.batch, session_->blank_image(pass.launches));
  const CounterImage& image = images_.at(pass.batch);
  if (const auto seed = seeds_.extract(work)) {
    if (seed.mapped().size() != image.bytes().size())
      throw std::runtime_error("an earlier run collected other counters");
    std::copy(seed.mapped().begin(), seed.mapped().end(), image.bytes().begin());
    any_pass_worked_ = true;
  }
  // CUPTI adds every pass to the image, spoiled or not, and other kernels often spoil a user range.
  if (pass.mode == RangeMode::kUser || (pass.launches == 1 && results_.is_retake(work)))
    backup_.assign(image.bytes().begin(), image.bytes().end());
  session_->start(pass, image);
  any_pass_worked_ = true;
}

void Collector::refuse(const CuptiError& error) {
  const auto [cause, reason, remedy] = explain_refusal(error);
  refusal_ = reason;
  retry_at_ = cause == CounterError::Cause::kBusy ? Clock::now() + kBusyRetryInterval : Instant::max();
  const Process& process = head_.process();
  head_.tell(Notice::Level::kDegraded, fmt::format("Rank {} on {}, GPU {}: {}. The run goes on with timing only. {}",
                                                   process.rank, process.host, device_, refusal_, remedy));
}

void Collector::launch_returned(bool succeeded) {
  if (std::exchange(timing_only_, false)) return results_.timed_launch_returned();
  if (user_timer_ && !launches_.back().spans) user_timer_->launched();
  if (succeeded) return;
  spoiled_ = true;
  failed_ = launches_.back().work;
}

void Collector::seal(uint64_t contents) {
  const WorkKey work = launches_.front().work;
  Result& result = results_.edit(work);
  const bool first = probing() ? result.passes_done == 0 : spread_.open_pass().value().first;
  if (first && result.contents != contents && result.progress.probes > 0 && !head_.settings().reruns()) {
    // The warp samples are of a range that held other launches, as a first step often does.
    result.passes_done -= std::exchange(result.progress.probes, 0);
    result.code.clear();
  }
  if (first) result.contents = contents;
  diverged_ = result.contents != contents;
}

bool Collector::close_pass() {
  const bool completed = probing() ? close_probe() : close_counters();
  if (const auto work = std::exchange(failed_, std::nullopt); work && results_.contains(*work))
    results_.fail(*work, "the launch failed");
  forget_dropped();
  if (head_.settings().reruns()) suspend(launches_.front().work);
  launches_.clear();
  user_timer_.reset();
  pass_failure_.clear();
  spoiled_ = diverged_ = holds_graph_ = false;
  return completed;
}

std::optional<size_t> Collector::stop_session(const PassScheduler::Pass& pass) {
  if (!pass_failure_.empty()) return std::nullopt;
  std::optional<size_t> ranges;
  try {
    ranges = session_->stop(images_.at(pass.batch));
  } catch (const CuptiError& error) {
    pass_failure_ = error.what();
  }
  check(context_state(), "a kernel of the program");
  if (!ranges) session_->disable();
  if (pass.mode == RangeMode::kAuto) activity_timer::stop(context_);
  return ranges;
}

bool Collector::close_counters() {
  const PassScheduler::Pass pass = spread_.open_pass().value();
  const size_t ranges = stop_session(pass).value_or(launches_.size());
  notice_activity_client(head_);
  // Counters land by position, so one range too many or too few would give them to the wrong kernel.
  const bool sound = !spoiled_ && !diverged_ && (pass.first ? ranges == launches_.size() : ranges >= launches_.size());
  const auto durations = take_durations();
  if (!sound) {
    discard(pass);
    return false;
  }
  const WorkKey work = launches_.front().work;
  const bool is_judged = launches_.size() == 1 && !backup_.empty() && results_.is_retake(work);
  const auto verdict = is_judged ? results_.judge(work, pass.index, durations.front()) : Retake::Verdict::kKeep;
  if (verdict != Retake::Verdict::kKeep) {
    restore_image(pass);
    apply(spread_.discard(verdict == Retake::Verdict::kUndo));
    return verdict == Retake::Verdict::kGiveUp;
  }
  const PassScheduler::Outcome outcome = spread_.finish();
  record(pass, outcome, durations);
  apply(outcome);
  return outcome.retired.has_value();
}

std::vector<std::optional<double>> Collector::take_durations() {
  std::vector<std::optional<double>> durations;
  durations.reserve(launches_.size());
  for (const PassRequest& launch : launches_)
    durations.push_back(user_timer_ ? user_timer_->elapsed_ns()
                                    : activity_timer::take_ns(launch.correlation_id, launch.symbol));
  return durations;
}

void Collector::report_fault() noexcept try {
  const CUresult error = launches_.empty() ? CUDA_SUCCESS : context_state();
  if (error == CUDA_SUCCESS || !results_.contains(launches_.back().work)) return;
  const WorkKey work = launches_.back().work;
  PassFault fault = probing() ? describe_fault(results_.at(work), error, *samplers_->running())
                              : describe_fault(results_.at(work), error, *config_, spread_.open_pass().value().index);
  results_.fail(work, "the kernel failed with " + name_of(error));
  head_.send(std::move(fault));
} catch (const std::exception&) {
  // The failure that led here is reported anyway.
}

void Collector::restore_image(const PassScheduler::Pass& pass) {
  if (!backup_.empty()) std::copy(backup_.begin(), backup_.end(), images_.at(pass.batch).bytes().begin());
  session_->disable();  // It has moved on to the next pass, and its count of ranges may be off as well.
}

void Collector::discard(const PassScheduler::Pass& pass) {
  restore_image(pass);
  int misses = 0;
  for (const PassRequest& launch : launches_) {
    if (results_.contains(launch.work)) misses = results_.miss(launch.work, diverged_ ? kDiverged : kSpoiled);
  }
  // It may be the earlier passes that were the odd ones, as a first step often is.
  const bool start_over =
      diverged_ && (misses >= kMissesBeforeChange || results_.at(launches_.front().work).progress.counter_passes == 1);
  apply(spread_.discard(!backup_.empty() && !failed_ && (!start_over || head_.settings().reruns())));
}

bool Collector::is_time_sliced(const PassRequest& launch, const Result& result) const {
  const std::vector<double> durations = pass_durations(result);
  if (durations.empty() || std::ranges::max(durations) < kShortestSlicedNs) return false;
  const Metric* clock = result.find(kDramClock);
  const double* hertz = clock != nullptr ? std::get_if<double>(&clock->value) : nullptr;
  return hertz != nullptr && memory_clock_hz_ > 0 ? *hertz < kLeastShareOfClock * memory_clock_hz_
                                                  : launch.may_be_sliced;
}

void Collector::record(const PassScheduler::Pass& pass, const PassScheduler::Outcome& outcome,
                       std::span<const std::optional<double>> durations) {
  const Settings& settings = head_.settings();
  const bool complete = outcome.passes_done == config_->passes();
  if (!pass_failure_.empty())
    head_.tell(Notice::Level::kWarning, "A pass gave nothing: " + pass_failure_ + ". The other metrics are kept.");
  const auto image = images_.contains(pass.batch) ? images_.at(pass.batch).bytes() : std::span<uint8_t>();
  for (const size_t range : outcome.advanced) {
    const PassRequest& launch = launches_[range];
    if (!results_.contains(launch.work)) continue;  // An earlier launch of this pass has completed its stand-in.
    Result& result = results_.edit(launch.work);
    if (!pass_failure_.empty()) result.progress.failed_pass = "its pass failed (" + pass_failure_ + ")";
    PassRecord sample{launch.index, pass.index, durations[range]};
    if (settings.reruns() && !complete && image.size() <= limits::kParkedImageBytes) {
      head_.send(SavedCounters{result.slot, outcome.passes_done, {image.begin(), image.end()}});
    } else if (settings.reruns() && !complete) {
      head_.tell(Notice::Level::kError,
                 "These metrics have too many counters to carry from one run of the program to the next. Ask for "
                 "fewer, or use another --replay-mode.");
    }
    std::vector<Metric> values;
    if (pass_failure_.empty())
      values = config_->evaluate(image, range, complete && result.progress.failed_pass.empty());
    if (completes_patched_metric(result, values)) sample.duration_ns.reset();
    for (Metric& value : values) {
      // CUPTI gives 0 for them.
      if ((holds_graph_ || result.workload == Workload::kGraph) && needs_patching(value.name))
        value = {value.name, value.unit, {}, kNoPatchedGraphs};
      if (settings.metric_groups > 1) value.rank = head_.process().rank;
    }
    results_.advance(launch.work, outcome.passes_done, pass.mode, sample, std::move(values), launch.traits);
    result.time_sliced = is_time_sliced(launch, result);
    results_.passed(launch.work);
  }
}

void Collector::apply(const PassScheduler::Outcome& outcome) {
  for (const WorkKey work : outcome.restarted) {
    if (results_.contains(work)) results_.restart(work);
  }
  if (outcome.retired) images_.erase(*outcome.retired);
}

void Collector::release_counters() {
  if (session_) session_->disable();
}

}  // namespace prof
