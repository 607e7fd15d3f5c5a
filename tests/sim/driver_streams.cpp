// The simulated driver: streams and events.

#include <algorithm>
#include <atomic>
#include <chrono>
#include <memory>

#include "machine.h"

struct CUevent_st {
  std::vector<std::pair<CUstream, uint64_t>> awaited;
  bool has_timing = true;
  std::shared_ptr<std::atomic<double>> time;  ///< By its context's clock.
  sim::Capture capture;
};

namespace {

constexpr double kLaunchOverheadNs = 5000;

void mark(CUevent_st& event, CUcontext context, CUstream stream) {
  const auto stamp = [time = event.time, context] {
    for (double seen = *time; !time->compare_exchange_weak(seen, std::max(seen, context->clock_ns.load()));) {
    }
  };
  const bool is_idle = stream->reached(stream->last_ticket());
  if (is_idle) stamp();
  event.awaited.emplace_back(stream, event.has_timing && !is_idle ? stream->enqueue(stamp) : stream->last_ticket());
}

}  // namespace

CUresult cuStreamCreate(CUstream* stream, unsigned /*flags*/) {
  *stream = sim::current_context()->create_stream();
  sim::announce(CUPTI_CBID_RESOURCE_STREAM_CREATED, sim::current_context(), nullptr, *stream);
  return CUDA_SUCCESS;
}

CUresult cuStreamIsCapturing(CUstream stream, CUstreamCaptureStatus* status) {
  const bool capturing = sim::current_context()->resolve(stream)->capture.graph != nullptr;
  *status = capturing ? CU_STREAM_CAPTURE_STATUS_ACTIVE : CU_STREAM_CAPTURE_STATUS_NONE;
  return CUDA_SUCCESS;
}

CUresult cuStreamSynchronize(CUstream handle) {
  CUstream stream = sim::current_context()->resolve(handle);
  stream->wait(stream->last_ticket());
  return CUDA_SUCCESS;
}

CUresult cuStreamWaitEvent(CUstream handle, CUevent event, unsigned /*flags*/) {
  CUstream stream = sim::current_context()->resolve(handle);
  if (event->capture.graph != nullptr) {
    stream->capture.graph = event->capture.graph;
    stream->capture.latest.insert(stream->capture.latest.end(), event->capture.latest.begin(),
                                  event->capture.latest.end());
  }
  for (const auto& awaited : event->awaited) stream->enqueue([awaited] { awaited.first->wait(awaited.second); });
  return CUDA_SUCCESS;
}

CUresult cuThreadExchangeStreamCaptureMode(CUstreamCaptureMode* mode) {
  static thread_local CUstreamCaptureMode current = CU_STREAM_CAPTURE_MODE_GLOBAL;
  std::swap(current, *mode);
  return CUDA_SUCCESS;
}

CUresult cuCtxSynchronize() {
  return sim::traced(CUPTI_DRIVER_TRACE_CBID_cuCtxSynchronize, nullptr, [](uint32_t) {
    sim::current_context()->synchronise();
    return CUDA_SUCCESS;
  });
}

CUresult cuEventCreate(CUevent* event, unsigned flags) {
  if (const CUresult error = sim::profiler_state().fatal_error; error != CUDA_SUCCESS) return error;
  *event = new CUevent_st{.has_timing = (flags & CU_EVENT_DISABLE_TIMING) == 0};
  return CUDA_SUCCESS;
}

CUresult cuEventDestroy(CUevent event) {
  delete event;
  return CUDA_SUCCESS;
}

CUresult cuEventRecord(CUevent event, CUstream handle) {
  CUstream stream = sim::current_context()->resolve(handle);
  event->awaited.clear();
  event->capture = stream->capture;
  if (stream->capture.graph != nullptr) return CUDA_SUCCESS;
  event->time = std::make_shared<std::atomic<double>>();
  mark(*event, sim::current_context(), stream);
  return CUDA_SUCCESS;
}

CUresult cuCtxRecordEvent(CUcontext context, CUevent event) {
  event->awaited.clear();
  event->time = std::make_shared<std::atomic<double>>();
  for (CUstream stream : context->streams()) {
    if (stream->capture.graph != nullptr) return CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED;
    mark(*event, context, stream);
  }
  return CUDA_SUCCESS;
}

CUresult cuEventQuery(CUevent event) {
  for (const auto& [stream, ticket] : event->awaited) {
    if (!stream->reached(ticket)) return CUDA_ERROR_NOT_READY;
  }
  return sim::profiler_state().fatal_error;
}

CUresult cuEventElapsedTime(float* milliseconds, CUevent start, CUevent end) {
  if (!start->time || !end->time) return CUDA_ERROR_INVALID_HANDLE;
  if (cuEventQuery(start) != CUDA_SUCCESS || cuEventQuery(end) != CUDA_SUCCESS) return CUDA_ERROR_NOT_READY;
  *milliseconds = static_cast<float>((*end->time - *start->time + kLaunchOverheadNs) / 1e6);
  return CUDA_SUCCESS;
}
