#include "injection/backend/cuda_context.h"

#include "base/poll.h"
#include "injection/backend/counter_error.h"
#include "injection/backend/cupti_counters.h"
#include "injection/cuda/api.h"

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

}  // namespace

std::shared_ptr<void> CudaContext::make_current() { return std::make_shared<ContextScope>(handle_); }

int CudaContext::device_index() {
  CUdevice index = 0;
  PROF_CALL(cuCtxGetDevice, &index);
  return index;
}

bool CudaContext::is_simulated() const { return api().simulated; }

bool CudaContext::wait_until_idle(Duration timeout) {
  if (!idle_event_) idle_event_ = make_event(CU_EVENT_DISABLE_TIMING);
  CUevent event = idle_event_->get();
  PROF_CALL(cuCtxRecordEvent, handle_, event);
  CUresult state = CUDA_SUCCESS;
  const bool idle = poll_until([&] { return (state = api().cuEventQuery(event)) != CUDA_ERROR_NOT_READY; }, timeout);
  if (idle) check(state, "a kernel of the program");
  return idle;
}

std::function<bool()> CudaContext::mark(CUstream stream) {
  const std::shared_ptr<CUevent_st> event = make_event(CU_EVENT_DISABLE_TIMING);
  PROF_CALL(cuEventRecord, event.get(), stream);
  return [event] { return api().cuEventQuery(event.get()) != CUDA_ERROR_NOT_READY; };
}

std::unique_ptr<StreamTimer> CudaContext::start_timer(CUstream stream) {
  return std::make_unique<EventTimer>(handle_, stream);
}

std::optional<GpuFault> CudaContext::fault() {
  const CUresult error = sticky_error();
  if (error == CUDA_SUCCESS) return std::nullopt;
  return GpuFault{name_of(error), error == CUDA_ERROR_LAUNCH_TIMEOUT};
}

void CudaContext::throw_if_faulted() { check(sticky_error(), "a kernel of the program"); }

std::unique_ptr<CounterBackend> CudaContext::open_counters() try {
  return std::make_unique<CuptiCounters>(handle_, device().index, rank_);
} catch (const CuptiError& error) {
  throw explain(error);
}

void CudaContext::free_device_memory() {
  snapshot_.free_device();
  hasher_.free();
}

}  // namespace prof
