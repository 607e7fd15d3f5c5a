// The simulated CUPTI: callbacks and activity records.

#include <atomic>
#include <chrono>
#include <cstring>
#include <map>
#include <set>
#include <utility>

#include "counters.h"

namespace {

std::atomic<CUpti_CallbackFunc> subscriber = nullptr;
void* subscriber_data = nullptr;
std::array<std::array<std::atomic<bool>, sim::kBindAddressV2 + 1>, 2> enabled{};

auto& switches(CUpti_CallbackDomain domain) { return enabled[domain == CUPTI_CB_DOMAIN_RESOURCE ? 1 : 0]; }

void deliver(CUpti_CallbackDomain domain, CUpti_CallbackId id, const void* data) {
  const CUpti_CallbackFunc callback = subscriber;
  if (callback != nullptr && switches(domain).at(id)) callback(subscriber_data, domain, id, data);
}

struct Activity {
  std::mutex mutex;
  std::set<CUcontext> contexts;
  uint64_t clock = 0;
  std::vector<CUpti_ActivityKernel9> records;  ///< A copy's record fills the start of an entry.
  std::map<uint32_t, uint64_t> stream_ends;
  CUpti_BuffersCallbackRequestFunc request = nullptr;
  CUpti_BuffersCallbackCompleteFunc complete = nullptr;
};

Activity& activity() {
  static auto* const instance = new Activity();
  return *instance;
}

void record_node(CUcontext /*context*/, const sim::KernelRun& run) {
  const std::lock_guard lock(activity().mutex);
  CUpti_ActivityKernel9& record = activity().records.emplace_back();
  record.kind = CUPTI_ACTIVITY_KIND_CONCURRENT_KERNEL;
  record.name = run.name;
  record.graphNodeId = run.node;
  record.gridX = static_cast<int>(run.blocks);
  record.blockX = static_cast<int>(run.threads / run.blocks);
  record.gridY = record.gridZ = record.blockY = record.blockZ = 1;
  record.start = 1;
  record.end = 1 + static_cast<uint64_t>(run.duration_ns);
}

/// CUPTI's clock is the system's.
uint64_t timestamp() {
  return static_cast<uint64_t>(std::chrono::nanoseconds(std::chrono::system_clock::now().time_since_epoch()).count());
}

void record_work(const sim::Traced& work) {
  const std::lock_guard lock(activity().mutex);
  const auto fill = [&](auto& record, CUpti_ActivityKind kind) {
    const auto duration_ns = static_cast<uint64_t>(work.run.duration_ns);
    uint64_t& end = activity().stream_ends[work.stream];
    record.kind = kind;
    record.start = std::max(end, timestamp() - duration_ns);
    record.end = end = record.start + duration_ns;
    record.streamId = work.stream;
    record.contextId = work.context->id;
    record.deviceId = static_cast<uint32_t>(work.context->device);
    record.correlationId = work.run.correlation_id;
  };
  CUpti_ActivityKernel9& kernel = activity().records.emplace_back();
  if (work.run.name == nullptr) {
    CUpti_ActivityMemcpy5 copy{.copyKind = CUPTI_ACTIVITY_MEMCPY_KIND_DTOD, .bytes = work.bytes};
    fill(copy, CUPTI_ACTIVITY_KIND_MEMCPY);
    std::memcpy(&kernel, &copy, sizeof copy);
    return;
  }
  fill(kernel, CUPTI_ACTIVITY_KIND_CONCURRENT_KERNEL);
  kernel.name = work.run.name;
  kernel.gridX = static_cast<int>(work.run.blocks);
  kernel.blockX = static_cast<int>(work.run.threads / work.run.blocks);
  kernel.gridY = kernel.gridZ = kernel.blockY = kernel.blockZ = 1;
}

}  // namespace

bool sim::has_fault(const char* fault) { return variable("PROF_SIM_FAULT") == fault; }

void sim::record_activity(CUcontext context, const KernelRun& run) {
  const std::lock_guard lock(activity().mutex);
  if (!activity().contexts.contains(context)) return;
  // CUPTI runs a helper of its own under the same correlation id.
  for (const auto& [name, duration_ns] : {std::pair{run.name, run.duration_ns}, std::pair{"WaitNs", 80000.0}}) {
    CUpti_ActivityKernel9& record = activity().records.emplace_back();
    record.kind = CUPTI_ACTIVITY_KIND_KERNEL;
    record.name = name;
    record.correlationId = run.correlation_id;
    record.start = ++activity().clock;
    record.end = record.start + static_cast<uint64_t>(duration_ns);
  }
}

CUptiResult cuptiGetVersion(uint32_t* version) {
  if (sim::has_fault("cupti-12.9")) {
    *version = 28;
    return CUPTI_SUCCESS;
  }
  *version = sim::has_fault("old-cupti") ? 26 : sim::has_fault("new-cupti") ? 140000 : CUPTI_API_VERSION;
  return CUPTI_SUCCESS;
}

CUptiResult cuptiGetResultString(CUptiResult /*result*/, const char** text) {
  *text = nullptr;
  return CUPTI_ERROR_INVALID_PARAMETER;
}

CUptiResult cuptiSubscribe(CUpti_SubscriberHandle* handle, CUpti_CallbackFunc callback, void* data) {
  if (sim::has_fault("subscribed") || subscriber != nullptr) return CUPTI_ERROR_MULTIPLE_SUBSCRIBERS_NOT_SUPPORTED;
  subscriber_data = data;
  subscriber = callback;
  *handle = reinterpret_cast<CUpti_SubscriberHandle>(&subscriber);
  sim::listen(deliver);
  return CUPTI_SUCCESS;
}

CUptiResult cuptiEnableCallback(uint32_t enable, CUpti_SubscriberHandle /*handle*/, CUpti_CallbackDomain domain,
                                CUpti_CallbackId id) {
  switches(domain).at(id) = enable != 0;
  return CUPTI_SUCCESS;
}

CUptiResult cuptiGetCallbackState(uint32_t* enable, CUpti_SubscriberHandle /*handle*/, CUpti_CallbackDomain domain,
                                  CUpti_CallbackId id) {
  *enable = switches(domain).at(id) ? 1 : 0;
  return CUPTI_SUCCESS;
}

CUptiResult cuptiUnsubscribe(CUpti_SubscriberHandle handle) {
  subscriber = nullptr;
  return cuptiEnableAllDomains(0, handle);
}

CUptiResult cuptiFinalize() {
  sim::log_call("Finalize");
  return cuptiUnsubscribe(nullptr);
}

CUptiResult cuptiEnableAllDomains(uint32_t enable, CUpti_SubscriberHandle /*handle*/) {
  for (auto& domain : enabled) {
    for (auto& callback : domain) callback = enable != 0;
  }
  return CUPTI_SUCCESS;
}

CUptiResult cuptiGetCallbackName(CUpti_CallbackDomain /*domain*/, uint32_t id, const char** name) {
#define SIM_NAMED(call) \
  { CUPTI_DRIVER_TRACE_CBID_##call, #call }
  static const auto* const names = new std::map<uint32_t, const char*>{SIM_NAMED(cuLaunchKernel),
                                                                       SIM_NAMED(cuCtxSynchronize),
                                                                       SIM_NAMED(cuDevicePrimaryCtxRetain),
                                                                       SIM_NAMED(cuIpcGetMemHandle),
                                                                       SIM_NAMED(cuIpcOpenMemHandle_v2),
                                                                       SIM_NAMED(cuCtxEnablePeerAccess),
                                                                       SIM_NAMED(cuMemsetD8_v2),
                                                                       SIM_NAMED(cuMemcpyHtoD_v2),
                                                                       SIM_NAMED(cuMemcpyDtoH_v2),
                                                                       SIM_NAMED(cuGraphLaunch),
                                                                       SIM_NAMED(cuGraphInstantiateWithFlags),
                                                                       SIM_NAMED(cuGraphExecUpdate_v2),
                                                                       SIM_NAMED(cuStreamBeginCaptureToGraph),
                                                                       SIM_NAMED(cuStreamEndCapture),
                                                                       SIM_NAMED(cuProfilerStart),
                                                                       SIM_NAMED(cuProfilerStop),
                                                                       SIM_NAMED(cuCtxDestroy_v2),
                                                                       SIM_NAMED(cuDevicePrimaryCtxRelease_v2),
                                                                       {sim::kBindAddressV2, "cuMulticastBindAddr_v2"}};
  if (!names->contains(id)) return CUPTI_ERROR_INVALID_PARAMETER;
  *name = names->at(id);
  return CUPTI_SUCCESS;
}

CUptiResult cuptiGetStreamIdEx(CUcontext context, CUstream stream, uint8_t /*per_thread*/, uint32_t* id) {
  *id = context->resolve(stream)->id;
  return CUPTI_SUCCESS;
}

CUptiResult cuptiActivityRegisterCallbacks(CUpti_BuffersCallbackRequestFunc request,
                                           CUpti_BuffersCallbackCompleteFunc complete) {
  const std::lock_guard lock(activity().mutex);
  activity().request = request;
  activity().complete = complete;
  return CUPTI_SUCCESS;
}

CUptiResult cuptiGetTimestamp(uint64_t* time_ns) {
  *time_ns = timestamp();
  return CUPTI_SUCCESS;
}

CUptiResult cuptiActivityEnable(CUpti_ActivityKind /*kind*/) {
  if (sim::has_fault("tracing")) return CUPTI_ERROR_NOT_COMPATIBLE;
  sim::trace_listener = record_work;
  return CUPTI_SUCCESS;
}

CUptiResult cuptiActivityGetNumDroppedRecords(CUcontext /*context*/, uint32_t /*stream*/, size_t* dropped) {
  *dropped = 0;
  return CUPTI_SUCCESS;
}

CUptiResult cuptiActivityEnableContext(CUcontext context, CUpti_ActivityKind kind) {
  if (sim::has_fault("tracing")) return CUPTI_ERROR_NOT_COMPATIBLE;
  const std::lock_guard lock(activity().mutex);
  if (kind == CUPTI_ACTIVITY_KIND_KERNEL) activity().contexts.insert(context);
  if (kind == CUPTI_ACTIVITY_KIND_CONCURRENT_KERNEL) sim::node_listener = record_node;
  return CUPTI_SUCCESS;
}

CUptiResult cuptiActivityDisableContext(CUcontext context, CUpti_ActivityKind /*kind*/) {
  const std::lock_guard lock(activity().mutex);
  activity().contexts.erase(context);
  sim::node_listener = nullptr;
  return CUPTI_SUCCESS;
}

CUptiResult cuptiActivityFlushAll(uint32_t /*flags*/) {
  std::unique_lock lock(activity().mutex);
  const auto records = std::exchange(activity().records, {});
  lock.unlock();
  for (size_t done = 0; done < records.size();) {
    uint8_t* buffer = nullptr;
    size_t size = 0;
    size_t most = 0;
    activity().request(&buffer, &size, &most);
    const size_t count = std::min(records.size() - done, size / sizeof records[0]);
    std::memcpy(buffer, &records[done], count * sizeof records[0]);
    activity().complete(nullptr, 0, buffer, size, count * sizeof records[0]);
    done += count;
  }
  return CUPTI_SUCCESS;
}

CUptiResult cuptiActivityGetNextRecord(uint8_t* buffer, size_t used, CUpti_Activity** record) {
  uint8_t* next = *record == nullptr ? buffer : reinterpret_cast<uint8_t*>(*record) + sizeof(CUpti_ActivityKernel9);
  if (next >= buffer + used) return CUPTI_ERROR_MAX_LIMIT_REACHED;
  *record = reinterpret_cast<CUpti_Activity*>(next);
  return CUPTI_SUCCESS;
}
