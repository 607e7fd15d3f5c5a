#include "injection/trace_sampler.h"

#include <fmt/format.h>
#include <unistd.h>

#include "base/log.h"
#include "base/text.h"
#include "injection/backend/launch_stats.h"
#include "injection/backend/range_session.h"
#include "injection/samplers/pm_session.h"
#include "injection/support/published.h"
#include "injection/support/threads.h"
#include "injection/trace/sample_log.h"
#include "model/limits.h"

namespace prof {
namespace {

using namespace std::chrono_literals;

/// Twice this interval makes the fit of a transformer clearly worse. A shorter one may be more than a core can read.
constexpr uint64_t kTraceIntervalNs = 200'000;
/// What does not fit into the image is lost, so it is read when an eighth full. Clearing a larger one takes too long.
constexpr size_t kImageSamples = 2048;
constexpr size_t kSamplesInRound = kImageSamples / 8;
constexpr Duration kLongestRound = 50ms;
constexpr Duration kPreparationLimit = 3s;
constexpr Duration kFinishLimit = 5s;
/// A sampler that has lost the race for the counters reports no error, and gives no samples.
constexpr Duration kLongestSilence = 2s;
constexpr const char* kSilence = "no samples came, as happens when another process holds the counters";
constexpr int kMostOverflows = 3;

/// Throws CuptiError if another process has the counters, or if this user may not read them.
void require_free_counters(int device) try {
  PROF_PARAMS(CUpti_PmSampling_GetCounterAvailability_Params, request, .deviceIndex = static_cast<size_t>(device));
  PROF_CALL(cuptiPmSamplingGetCounterAvailability, &request);
  std::vector<uint8_t> image(request.counterAvailabilityImageSize);
  request.pCounterAvailabilityImage = image.data();
  PROF_CALL(cuptiPmSamplingGetCounterAvailability, &request);
} catch (const CuptiError& error) {
  if (explain(error).cause != CounterError::Cause::kOther) throw;
  PROF_DEBUG("Sampling goes ahead although {}.", error.what());
}

Published<TraceSampler> sampler_to_finish;

/// Ends the sampler before the exit handlers that CUPTI has registered so far. The agent's own handler comes before
/// this one, unless the set-up took so long that the first launch went ahead without it.
void finish_at_exit(TraceSampler& sampler) {
  sampler_to_finish.publish(&sampler);
  static const pid_t owner = getpid();
  [[maybe_unused]] static const int registered = std::atexit([] {
    if (const auto latest = sampler_to_finish.use(); latest && getpid() == owner) latest->finish();
  });
}

}  // namespace

/// The work of one GPU's thread, which makes all of the CUPTI calls for that GPU.
class TraceSampler::Reader {
 public:
  Reader(TraceSampler& owner, Gpu& gpu)
      : owner_(owner),
        rank_(owner.rank_),
        gpu_(gpu),
        state_{.device = static_cast<uint32_t>(gpu.device),
               .interval_ns = rank_.settings().sampling.pm_interval_ns.value_or(kTraceIntervalNs)} {}

  void run() {
    const ReentryGuard guard;
    try {
      read_or_explain();
    } catch (const std::exception& error) {
      PROF_DEBUG("The sampler of GPU {} could not say why it has ended: {}.", gpu_.device, error.what());
    }
    // The program may have called cuptiFinalize, which leaves the sampling object dangling.
    if (session_ && owner_.subscription_.is_attached()) release();
    owner_.set_phase(gpu_, Phase::kEnded);
  }

 private:
  void read_or_explain() {
    std::string remedy;
    try {
      prepare();
      finish_at_exit(owner_);
      read_until_end();
    } catch (const CuptiError& error) {
      const CounterError explained = explain(error);
      state_.problem = explained.reason;
      if (explained.cause == CounterError::Cause::kPermission) remedy = " " + explained.remedy;
    } catch (const std::exception& error) {
      state_.problem = error.what();
    }
    send();
    const int64_t covered_ns = log_ ? log_->covered_ns() : 0;
    PROF_DEBUG("Sampled GPU {} for {} ns and lost {} ns. Reading took {} ns.", gpu_.device, covered_ns, state_.lost_ns,
               to_nanoseconds(busy_));
    if (!state_.problem.empty()) {
      const std::string from =
          covered_ns > 0 ? fmt::format(" after {:.3g} s", 1e-9 * static_cast<double>(covered_ns)) : "";
      warn(fmt::format("is traced without counters{}: {}.{}", from, state_.problem, remedy));
    }
    if (const int64_t all_ns = covered_ns + state_.lost_ns; 100 * state_.lost_ns > all_ns) {
      warn(
          fmt::format("lost {}% of its counter samples, which were not read in time. Raise --pm-sampling-interval, or "
                      "give the rank another core.",
                      100 * state_.lost_ns / all_ns));
    }
  }

  void release() {
    try {
      if (std::exchange(is_on_, false)) session_->stop();
    } catch (const std::exception& error) {
      PROF_DEBUG("The sampler of GPU {} did not stop: {}.", gpu_.device, error.what());
    }
    session_->disable();
  }

  void warn(const std::string& text) {
    rank_.tell(Notice::Level::kWarning, fmt::format("{}, GPU {}, {}", rank_.name_and_host(), gpu_.device, text));
  }

  void prepare() {
    const ContextScope scope = push_context(gpu_.context);
    state_.device_uuid = LaunchStats().device().uuid;
    require_counter_support(gpu_.device);
    Chip::Names wanted{std::string(kTimelinePrefix) + kSampledActivity};
    for (std::string& metric : rank_.settings().all_metrics()) wanted.push_back(std::move(metric));
    const TimelineConfig& config = config_.emplace(chip_of(gpu_.device), wanted, 1);
    if (config.groups().empty() || config.groups().front().names.at(1) != kSampledActivity)
      throw std::runtime_error("CUPTI cannot sample this GPU");
    const TimelineConfig::Group& group = config.groups().front();
    if (group.metrics.size() > limits::kSampledMetrics)
      throw std::runtime_error(fmt::format("a trace samples at most {} metrics", limits::kSampledMetrics));
    state_.metrics.assign(group.names.begin() + 1, group.names.end());
    Chip::Names lacking = config.unknown();
    for (const Metric& metric : config.left_out()) lacking.push_back(metric.name);
    if (!lacking.empty())
      warn("is traced without these counters, which it lacks or cannot sample in one pass with the rest: " +
           join(lacking, ", ") + ".");

    session_.emplace(group);
    // An interval in cycles grows as an idle GPU lowers its clock.
    log_.emplace(state_.metrics, static_cast<int64_t>(state_.interval_ns) * (session_->counts_cycles() ? 16 : 2));
    enable();
  }

  void enable() {
    require_free_counters(gpu_.device);
    session_->enable(gpu_.device, state_.interval_ns, rank_.settings().sampling.pm_buffer_bytes, kImageSamples);
  }

  void read_until_end() {
    const std::chrono::nanoseconds interval(state_.interval_ns);
    const Duration round = std::min<Duration>(kSamplesInRound * interval, kLongestRound);
    for (Instant due = Clock::now();;) {
      std::unique_lock lock(owner_.mutex_);
      owner_.changed_.wait_until(lock, due, [&] { return gpu_.has_to_end || owner_.is_recording_ != is_on_; });
      const bool ends = gpu_.has_to_end;
      const bool is_wanted = !ends && owner_.is_recording_;
      if (!is_wanted) gpu_.is_sampling = false;
      lock.unlock();
      const Instant began = Clock::now();
      due = began + round;
      if (!owner_.subscription_.is_attached()) return;
      if (is_on_ && !is_wanted) {
        std::this_thread::sleep_for(std::min<Duration>(2 * interval, kLongestRound));  // The last sample has to end.
        stop();
      } else if (is_on_) {
        drain();
      } else if (is_wanted) {
        log_->resume();
        start();
      }
      if (ends) return;
      owner_.set_phase(gpu_, Phase::kReading);
      busy_ += Clock::now() - began;
      if (is_on_ && began - last_heard_ > kLongestSilence + 4 * interval) throw std::runtime_error(kSilence);
    }
  }

  void start() {
    session_->start();
    is_on_ = true;
    last_heard_ = Clock::now();
    const std::lock_guard lock(owner_.mutex_);
    gpu_.is_sampling = true;
    owner_.changed_.notify_all();
  }

  void stop() {
    is_on_ = false;
    try {
      session_->stop();
    } catch (const CuptiError&) {
      if (log_->covered_ns() > 0) throw;
      throw std::runtime_error(kSilence);
    }
    drain();
  }

  /// Decodes once while the sampler runs, as the next round follows at once if this one was long. After Stop, it
  /// decodes until none is left.
  void drain() {
    constexpr int kMostDecodes = 8;
    for (int decodes = 0; decodes < kMostDecodes; ++decodes) {
      const PmSession::Decoded decoded = session_->decode();
      if (decoded.overflowed) return recover();
      if (decoded.samples == 0 && !decoded.filled_image) return;
      for (size_t sample = 0; sample < decoded.samples; ++sample) {
        const auto [start_ns, end_ns] = session_->span_of(sample);
        if (end_ns <= start_ns) continue;
        log_->add(static_cast<int64_t>(start_ns), static_cast<int64_t>(end_ns), session_->values_of(sample, 1));
      }
      session_->clear_image();
      if (send()) last_heard_ = Clock::now();
      if (log_->kept() >= limits::kTraceSamples) {
        throw std::runtime_error(fmt::format(
            "a report keeps {} samples of a GPU; trace less, or raise --pm-sampling-interval", limits::kTraceSamples));
      }
      if (is_on_) return;
    }
  }

  /// A sampling object never gets over a full buffer, which a process that was suspended comes back to.
  void recover() {
    if (++overflows_ > kMostOverflows || !is_on_)
      throw std::runtime_error("its samples overflowed --pm-sampling-buffer-size");
    release();
    enable();
    log_->recover();
    start();
  }

  /// Returns true if there were new samples.
  bool send() {
    if (log_) state_.lost_ns = log_->lost_ns();
    TracePart part{.process = rank_.process(), .simulated = api().simulated, .samples = {state_}};
    std::vector<SampleBlock>& blocks = part.samples.front().blocks;
    if (log_) blocks = log_->take();
    for (SampleBlock& block : blocks) block.start_ns += owner_.tracer_.cupti_offset_ns();
    const bool has_samples = !blocks.empty();
    rank_.send(std::move(part));
    return has_samples;
  }

  TraceSampler& owner_;
  Rank& rank_;
  Gpu& gpu_;
  GpuSamples state_;
  std::optional<TimelineConfig> config_;
  std::optional<PmSession> session_;
  std::optional<SampleLog> log_;
  bool is_on_ = false;
  int overflows_ = 0;
  Instant last_heard_;
  Duration busy_{};
};

// The set-up runs on the GPU's own thread so that this wait can end: it may need a GPU on which an NCCL kernel waits
// for the very launch that is held here.
void TraceSampler::add_gpu(CUcontext context) {
  CUdevice device = 0;
  PROF_CALL(cuCtxGetDevice, &device);
  std::unique_lock lock(mutex_);
  const auto samples_it = [&](const Gpu& gpu) { return gpu.device == device && !gpu.has_to_end; };
  if (is_finished_ || std::ranges::any_of(gpus_, samples_it)) return;
  Gpu& gpu = gpus_.emplace_back(Gpu{context, device});
  start_agent_thread("prof-sampler", [this, &gpu] { Reader(*this, gpu).run(); });
  changed_.wait_until(lock, Clock::now() + kPreparationLimit, [&] { return gpu.phase != Phase::kPreparing; });
}

void TraceSampler::set_phase(Gpu& gpu, Phase phase) {
  const std::lock_guard lock(mutex_);
  if (std::exchange(gpu.phase, phase) != phase) changed_.notify_all();
}

void TraceSampler::follow_window() {
  const std::lock_guard lock(mutex_);  // Two threads call this, and the older answer must not overwrite the newer.
  const bool is_recording = tracer_.expects_work(Clock::now());
  if (std::exchange(is_recording_, is_recording) != is_recording) changed_.notify_all();
}

void TraceSampler::await_start() {
  std::unique_lock lock(mutex_);
  const auto is_settled = [](const Gpu& gpu) { return gpu.is_sampling || gpu.phase != Phase::kReading; };
  changed_.wait_until(lock, Clock::now() + kPreparationLimit,
                      [&] { return !is_recording_ || std::ranges::all_of(gpus_, is_settled); });
}

bool TraceSampler::disconnect() {
  const std::lock_guard lock(mutex_);
  if (!std::ranges::all_of(gpus_, [](const Gpu& gpu) { return gpu.phase == Phase::kEnded; })) return false;
  sampler_to_finish.withdraw();
  return sampler_to_finish.is_unused();
}

void TraceSampler::finish(CUcontext context) {
  std::unique_lock lock(mutex_);
  is_finished_ = is_finished_ || context == nullptr;
  for (Gpu& gpu : gpus_) gpu.has_to_end = gpu.has_to_end || context == nullptr || gpu.context == context;
  changed_.notify_all();
  const auto is_settled = [](const Gpu& gpu) { return !gpu.has_to_end || gpu.phase == Phase::kEnded; };
  changed_.wait_until(lock, Clock::now() + kFinishLimit, [&] { return std::ranges::all_of(gpus_, is_settled); });
}

}  // namespace prof
