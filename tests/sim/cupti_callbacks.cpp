// The simulated CUPTI: callbacks and activity records.

#include <dlfcn.h>

#include <atomic>
#include <chrono>
#include <cstring>
#include <map>
#include <set>
#include <utility>

#include "sampling.h"

namespace {

constexpr CUptiResult kTaken = CUPTI_ERROR_MULTIPLE_SUBSCRIBERS_NOT_SUPPORTED;

/// Only the latest subscriber gets callbacks and records. The tests' other subscribers want none.
std::atomic<CUpti_CallbackFunc> subscriber = nullptr;
void* subscriber_data = nullptr;
std::atomic<bool> shared = false;
std::array<std::array<std::atomic<bool>, sim::kBindAddressV2 + 1>, 2> enabled{};

auto& switches(CUpti_CallbackDomain domain) { return enabled[domain == CUPTI_CB_DOMAIN_RESOURCE ? 1 : 0]; }

void deliver(CUpti_CallbackDomain domain, CUpti_CallbackId id, const void* data) {
  const CUpti_CallbackFunc callback = subscriber;
  if (callback != nullptr && switches(domain).at(id)) callback(subscriber_data, domain, id, data);
}

uint32_t api_version() {
  static const uint32_t version = []() -> uint32_t {
    if (const std::string chosen = sim::variable("PROF_SIM_CUPTI"); !chosen.empty())
      return static_cast<uint32_t>(std::stoi(chosen));
    Dl_info own{};
    dladdr(&shared, &own);
    return CUDA_VERSION >= 13000 && std::string_view(own.dli_fname).ends_with(".12") ? 26 : CUPTI_API_VERSION;
  }();
  return version;
}

int driver_version() {
  int version = 0;
  cuDriverGetVersion(&version);
  return version;
}

CUptiResult subscribe(CUpti_SubscriberHandle* handle, CUpti_CallbackFunc callback, void* data, bool shares) {
  if (!sim::is_cupti_12() && driver_version() < 13000) return CUPTI_ERROR_NOT_INITIALIZED;
  if (sim::has_fault("subscribed") || (subscriber != nullptr && !(shared && shares)) || !sim::listen(deliver))
    return kTaken;
  shared = shares;
  subscriber_data = data;
  subscriber = callback;
  *handle = reinterpret_cast<CUpti_SubscriberHandle>(&subscriber);
  return CUPTI_SUCCESS;
}

CUptiResult next_record(uint8_t* buffer, size_t used, CUpti_Activity** record) {
  uint8_t* next = *record == nullptr ? buffer : reinterpret_cast<uint8_t*>(*record) + sizeof(CUpti_ActivityKernel9);
  if (next >= buffer + used) return CUPTI_ERROR_MAX_LIMIT_REACHED;
  *record = reinterpret_cast<CUpti_Activity*>(next);
  return CUPTI_SUCCESS;
}

struct Activity {
  std::mutex mutex;
  std::set<CUcontext> contexts;
  uint64_t clock = 0;
  std::vector<CUpti_ActivityKernel9> records;  ///< A copy's record fills the start of an entry.
  std::set<uint32_t> queued;                   ///< The correlation ids of the kernels that have not ended.
  std::map<uint32_t, uint64_t> stream_ends;
  std::function<void(uint8_t**, size_t*, size_t*)> request;
  std::function<void(CUcontext, uint32_t, uint8_t*, size_t, size_t)> complete;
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
  if (work.is_queued) {
    activity().queued.insert(work.run.correlation_id);
    return;
  }
  activity().queued.erase(work.run.correlation_id);
  const auto fill = [&](auto& record, CUpti_ActivityKind kind) {
    const bool is_copy = work.run.name == nullptr;
    const auto duration_ns =
        is_copy ? static_cast<uint64_t>(work.run.duration_ns) : work.run.end_ns - work.run.start_ns;
    uint64_t& end = activity().stream_ends[work.stream];
    record.kind = kind;
    record.start = std::max(end, is_copy ? timestamp() - duration_ns : work.run.start_ns);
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
  sim::show_to_samplers(work.context->device, kernel.start, kernel.end, work.run);
  kernel.name = work.run.name;
  kernel.graphNodeId = work.run.node;
  kernel.gridX = static_cast<int>(work.run.blocks);
  kernel.blockX = static_cast<int>(work.run.threads / work.run.blocks);
  kernel.gridY = kernel.gridZ = kernel.blockY = kernel.blockZ = 1;
}

/// A kernel that was launched before the records went off still gets one.
void record_if_queued(const sim::Traced& work) {
  if (const std::lock_guard lock(activity().mutex); !activity().queued.contains(work.run.correlation_id)) return;
  record_work(work);
}

}  // namespace

bool sim::has_fault(const char* fault) { return variable("PROF_SIM_FAULT") == fault; }

bool sim::is_cupti_12() { return api_version() < 130000; }

bool sim::misses_first_launch() {
  return api_version() >= 130200 && (driver_version() < 13020 || has_fault("first-launch-missed"));
}

bool sim::is_tracing() { return trace_listener == record_work; }

bool sim::is_shared() { return shared; }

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
  *version = api_version();
  return CUPTI_SUCCESS;
}

CUptiResult cuptiGetResultString(CUptiResult /*result*/, const char** text) {
  *text = nullptr;
  return CUPTI_ERROR_INVALID_PARAMETER;
}

CUptiResult cuptiSubscribe(CUpti_SubscriberHandle* handle, CUpti_CallbackFunc callback, void* data) {
  return subscribe(handle, callback, data, false);
}

CUptiResult cuptiEnableCallback(uint32_t enable, CUpti_SubscriberHandle /*handle*/, CUpti_CallbackDomain domain,
                                CUpti_CallbackId id) {
  // CUPTI names every call that it knows, but refuses one that the driver lacks. This call came with CUDA 13.1.
  const std::string driver = sim::variable("PROF_SIM_DRIVER");
  if (id == sim::kBindAddressV2 && !driver.empty() && std::stoi(driver) < 13010) return CUPTI_ERROR_INVALID_PARAMETER;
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
  sim::listen(nullptr);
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

CUptiResult cuptiGetGraphNodeId(CUgraphNode node, uint64_t* id) {
  *id = sim::id_of(node);
  return CUPTI_SUCCESS;
}

CUptiResult cuptiActivityRegisterCallbacks(CUpti_BuffersCallbackRequestFunc request,
                                           CUpti_BuffersCallbackCompleteFunc complete) {
  if (shared) return kTaken;
  const std::lock_guard lock(activity().mutex);
  activity().request = request;
  activity().complete = complete;
  return CUPTI_SUCCESS;
}

CUptiResult cuptiGetTimestamp(uint64_t* time_ns) {
  if (shared) return kTaken;
  *time_ns = timestamp();
  return CUPTI_SUCCESS;
}

CUptiResult cuptiActivityEnable(CUpti_ActivityKind /*kind*/) {
  if (shared) return kTaken;
  if (sim::has_fault("tracing")) return CUPTI_ERROR_NOT_COMPATIBLE;
  sim::trace_listener = record_work;
  return CUPTI_SUCCESS;
}

CUptiResult cuptiActivityDisable(CUpti_ActivityKind /*kind*/) {
  if (shared) return kTaken;
  sim::trace_listener = record_if_queued;
  return CUPTI_SUCCESS;
}

CUptiResult cuptiActivityGetNumDroppedRecords(CUcontext /*context*/, uint32_t /*stream*/, size_t* dropped) {
  *dropped = 0;
  return CUPTI_SUCCESS;
}

CUptiResult cuptiActivityEnableContext(CUcontext context, CUpti_ActivityKind kind) {
  if (shared) return kTaken;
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

CUptiResult cuptiActivityFlushAll(uint32_t flags) {
  std::unique_lock lock(activity().mutex);
  auto records = std::exchange(activity().records, {});
  // A forced flush also gives the records of kernels that have not ended, with no times.
  for (const uint32_t id : flags != 0 ? std::exchange(activity().queued, {}) : std::set<uint32_t>()) {
    CUpti_ActivityKernel9& record = records.emplace_back();
    record.kind = CUPTI_ACTIVITY_KIND_CONCURRENT_KERNEL;
    record.correlationId = id;
  }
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
  return shared ? kTaken : next_record(buffer, used, record);
}

// ---- The calls of CUDA 13.3 for several subscribers. Labels give them their names, which some headers declare. ----

struct SubscriberRequest {
  size_t size;
  const char* name;
  char* earlier_name;
  size_t earlier_name_size;
  uint8_t allows_others;
};
using SharedRequest = void (*)(uint8_t**, size_t*, size_t*, void*);
using SharedComplete = void (*)(uint8_t*, size_t, size_t, void*);

CUptiResult subscribe_v2(CUpti_SubscriberHandle*, CUpti_CallbackFunc, void*,
                         SubscriberRequest*) asm("cuptiSubscribe_v2");
CUptiResult register_v2(void*, SharedRequest, SharedComplete) asm("cuptiActivityRegisterCallbacks_v2");
CUptiResult enable_v2(void*, CUpti_ActivityKind, void*) asm("cuptiActivityEnable_v2");
CUptiResult next_record_v2(void*, uint8_t*, size_t, CUpti_Activity**) asm("cuptiActivityGetNextRecord_v2");
CUptiResult timestamp_v2(void*, uint64_t*) asm("cuptiGetTimestamp_v2");
CUptiResult dropped_v2(void*, CUcontext, uint32_t, size_t*) asm("cuptiActivityGetNumDroppedRecords_v2");

CUptiResult subscribe_v2(CUpti_SubscriberHandle* handle, CUpti_CallbackFunc callback, void* data,
                         SubscriberRequest* request) {
  if (request->size != sizeof *request) return CUPTI_ERROR_INVALID_PARAMETER;
  if (request->allows_others != 0 && (api_version() < 130300 || driver_version() < 13030)) return kTaken;
  return subscribe(handle, callback, data, request->allows_others != 0);
}

CUptiResult register_v2(void* /*handle*/, SharedRequest request, SharedComplete complete) {
  const std::lock_guard lock(activity().mutex);
  activity().request = [request](uint8_t** buffer, size_t* size, size_t* most) {
    request(buffer, size, most, nullptr);
  };
  activity().complete = [complete](CUcontext, uint32_t, uint8_t* buffer, size_t size, size_t used) {
    complete(buffer, size, used, nullptr);
  };
  return CUPTI_SUCCESS;
}

CUptiResult enable_v2(void* /*handle*/, CUpti_ActivityKind /*kind*/, void* /*configuration*/) {
  sim::trace_listener = record_work;
  return CUPTI_SUCCESS;
}

CUptiResult next_record_v2(void* /*handle*/, uint8_t* buffer, size_t used, CUpti_Activity** record) {
  return next_record(buffer, used, record);
}

CUptiResult timestamp_v2(void* /*handle*/, uint64_t* time_ns) {
  *time_ns = timestamp();
  return CUPTI_SUCCESS;
}

CUptiResult dropped_v2(void* /*handle*/, CUcontext context, uint32_t stream, size_t* dropped) {
  return cuptiActivityGetNumDroppedRecords(context, stream, dropped);
}
