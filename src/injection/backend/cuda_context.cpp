#include "injection/backend/cuda_context.h"

#include "base/poll.h"
#include "injection/backend/cupti_counters.h"
#include "injection/backend/launch_stats.h"
#include "injection/cuda/api.h"
#include "injection/cuda/kernel_timer.h"
#include "injection/snapshot/snapshot.h"

namespace prof {
namespace {

class EventTimer : public StreamTimer {
 public:
  EventTimer(CUcontext context, CUstream stream) : context_(context), stream_(stream) { EventTimer::restart(); }

  void restart() override { PROF_CALL(cuEventRecord, before_.get(), stream_); }
  void launched() override {
    PROF_CALL(cuEventRecord, after_.get(), stream_);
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

/// Once a kernel has faulted, every call in its context returns that error. Making an event is one that never waits.
CUresult sticky_error() {
  CUevent event = nullptr;
  const CUresult state = api().cuEventCreate(&event, CU_EVENT_DISABLE_TIMING);
  if (state == CUDA_SUCCESS) api().cuEventDestroy(event);
  return state;
}

class CudaContext : public GpuContext {
 public:
  CudaContext(CUcontext handle, Rank& rank) : handle_(handle), rank_(rank) {}

  CUcontext handle() const override { return handle_; }
  std::shared_ptr<void> make_current() override { return std::make_shared<ContextScope>(handle_); }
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
    const std::shared_ptr<CUevent_st> event = make_event(CU_EVENT_DISABLE_TIMING);
    PROF_CALL(cuEventRecord, event.get(), stream);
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
  CUstream own_stream() override { return hasher_.stream(); }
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
  DeviceHasher hasher_;
  Snapshot snapshot_{hasher_};
};

}  // namespace

std::unique_ptr<GpuContext> make_cuda_context(CUcontext handle, Rank& rank) {
  return std::make_unique<CudaContext>(handle, rank);
}

}  // namespace prof
