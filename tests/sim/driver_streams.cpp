// The simulated driver: streams and events.

#include <atomic>
#include <chrono>
#include <memory>

#include "machine.h"

struct CUevent_st {
  std::vector<std::pair<CUstream, uint64_t>> awaited;
  std::shared_ptr<std::chrono::steady_clock::time_point> time;
  sim::Capture capture;
};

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

CUresult cuEventCreate(CUevent* event, unsigned /*flags*/) {
  if (const CUresult error = sim::profiler_state().fatal_error; error != CUDA_SUCCESS) return error;
  *event = new CUevent_st();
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
  event->time = std::make_shared<std::chrono::steady_clock::time_point>();
  event->awaited = {{stream, stream->enqueue([time = event->time] { *time = std::chrono::steady_clock::now(); })}};
  return CUDA_SUCCESS;
}

CUresult cuCtxRecordEvent(CUcontext context, CUevent event) {
  event->awaited.clear();
  for (CUstream stream : context->streams()) {
    if (stream->capture.graph != nullptr) return CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED;
    event->awaited.emplace_back(stream, stream->last_ticket());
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
  *milliseconds = std::chrono::duration<float, std::milli>(*end->time - *start->time).count();
  return CUDA_SUCCESS;
}
