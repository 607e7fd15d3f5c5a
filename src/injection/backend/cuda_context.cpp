#include "injection/backend/cuda_context.h"

#include <algorithm>
#include <map>

#include "base/poll.h"
#include "chips/counter_config.h"
#include "injection/backend/launch_stats.h"
#include "injection/backend/range_session.h"
#include "injection/cuda/api.h"
#include "injection/cuda/kernel_timer.h"
#include "injection/cuda/other_tools.h"
#include "injection/samplers/cubin_keeper.h"
#include "injection/samplers/samplers.h"
#include "injection/snapshot/snapshot.h"

namespace prof {
namespace {

class EventTimer : public StreamTimer {
 public:
  EventTimer(CUcontext context, CUstream stream) : context_(context), stream_(stream) { EventTimer::restart(); }

  void restart() override { record_event(before_.get(), stream_); }
  void launched() override {
    record_event(after_.get(), stream_);
    has_end_ = true;
  }
  void range_ended() override {
    if (!std::exchange(has_end_, true)) PROF_CALL(cuCtxRecordEvent, context_, after_.get());
  }
  bool finished() const override { return has_end_ && api().cuEventQuery(after_.get()) != CUDA_ERROR_NOT_READY; }
  std::optional<double> elapsed_ns() const override {
    float milliseconds = 0;
    if (!has_end_ || api().cuEventElapsedTime(&milliseconds, before_.get(), after_.get()) != CUDA_SUCCESS)
      return std::nullopt;
    return 1e6 * milliseconds;
  }

 private:
  CUcontext context_;
  CUstream stream_;
  CudaEvent before_ = make_event(CU_EVENT_DEFAULT);
  CudaEvent after_ = make_event(CU_EVENT_DEFAULT);
  bool has_end_ = false;
};

AutoRanges expected_auto_ranges() {
  if (cupti_version() < kCupti13) return AutoRanges::kToProbe;
  if (cupti_version() < kCupti13Dot2) return AutoRanges::kPresent;
  int driver = 0;
  PROF_CALL(cuDriverGetVersion, &driver);
  return driver < kDriverOfCuda13Dot2 ? AutoRanges::kAbsent : AutoRanges::kToWatch;
}

/// The CounterBackend of one context, on CUPTI's range profiler and its three samplers.
class CuptiCounters : public CounterBackend {
 public:
  /// Plans the metrics of the rank's settings for the device's chip. Throws CuptiError or CounterError.
  CuptiCounters(CUcontext context, int device, Rank& rank)
      : context_(context),
        rank_(rank),
        config_(chip_of(device), rank.settings().section_metrics, rank.settings().named_metrics,
                {rank.process().rank % rank.settings().metric_groups, rank.settings().metric_groups}),
        timeline_(config_.chip(), rank.settings()),
        session_(context, device, config_),
        plan_{config_.chip(), config_.passes()} {
    plan_metrics();
    plan_samplers(device);
    if (int khz = 0; api().cuDeviceGetAttribute(&khz, CU_DEVICE_ATTRIBUTE_MEMORY_CLOCK_RATE, device) == CUDA_SUCCESS)
      plan_.memory_clock_hz = 1e3 * khz;
    plan_.auto_ranges = expected_auto_ranges();
  }

  const CounterPlan& plan() const override { return plan_; }
  RangeProfiler& range_profiler() override { return session_; }
  void require_counters() override try {
    PROF_PARAMS_UP_TO(CUpti_Profiler_GetCounterAvailability_Params, request, pCounterAvailabilityImage,
                      .ctx = context_);
    PROF_CALL(cuptiProfilerGetCounterAvailability, &request);
    std::vector<uint8_t> image(request.counterAvailabilityImageSize);
    request.pCounterAvailabilityImage = image.data();
    PROF_CALL(cuptiProfilerGetCounterAvailability, &request);
  } catch (const CuptiError& error) {
    if (explain(error).cause != CounterError::Cause::kOther) throw explain(error);
  }

  std::vector<Metric> evaluate(std::span<const uint8_t> image, size_t range, bool has_all_passes) const override {
    return config_.evaluate(image, range, has_all_passes);
  }
  std::vector<std::string> metrics_of_pass(uint32_t pass) const override {
    std::vector<std::string> names = metrics_by_pass(config_).at(pass);
    for (std::string& name : names) name = name.substr(0, name.find(' '));
    return names;
  }

  void pass_started(RangeMode mode) override {
    if (mode == RangeMode::kAuto) activity_timer::start(context_);
  }
  void pass_stopped(RangeMode mode) override {
    if (mode == RangeMode::kAuto) activity_timer::stop(context_);
    notice_activity_client(rank_);
  }
  std::optional<double> take_duration_ns(uint32_t correlation_id, uint64_t symbol) override {
    return activity_timer::take_ns(correlation_id, symbol);
  }
  void send_module(uint32_t checksum) override {
    // In a capture the head asks one rank for it.
    if (!rank_.settings().is_capture()) CubinKeeper::instance().send_once(checksum, rank_);
  }

 private:
  void plan_metrics() {
    for (const std::string& name : config_.set_aside())
      plan_.metrics.push_back({.name = name, .reason = kLinkMetricsReason});
    for (const auto& metrics : {config_.metrics(), config_.left_to_others(), timeline_.left_out()})
      plan_.metrics.insert(plan_.metrics.end(), metrics.begin(), metrics.end());
    plan_.unknown = config_.unknown();
    for (const std::string& name : timeline_.unknown()) {
      if (std::ranges::count(rank_.settings().named_metrics, name) > 0) plan_.unknown.push_back(name);
    }
  }

  void plan_samplers(int device) {
    const Settings& settings = rank_.settings();
    if (settings.wants(SamplerKind::kWarpSampling)) {
      plan_.samplers.push_back(make_warp_sampler(context_, settings.sampling));
      plan_.leading_samplers = 1;
    }
    for (size_t group = 0; group < timeline_.groups().size(); ++group)
      plan_.samplers.push_back(make_timeline_sampler(device, timeline_, group, settings.sampling));
    if (settings.wants(SamplerKind::kInstructionCounts))
      plan_.samplers.push_back(make_instruction_counter(context_, device, plan_.chip));
  }

  CUcontext context_;
  Rank& rank_;
  CounterConfig config_;
  TimelineConfig timeline_;
  RangeSession session_;
  CounterPlan plan_;
};

/// Once a kernel has faulted, every call in its context returns that error. Making an event is one that never waits.
CUresult sticky_error() {
  CUevent event = nullptr;
  const CUresult state = api().cuEventCreate(&event, CU_EVENT_DISABLE_TIMING);
  if (state == CUDA_SUCCESS) api().cuEventDestroy(event);
  return state;
}

/// A hasher's stream and module last as long as their context, so each capture takes over those of the last.
DeviceHasher& hasher_of(uint32_t context) {
  static Mutex mutex{LockLevel::kLeaf};
  static auto& hashers = *new std::map<uint32_t, DeviceHasher>();
  const std::lock_guard lock(mutex);
  return hashers[context];
}

class CudaContext : public GpuContext {
 public:
  CudaContext(CUcontext handle, uint32_t id, Rank& rank) : handle_(handle), rank_(rank), hasher_(hasher_of(id)) {}

  CUcontext handle() const override { return handle_; }
  ContextScope make_current() override { return push_context(handle_); }
  int device_index() override {
    CUdevice index = 0;
    PROF_CALL(cuCtxGetDevice, &index);
    return index;
  }
  const Device& device() override { return stats().device(); }
  bool is_simulated() const override { return api().simulated; }
  std::vector<Metric> launch_metrics(const LaunchCall& call) override { return stats().measure(call); }

  bool wait_until_idle(Duration timeout) override {
    if (!idle_event_) idle_event_ = make_event(CU_EVENT_DISABLE_TIMING);
    CUevent event = idle_event_->get();
    PROF_CALL(cuCtxRecordEvent, handle_, event);
    CUresult state = CUDA_SUCCESS;
    const bool idle = poll_until([&] { return (state = api().cuEventQuery(event)) != CUDA_ERROR_NOT_READY; }, timeout);
    if (idle) check(state, "a kernel of the program");
    return idle;
  }
  std::function<bool()> mark(CUstream stream) override {
    const std::shared_ptr<CUevent_st> event = mark_stream(stream);
    return [event] { return api().cuEventQuery(event.get()) != CUDA_ERROR_NOT_READY; };
  }
  std::unique_ptr<StreamTimer> start_timer(CUstream stream) override {
    return std::make_unique<EventTimer>(handle_, stream);
  }

  std::optional<GpuFault> fault() override {
    const CUresult error = sticky_error();
    if (error == CUDA_SUCCESS) return std::nullopt;
    return GpuFault{name_of(error), error == CUDA_ERROR_LAUNCH_TIMEOUT};
  }
  void throw_if_faulted() override { check(sticky_error(), "a kernel of the program"); }

  std::unique_ptr<CounterBackend> open_counters() override try {
    return std::make_unique<CuptiCounters>(handle_, device().index, rank_);
  } catch (const CuptiError& error) {
    throw explain(error);
  }

  Snapshot& snapshot() override { return snapshot_; }
  CUstream own_stream() override {
    const ContextScope scope = make_current();  // A stream that is made in a green context dies with it.
    return hasher_.stream();
  }
  void flush_caches() override { hasher_.flush_caches(device().index); }
  void free_device_memory() override {
    snapshot_.free_device();
    hasher_.free();
  }
  void free_host_memory() override { snapshot_.free_host(); }
  void close() override { idle_event_.reset(); }

 private:
  const LaunchStats& stats() { return stats_ ? *stats_ : stats_.emplace(); }

  CUcontext handle_;
  Rank& rank_;
  std::optional<LaunchStats> stats_;
  std::optional<CudaEvent> idle_event_;
  DeviceHasher& hasher_;
  Snapshot snapshot_{hasher_};
};

}  // namespace

std::unique_ptr<GpuContext> make_cuda_context(CUcontext handle, uint32_t id, Rank& rank) {
  return std::make_unique<CudaContext>(handle, id, rank);
}

}  // namespace prof
