#include "mock_nccl.h"

#include <dlfcn.h>
#include <nvtx3/nvToolsExt.h>
#include <nvtx3/nvToolsExtPayload.h>

#include <array>
#include <cstddef>
#include <future>
#include <map>
#include <utility>
#include <vector>

#include "driver.h"
#include "launcher/launcher.h"

namespace scenario::nccl {
namespace {

struct Payload {
  uint64_t communicator = 0;
  size_t bytes = 0;
  int peer = 0;
  int ranks = 0;
  int seat = 0;
};

nvtxDomainHandle_t domain() {
  static const nvtxDomainHandle_t handle = nvtxDomainCreateA("NCCL");
  return handle;
}

uint64_t register_schema(uint64_t number, std::vector<nvtxPayloadSchemaEntry_t> entries) {
  entries.insert(entries.begin(), {.type = NVTX_PAYLOAD_ENTRY_TYPE_UINT64, .name = "NCCL communicator ID"});
  const nvtxPayloadSchemaAttr_t schema{
      .fieldMask = NVTX_PAYLOAD_SCHEMA_ATTR_FIELD_TYPE | NVTX_PAYLOAD_SCHEMA_ATTR_FIELD_ENTRIES |
                   NVTX_PAYLOAD_SCHEMA_ATTR_FIELD_NUM_ENTRIES | NVTX_PAYLOAD_SCHEMA_ATTR_FIELD_STATIC_SIZE |
                   NVTX_PAYLOAD_SCHEMA_ATTR_FIELD_SCHEMA_ID,
      .type = NVTX_PAYLOAD_SCHEMA_TYPE_STATIC,
      .entries = entries.data(),
      .numEntries = entries.size(),
      .payloadStaticSize = sizeof(Payload),
      .schemaId = NVTX_PAYLOAD_SCHEMA_ID_STATIC_START + number};
  nvtxPayloadSchemaRegister(domain(), &schema);
  return schema.schemaId;
}

constexpr nvtxPayloadSchemaEntry_t kBytes{
    .type = NVTX_PAYLOAD_ENTRY_TYPE_SIZE, .name = "Message size [bytes]", .offset = offsetof(Payload, bytes)};

void push(const char* function, uint64_t schema = 0, const Payload& payload = {}) {
  const nvtxPayloadData_t data{schema, sizeof payload, &payload};
  nvtxEventAttributes_t event{.version = NVTX_VERSION, .size = NVTX_EVENT_ATTRIB_STRUCT_SIZE};
  event.messageType = NVTX_MESSAGE_TYPE_REGISTERED;
  event.message.registered = nvtxDomainRegisterStringA(domain(), function);
  if (schema != 0) {
    event.payloadType = NVTX_PAYLOAD_TYPE_EXT;
    event.reserved0 = 1;
    event.payload.ullValue = reinterpret_cast<uintptr_t>(&data);
  }
  nvtxDomainRangePushEx(domain(), &event);
}

/// The layout of the plugin's interface follows the debugging information of NCCL 2.28.9, word by word.
struct Plugin {
  const char* name;
  union {
    int (*init_v4)(void**, int*, const char*, uint64_t, int, int, int, void*);
    int (*init_v5)(void**, uint64_t, int*, const char*, int, int, int, void*);
  };
  int (*start_event)(void*, void**, const uintptr_t*);
  int (*stop_event)(void*);
};
using Event = std::array<uintptr_t, 14>;
constexpr int kGroupEvent = 1;
constexpr int kCollectiveEvent = 2;
constexpr int kCollectiveCallEvent = 512;
constexpr int kPointToPointCallEvent = 1024;
constexpr int kLaunchEvent = 2048;

Manner manner;
int wanted_events = 0;

const Plugin* plugin() {
  static const auto path = prof::process_variable("NCCL_PROFILER_PLUGIN");
  static void* const library = path ? dlopen(path->c_str(), RTLD_NOW | RTLD_LOCAL) : nullptr;
  const char* name = manner.is_2_27 ? "ncclProfiler_v4" : "ncclProfiler_v5";
  return library != nullptr ? static_cast<const Plugin*>(dlsym(library, name)) : nullptr;
}

std::map<uint64_t, void*>& plugin_contexts() {
  static auto* const contexts = new std::map<uint64_t, void*>;  // Communicators are never destroyed.
  return *contexts;
}

void* start_event(uint64_t communicator, const Event& event) {
  const auto type = static_cast<int>(event[0]);
  const int asking = type == kGroupEvent ? kGroupEvent | kCollectiveEvent : type;
  void* handle = nullptr;
  if ((wanted_events & asking) != 0 && (!manner.is_2_27 || type <= kCollectiveEvent))
    plugin()->start_event(plugin_contexts().at(communicator), &handle, event.data());
  return handle;
}

void stop_event(void* handle) {
  if (handle != nullptr) plugin()->stop_event(handle);
}

void tell_choice(uint64_t communicator, uint64_t bytes) {
  void* parent = start_event(communicator, {kGroupEvent});
  if (parent == nullptr && manner.is_2_27) return;
  const bool small = bytes < 4096;
  const std::string algorithm = prof::process_variable("NCCL_ALGO").value_or(small ? "TREE" : "RING");
  const auto word = [](const char* text) { return reinterpret_cast<uintptr_t>(text); };
  Event event{kCollectiveEvent};
  event[4] = word("AllReduce");
  event[7] = bytes / sizeof(float);
  event[9] = word("ncclFloat32");
  event[11] = word(algorithm.c_str());
  event[12] = word(small ? "LL" : "SIMPLE");
  stop_event(start_event(communicator, event));
  stop_event(parent);
}

void run_kernel(uint64_t communicator, const Launch& launch) {
  void* handle = start_event(communicator, {kLaunchEvent});
  launch();
  stop_event(handle);
}

thread_local int group_depth = 0;
thread_local std::vector<Launch> queued;

/// Ends a call's NVTX range. Outside a group, it also launches the call's kernels.
void finish_call() {
  const auto launch_all = [launches = group_depth == 0 ? std::exchange(queued, {}) : std::vector<Launch>()] {
    for (const Launch& launch : launches) launch();
  };
  if (manner.blocks) launch_all();
  nvtxDomainRangePop(domain());
  if (!manner.blocks) std::async(std::launch::async, launch_all).get();
}

}  // namespace

void behave(Manner wanted) { manner = wanted; }

bool posts_proxy_work_first() {
  static const bool blocking = prof::process_variable("CUDA_LAUNCH_BLOCKING").value_or("0") != "0";
  return blocking;
}

void init(uint64_t communicator, int ranks, int seat, const std::function<void()>& inside) {
  push("ncclCommInitRank");
  posts_proxy_work_first();
  inside();
  if (plugin() != nullptr) {
    void** context = &plugin_contexts()[communicator];
    manner.is_2_27 ? plugin()->init_v4(context, &wanted_events, nullptr, communicator, 1, ranks, seat, nullptr)
                   : plugin()->init_v5(context, communicator, &wanted_events, nullptr, 1, ranks, seat, nullptr);
  }
  static const uint64_t schema = register_schema(
      0, {{.type = NVTX_PAYLOAD_ENTRY_TYPE_INT, .name = "No. of ranks", .offset = offsetof(Payload, ranks)},
          {.type = NVTX_PAYLOAD_ENTRY_TYPE_INT, .name = "Rank", .offset = offsetof(Payload, seat)}});
  const Payload payload{
      .communicator = manner.blocks && !manner.inits_in_group ? communicator : 0, .ranks = ranks, .seat = seat};
  const nvtxPayloadData_t data{schema, sizeof payload, &payload};
  nvtxRangePopPayload(domain(), &data, 1);
}

void connect(const std::function<void()>& inside) {
  push("ncclCommInitRank");
  inside();
  nvtxDomainRangePop(domain());
}

void all_reduce(uint64_t communicator, uint64_t bytes, Launch launch) {
  static const uint64_t schema = register_schema(5, {kBytes});
  push("ncclAllReduce", schema, {communicator, bytes});
  stop_event(start_event(communicator, {kCollectiveCallEvent}));
  queued.emplace_back([communicator, bytes, launch = std::move(launch)] {
    // The plugin hears the algorithm and protocol when the proxy's work is posted.
    if (posts_proxy_work_first()) std::async(std::launch::async, tell_choice, communicator, bytes).get();
    run_kernel(communicator, launch);
    if (!posts_proxy_work_first()) tell_choice(communicator, bytes);
  });
  finish_call();
}

void exchange(uint64_t communicator, uint64_t bytes, int to, int from, Launch launch) {
  static const uint64_t schema = register_schema(
      9, {kBytes, {.type = NVTX_PAYLOAD_ENTRY_TYPE_INT, .name = "Peer rank", .offset = offsetof(Payload, peer)}});
  group([&] {
    for (const auto& [function, peer] : {std::pair{"ncclSend", to}, {"ncclRecv", from}}) {
      push(function, schema, {communicator, bytes, peer});
      stop_event(start_event(communicator, {kPointToPointCallEvent}));
      nvtxDomainRangePop(domain());
    }
    queued.emplace_back([communicator, launch = std::move(launch)] { run_kernel(communicator, launch); });
  });
}

void all_reduce_on_two_devices(uint64_t bytes, const std::array<Launch, 2>& launches) {
  // The plugin's contexts are kept by id here, so each of the two ranks gets an id of its own.
  constexpr std::array<uint64_t, 2> kSeats{2001, 2002};
  static const auto forbid_calls = reinterpret_cast<void (*)(bool)>(driver_function("profSimulatedGroup"));
  if (static bool is_first = true; std::exchange(is_first, false)) {
    for (const uint64_t seat : kSeats) init(seat, 2, static_cast<int>(seat - kSeats[0]), [] {});
  }
  group([&] {
    all_reduce(kSeats[0], bytes, [&] {
      launches[0]();
      forbid_calls(true);
    });
    all_reduce(kSeats[1], bytes, [&] {
      launches[1]();
      forbid_calls(false);
    });
  });
}

void group(const std::function<void()>& calls) {
  push("ncclGroupStart");
  nvtxDomainRangePop(domain());
  ++group_depth;
  calls();
  --group_depth;
  push("ncclGroupEnd");
  finish_call();
}

}  // namespace scenario::nccl
