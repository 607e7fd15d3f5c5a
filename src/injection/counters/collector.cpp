#include "injection/counters/collector.h"

#include <fmt/format.h>

#include <algorithm>
#include <thread>
#include <utility>

#include "injection/counters/pass_fault.h"
#include "injection/counters/withholding.h"
#include "model/agreement.h"
#include "model/launch_metrics.h"
#include "model/limits.h"

namespace prof {
namespace {

using namespace std::chrono_literals;

/// A process that has just ended may hold the counters for this much longer.
constexpr Duration kBusyGrace = 1s;
constexpr Duration kBusyRetryInterval = 2s;
/// A result gives up the passes that it has, and starts over another way, after this many misses in a row.
constexpr int kMissesBeforeChange = 3;
/// For this long after a sampler's pass, no other process is taken to have got the counters.
constexpr Duration kSamplerTrust = 20ms;
/// A kernel that is shorter than this ends within its time slice.
constexpr double kShortestSlicedNs = 500e3;
/// The DRAM clock is constant. It reads low if the kernel was time-sliced, as cycles count only while its context runs.
constexpr const char* kDramClock = "dram__cycles_elapsed.avg.per_second";
constexpr double kLeastShareOfClock = 0.9;
/// A user range adds some 55 us to a kernel's elapsed time, which is about 5% of this.
constexpr double kShortestInUserRangeNs = 1e6;

/// The pass of a patched metric runs the kernel with counting code in it, so that launch's duration says nothing.
bool completes_patched_metric(const Result& before, const std::vector<Metric>& values) {
  return std::ranges::any_of(values, [&](const Metric& value) {
    if (!needs_patching(value.name)) return false;
    const Metric* earlier = before.find(value.name);
    return earlier != nullptr && !earlier->measured();
  });
}

/// Gives a new result a row with no value for each metric that the user asked for, and reports the names in --metrics
/// that do not exist. `plan` is null if the counters were refused.
void add_empty_metrics(Result& result, const CounterPlan* plan, Rank& rank) {
  const Settings& settings = rank.settings();
  std::vector<Metric>& metrics = result.metrics;
  const auto add_unknown = [&](const std::string& name) {
    const std::string reason = "no such metric on " + (plan != nullptr ? plan->chip : result.device.name);
    rank.tell(Notice::Level::kWarning, fmt::format("--metrics {}: {}. The other metrics are collected.", name, reason));
    metrics.push_back({.name = name, .reason = reason});
  };
  for (const std::string& name : settings.named_metrics) {
    if (!is_launch_metric(name) || result.find(name) != nullptr) continue;
    if (result.workload == Workload::kGraph || result.workload == Workload::kRange) {
      metrics.push_back({.name = name, .reason = "only a single kernel has it"});
    } else {
      add_unknown(name);
    }
  }
  if (plan == nullptr) {
    for (const std::string& name : settings.all_metrics()) {
      if (!is_launch_metric(name) && result.find(name) == nullptr) metrics.push_back({.name = name});
    }
    return;
  }
  for (const std::string& name : plan->unknown) add_unknown(name);
  metrics.insert(metrics.end(), plan->metrics.begin(), plan->metrics.end());
  for (const auto& sampler : plan->samplers) {
    for (Metric& metric : sampler->metrics()) {
      if (std::ranges::find(metrics, metric) == metrics.end()) metrics.push_back(std::move(metric));
    }
  }
}

}  // namespace

Collector::Collector(GpuContext& gpu, Rank& rank) : gpu_(gpu), rank_(rank), results_(rank) {
  try {
    counters_ = gpu.open_counters();
  } catch (const CounterError& error) {
    note_refusal(error);
    return;
  }
  samplers_.emplace(*counters_, rank);
  const Settings& settings = rank.settings();
  uint64_t batch_limit =
      std::clamp<uint64_t>(limits::kBatchPasses / std::max(counter_passes(), 1U), 1, limits::kBatchLaunches);
  if (settings.filter_mode != FilterMode::kPerLaunchConfig)
    batch_limit = std::min(batch_limit, settings.launch_count.value_or(batch_limit));
  scheduler_ = PassScheduler(counter_passes(), settings.is_app_replay() ? 1 : batch_limit);
}

void Collector::open(WorkKey work, Result result, OpenResults::Origin origin, std::optional<WorkKey> replaces) {
  add_empty_metrics(result, counters_ ? &counters_->plan() : nullptr, rank_);
  if (counters_) result.passes_total = counter_passes() + samplers_->passes();
  if (counters_ && result.passes_total == 0) result.status = Status::kComplete;
  results_.open(work, std::move(result), std::move(origin), replaces);
  forget_dropped();
}

void Collector::forget_dropped() {
  for (const WorkKey work : results_.take_dropped()) apply(scheduler_.drop(work));
}

void Collector::resume(WorkKey work, Result result, SavedCounters counters) {
  const bool counting = !counters_ || result.progress.counter_passes < counter_passes();
  if (counting) result.passes_done += counters.passes - std::exchange(result.progress.counter_passes, counters.passes);
  if (counting && counters.passes > 0) {
    scheduler_.adopt(work, result.range_mode, counters.passes);
    resumed_images_[work] = std::move(counters.image);
  }
  results_.adopt(work, std::move(result));
}

void Collector::suspend(WorkKey work) {
  resumed_images_.erase(work);
  results_.forget(work);
  if (const auto batch = scheduler_.mode_of(work) ? scheduler_.cut(work).retired : std::nullopt) images_.erase(*batch);
}

void Collector::fall_back_to_spread(WorkKey work, const std::string& reason) {
  if (counters_ && profiler().abandon_round() && scheduler_.mode_of(work) && !open_pass()) apply(scheduler_.cut(work));
  if (results_.contains(work)) results_.fall_back_to_spread(work, reason);
}

bool Collector::needs_several_passes() const {
  return has_counters() && (counter_passes() + samplers_->passes() > 1 || samplers_->may_repeat());
}

bool Collector::is_sampler_due(WorkKey work) const {
  const Result unopened;
  return samplers_ && samplers_->is_due(results_.contains(work) ? results_.at(work) : unopened);
}

bool Collector::fits(WorkKey work) const {
  return scheduler_.fits(work, RangeMode::kAuto) && !pass_.spoiled && !is_sampler_due(work);
}

std::optional<RangeMode> Collector::open_pass() const {
  if (is_sampling()) return RangeMode::kUser;
  return scheduler_.open_pass() ? std::optional(scheduler_.open_pass()->mode) : std::nullopt;
}

void Collector::try_auto_ranges(const std::function<void()>& launch) {
  if (has_auto_ranges_ || !has_counters() || counter_passes() == 0) return;
  if (counters_->plan().auto_ranges == AutoRanges::kAbsent) note_auto_ranges(false);
  if (counters_->plan().auto_ranges != AutoRanges::kToProbe) return;
  try {
    const CounterImage image = profiler().blank_image(1);
    retry_while_busy([&] { profiler().start({.launches = 1}, image); });
    launch();
    note_auto_ranges(profiler().stop(image) > 0);
  } catch (const CounterError&) {
    // The real pass is about to meet the same refusal.
  }
  profiler().disable();
}

void Collector::note_auto_ranges(bool are_present) {
  has_auto_ranges_ = are_present;
  if (are_present) return;
  rank_.tell(Notice::Level::kWarning,
             "This release of CUPTI cannot measure at a kernel's own edges with this driver. Counts are right, but "
             "durations include launch overhead, and short kernels get no rates. CUPTI 13.0 can, as in pip's "
             "'nvidia-cuda-cupti==13.0.*': see docs/installing.md.");
}

bool Collector::measure(const PassRequest& request) {
  const WorkKey work = request.work;
  if (!open_pass()) {
    if (request.place && !request.replayed) drop_fragments(*request.place);
    const PassScheduler::Action action = scheduler_.action_for(work, request.place);
    if (action == PassScheduler::Action::kWait && !request.replayed) return false;
    if (action != PassScheduler::Action::kBegin) apply(scheduler_.cut(work));
    if (scheduler_.mode_of(work) == RangeMode::kAuto && !request.may_block) {
      // Passes of the two modes do not mix, and one late peer is no reason to give up exact durations.
      if (results_.miss(work, "its gate was incomplete") < kMissesBeforeChange) return false;
      apply(scheduler_.cut(work));
    }
    if (!(is_sampler_due(work) ? start_sampler(request) : start_counters(request))) {
      if (scheduler_.mode_of(work)) apply(scheduler_.cut(work));
      if (request.begins_range) {
        results_.fail(work, refusal_);
        return false;
      }
      is_only_timing_ = results_.time_only(work, request.index, gpu_, request.stream, refusal_);
      forget_dropped();
      return is_only_timing_;
    }
  }
  if (!is_sampling()) scheduler_.take(work, results_.contains(work));
  pass_.launches.push_back(request);
  return true;
}

bool Collector::start_sampler(const PassRequest& request) {
  if (!has_counters()) return false;
  const bool had_counters = profiler().enabled() || Clock::now() - sampled_at_ < kSamplerTrust;
  profiler().disable();
  try {
    retry_while_busy([&] { samplers_->start(results_.at(request.work), had_counters); });
  } catch (const CounterError& error) {
    note_refusal(error);
    return false;
  }
  return true;
}

bool Collector::close_sampler() {
  const PassRequest& launch = pass_.launches.front();
  const bool sound = pass_.is_sound();
  samplers_->stop(sound ? &results_.edit(launch.work) : nullptr, launch.index);
  sampled_at_ = Clock::now();
  if (sound) {
    results_.passed(launch.work);
  } else {
    results_.miss(launch.work, pass_.flaw());
  }
  return !results_.contains(launch.work);
}

void Collector::drop_fragments(const Place& place) {
  if (!rank_.settings().once_per_work || !place.steady || place.step->size() <= longest_step_) return;
  longest_step_ = place.step->size();
  const auto can_join = [&](WorkKey work) { return !results_.origin_of(work).traits.follows_unselected(); };
  for (const WorkKey work : scheduler_.fragments(*place.step, can_join)) apply(scheduler_.cut(work));
}

std::vector<WorkKey> Collector::plan_batch(const PassRequest& request) {
  if (!request.can_join_batch() || scheduler_.mode_of(request.work)) return {request.work};
  // With one pass nothing has to recur, so a batch takes whatever comes.
  if (!request.place || counter_passes() < 2)
    return results_.is_retake(request.work) ? std::vector{request.work} : std::vector<WorkKey>();
  return scheduler_.plan(*request.place, [&](WorkKey work) {
    const PassScheduler::Use use = results_.contains(work) ? PassScheduler::Use::kWanted : request.use_of(work);
    return is_sampler_due(work) ? PassScheduler::Use::kBarred : use;
  });
}

bool Collector::start_counters(const PassRequest& request) {
  if (!has_counters()) return false;
  const RangeMode mode =
      scheduler_.mode_of(request.work).value_or(request.may_block ? RangeMode::kAuto : RangeMode::kUser);
  // Undoing a pass of a retake restarts the profiler, and a rewound profiler's ranges would then have other names.
  if (request.replayed && !scheduler_.mode_of(request.work) && !results_.is_retake(request.work)) profiler().rewind();
  // Under application replay the passes have to come in order, one in each run.
  const auto cheap_pass = rank_.settings().is_app_replay() ? std::nullopt : profiler().cheap_pass(mode);
  const PassScheduler::Pass pass = scheduler_.begin(request.work, mode, cheap_pass, plan_batch(request));
  try {
    retry_while_busy([&] { start_profiler(pass, request.work); });
  } catch (const CounterError& error) {
    profiler().disable();
    if (error.cause != CounterError::Cause::kOther || !another_pass_works(pass)) {
      apply(scheduler_.discard(true));
      note_refusal(error);
      return false;
    }
    pass_.failure = error.what();
    return true;
  }
  counters_->pass_started(mode);
  if (mode == RangeMode::kUser) pass_.user_timer = gpu_.start_timer(request.stream);
  return true;
}

bool Collector::another_pass_works(PassScheduler::Pass pass) {
  if (any_pass_worked_ || counter_passes() < 2) return any_pass_worked_;
  pass.index = (pass.index + 1) % counter_passes();
  std::optional<CounterImage> scratch;
  try {
    profiler().start(pass, scratch.emplace(profiler().blank_image(pass.launches)));
    profiler().stop(*scratch);
    any_pass_worked_ = true;
  } catch (const CounterError&) {
    // The GPU refuses every pass.
  }
  profiler().disable();
  return any_pass_worked_;
}

void Collector::retry_while_busy(const std::function<void()>& start) {
  const Instant give_up = Clock::now() + (refusal_.empty() ? kBusyGrace : 0s);
  while (true) {
    try {
      return start();
    } catch (const CounterError& error) {
      if (error.cause != CounterError::Cause::kBusy || Clock::now() >= give_up) throw;
      profiler().disable();
      std::this_thread::sleep_for(50ms);
    }
  }
}

void Collector::start_profiler(const PassScheduler::Pass& pass, WorkKey work) {
  pass_.backup.clear();
  if (!images_.contains(pass.batch)) images_.emplace(pass.batch, profiler().blank_image(pass.launches));
  const CounterImage& image = images_.at(pass.batch);
  if (const auto resumed = resumed_images_.extract(work)) {
    if (resumed.mapped().size() != image.bytes().size())
      throw std::runtime_error("an earlier run collected other counters");
    std::ranges::copy(resumed.mapped(), image.bytes().begin());
    any_pass_worked_ = true;
  }
  // CUPTI adds every pass to the image, spoiled or not, and other kernels often spoil a user range.
  if (pass.mode == RangeMode::kUser || (pass.launches == 1 && results_.is_retake(work)))
    pass_.backup.assign(image.bytes().begin(), image.bytes().end());
  profiler().start(pass, image);
  any_pass_worked_ = true;
}

void Collector::note_refusal(const CounterError& error) {
  refusal_ = error.reason;
  retry_at_ = error.cause == CounterError::Cause::kBusy ? Clock::now() + kBusyRetryInterval : Instant::max();
  rank_.tell(Notice::Level::kDegraded, fmt::format("{}, GPU {}: {}. The run goes on with timing only. {}",
                                                   rank_.name_and_host(), gpu_.device().index, refusal_, error.remedy));
}

void Collector::restart_timer() {
  if (pass_.user_timer) pass_.user_timer->restart();
}

void Collector::launch_returned(bool succeeded) {
  if (std::exchange(is_only_timing_, false)) return results_.timed_launch_returned();
  if (pass_.user_timer && !pass_.launches.back().begins_range) pass_.user_timer->launched();
  if (succeeded) return;
  pass_.spoiled = true;
  pass_.failed_launch = pass_.launches.back().work;
}

void Collector::end_range() {
  if (pass_.user_timer) pass_.user_timer->range_ended();
}

void Collector::check_range_contents(uint64_t contents) {
  const WorkKey work = pass_.launches.front().work;
  Result& result = results_.edit(work);
  const bool first = is_sampling() ? result.passes_done == 0 : scheduler_.open_pass().value().first;
  if (first && result.contents != contents && result.progress.sampler_passes > 0 && !rank_.settings().is_app_replay()) {
    // The warp samples are of a range that held other launches, as a first step often does.
    result.passes_done -= std::exchange(result.progress.sampler_passes, 0);
    result.code.clear();
  }
  if (first) result.contents = contents;
  pass_.diverged = result.contents != contents;
}

bool Collector::close_pass() {
  const bool completed = is_sampling() ? close_sampler() : close_counters();
  if (const auto work = pass_.failed_launch; work && results_.contains(*work))
    results_.fail(*work, "the launch failed");
  forget_dropped();
  if (rank_.settings().is_app_replay()) suspend(pass_.launches.front().work);
  pass_ = {};
  return completed;
}

std::optional<size_t> Collector::stop_profiler(const PassScheduler::Pass& pass) {
  if (!pass_.failure.empty()) return std::nullopt;
  std::optional<size_t> ranges;
  try {
    ranges = profiler().stop(images_.at(pass.batch));
  } catch (const CounterError& error) {
    // A pass that could be started may fail just once, as after a module has been patched for instruction counts.
    pass_.is_lost = lost_passes_.insert(pass.index).second && !rank_.settings().is_app_replay();
    pass_.failure = error.what();
  }
  gpu_.throw_if_faulted();
  if (!ranges) profiler().disable();
  counters_->pass_stopped(pass.mode);
  return ranges;
}

bool Collector::close_counters() {
  const PassScheduler::Pass pass = scheduler_.open_pass().value();
  const size_t launches = pass_.launches.size();
  const size_t ranges = stop_profiler(pass).value_or(launches);
  if (!has_auto_ranges_ && counters_->plan().auto_ranges == AutoRanges::kToWatch && pass.mode == RangeMode::kAuto &&
      pass_.is_sound() && pass_.failure.empty()) {
    note_auto_ranges(ranges >= launches);
  }
  // Counters land by position, so one range too many or too few would give them to the wrong kernel.
  const bool sound = pass_.is_sound() && (pass.first ? ranges == launches : ranges >= launches);
  std::vector<std::optional<double>> durations_ns;
  durations_ns.reserve(launches);
  for (const PassRequest& launch : pass_.launches) {
    durations_ns.push_back(pass_.user_timer ? pass_.user_timer->elapsed_ns()
                                            : counters_->take_duration_ns(launch.correlation_id, launch.symbol));
  }
  if (!sound) {
    discard(pass);
    return false;
  }
  const WorkKey work = pass_.launches.front().work;
  const bool is_judged = launches == 1 && !pass_.backup.empty() && results_.is_retake(work);
  const auto verdict = is_judged ? results_.judge(work, pass.index, durations_ns.front()) : Retake::Decision::kKeep;
  if (verdict != Retake::Decision::kKeep) {
    restore_image(pass);
    apply(scheduler_.discard(verdict == Retake::Decision::kUndo));
    return verdict == Retake::Decision::kGiveUp;
  }
  const PassScheduler::Outcome outcome = scheduler_.finish();
  record(pass, outcome, durations_ns);
  apply(outcome);
  return outcome.retired.has_value();
}

void Collector::report_fault() noexcept try {
  const auto fault = pass_.launches.empty() ? std::nullopt : gpu_.fault();
  if (!fault || !results_.contains(pass_.launches.back().work)) return;
  const WorkKey work = pass_.launches.back().work;
  const uint32_t pass = is_sampling() ? 0 : scheduler_.open_pass().value().index;
  PassFault news = describe_fault(rank_.name(), results_.at(work), *fault, samplers_->running(), *counters_, pass);
  results_.fail(work, "the kernel failed with " + fault->error);
  rank_.send(std::move(news));
} catch (const std::exception&) {
  // The failure that led here is reported anyway.
}

void Collector::restore_image(const PassScheduler::Pass& pass) {
  if (!pass_.backup.empty()) std::ranges::copy(pass_.backup, images_.at(pass.batch).bytes().begin());
  profiler().disable();  // The profiler has moved on to the next pass, and its count of ranges may be off as well.
}

void Collector::discard(const PassScheduler::Pass& pass) {
  restore_image(pass);
  int misses = 0;
  for (const PassRequest& launch : pass_.launches) {
    if (results_.contains(launch.work)) misses = results_.miss(launch.work, pass_.flaw());
  }
  // It may be the earlier passes that were the odd ones, as a first step often is.
  const bool start_over = pass_.diverged && (misses >= kMissesBeforeChange ||
                                             results_.at(pass_.launches.front().work).progress.counter_passes == 1);
  const bool is_restored = !pass_.backup.empty() && !pass_.failed_launch;
  apply(scheduler_.discard(is_restored && (!start_over || rank_.settings().is_app_replay())));
}

bool Collector::is_time_sliced(const PassRequest& launch, const Result& result) const {
  const std::vector<double> durations = pass_durations(result);
  if (durations.empty() || std::ranges::max(durations) < kShortestSlicedNs) return false;
  const Metric* clock = result.find(kDramClock);
  const double* hertz = clock != nullptr ? std::get_if<double>(&clock->value) : nullptr;
  const double stated_hz = counters_->plan().memory_clock_hz;
  return hertz != nullptr && stated_hz > 0 ? *hertz < kLeastShareOfClock * stated_hz : launch.may_be_sliced;
}

const char* Collector::why_withheld(const std::string& metric, const Result& result,
                                    std::optional<double> duration_ns) const {
  // CUPTI cannot patch the kernels of a graph, and gives 0 for such metrics.
  if ((pass_.holds_graph || result.workload == Workload::kGraph) && needs_patching(metric)) return kNoPatchedGraphs;
  if (lacks_auto_ranges() && duration_ns < kShortestInUserRangeNs && depends_on_elapsed_time(metric))
    return kCountsOverhead;
  if (!counts_idle_sms(metric)) return nullptr;
  const auto sms = result.number("launch__sm_count");
  return sms && sms < result.number("device__attribute_multiprocessor_count") ? kCountsOtherSms : nullptr;
}

void Collector::record(const PassScheduler::Pass& pass, const PassScheduler::Outcome& outcome,
                       std::span<const std::optional<double>> durations_ns) {
  const Settings& settings = rank_.settings();
  const bool complete = outcome.passes_done == counter_passes();
  if (!pass_.failure.empty())
    rank_.tell(Notice::Level::kWarning, "A pass gave nothing: " + pass_.failure + ". The other metrics are kept.");
  const auto image = images_.contains(pass.batch) ? images_.at(pass.batch).bytes() : std::span<uint8_t>();
  for (const size_t range : outcome.advanced) {
    const PassRequest& launch = pass_.launches[range];
    if (!results_.contains(launch.work)) continue;  // An earlier launch of this pass has completed its stand-in.
    Result& result = results_.edit(launch.work);
    if (!pass_.failure.empty()) result.progress.failed_pass = "its pass failed (" + pass_.failure + ")";
    PassRecord sample{launch.index, pass.index, durations_ns[range]};
    if (settings.is_app_replay() && !complete) save_for_next_run(result, outcome.passes_done, image);
    std::vector<Metric> values;
    if (pass_.failure.empty())
      values = counters_->evaluate(image, range, complete && result.progress.failed_pass.empty());
    if (completes_patched_metric(result, values)) sample.duration_ns.reset();
    for (Metric& value : values) {
      if (const char* reason = why_withheld(value.name, result, durations_ns[range]))
        value = {value.name, value.unit, {}, reason};
      if (settings.metric_groups > 1) value.rank = rank_.process().rank;
    }
    results_.advance(launch.work, outcome.passes_done, pass.mode, sample, std::move(values), launch.traits);
    result.time_sliced = is_time_sliced(launch, result);
    results_.passed(launch.work);
  }
}

void Collector::save_for_next_run(const Result& result, uint32_t passes_done, std::span<const uint8_t> image) {
  if (image.size() <= limits::kSavedCountersBytes)
    return rank_.send(SavedCounters{result.slot, passes_done, {image.begin(), image.end()}});
  rank_.tell(Notice::Level::kError,
             "These metrics have too many counters to carry from one run of the program to the next. Ask for "
             "fewer, or use another --replay-mode.");
}

void Collector::apply(const PassScheduler::Outcome& outcome) {
  for (const WorkKey work : outcome.restarted) {
    if (results_.contains(work)) results_.restart(work);
  }
  if (outcome.retired) images_.erase(*outcome.retired);
}

}  // namespace prof
