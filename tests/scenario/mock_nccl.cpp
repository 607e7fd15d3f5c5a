#include "mock_nccl.h"

#include <dlfcn.h>
#include <nvtx3/nvToolsExt.h>
#include <nvtx3/nvToolsExtPayload.h>

#include <array>
#include <cstddef>
#include <future>
#include <map>
#include <vector>

#include "model/launcher.h"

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

/// Version 4 of the plugin's interface, word by word, as the debugging information of NCCL 2.28.9 has it.
struct Plugin {
  const char* name;
  int (*init)(void**, int*, const char*, uint64_t, int, int, int, void*);
  int (*start_event)(void*, void**, const uintptr_t*);
};
constexpr int kCollectiveEvent = 2;

const Plugin* plugin() {
  static const auto path = prof::process_variable("NCCL_PROFILER_PLUGIN");
  static void* const library = path ? dlopen(path->c_str(), RTLD_NOW | RTLD_LOCAL) : nullptr;
  return library != nullptr ? static_cast<const Plugin*>(dlsym(library, "ncclProfiler_v4")) : nullptr;
}

int wanted_events = 0;

std::map<uint64_t, void*>& plugin_contexts() {
  static auto* const contexts = new std::map<uint64_t, void*>;  // As if the communicators were never destroyed.
  return *contexts;
}

void tell_plugin(uint64_t communicator, uint64_t bytes) {
  if ((wanted_events & kCollectiveEvent) == 0 || !plugin_contexts().contains(communicator)) return;
  const bool small = bytes < 4096;
  const std::string algorithm = prof::process_variable("NCCL_ALGO").value_or(small ? "TREE" : "RING");
  const auto word = [](const char* text) { return reinterpret_cast<uintptr_t>(text); };
  std::array<uintptr_t, 13> event{kCollectiveEvent};
  event[4] = word("AllReduce");
  event[7] = bytes / sizeof(float);
  event[9] = word("ncclFloat32");
  event[11] = word(algorithm.c_str());
  event[12] = word(small ? "LL" : "SIMPLE");
  void* handle = nullptr;
  plugin()->start_event(plugin_contexts().at(communicator), &handle, event.data());
}

}  // namespace

bool posts_proxy_work_first() {
  static const bool blocking = prof::process_variable("CUDA_LAUNCH_BLOCKING").value_or("0") != "0";
  return blocking;
}

void init(uint64_t communicator, int ranks, int seat, const std::function<void()>& inside) {
  push("ncclCommInitRank");
  posts_proxy_work_first();
  inside();
  if (plugin() != nullptr)
    plugin()->init(&plugin_contexts()[communicator], &wanted_events, nullptr, communicator, 1, ranks, seat, nullptr);
  static const uint64_t schema = register_schema(
      0, {{.type = NVTX_PAYLOAD_ENTRY_TYPE_INT, .name = "No. of ranks", .offset = offsetof(Payload, ranks)},
          {.type = NVTX_PAYLOAD_ENTRY_TYPE_INT, .name = "Rank", .offset = offsetof(Payload, seat)}});
  const Payload payload{.communicator = communicator, .ranks = ranks, .seat = seat};
  const nvtxPayloadData_t data{schema, sizeof payload, &payload};
  nvtxRangePopPayload(domain(), &data, 1);
}

void all_reduce(uint64_t communicator, uint64_t bytes, const std::function<void()>& launch) {
  static const uint64_t schema = register_schema(5, {kBytes});
  push("ncclAllReduce", schema, {communicator, bytes});
  // The plugin hears when the proxy does.
  if (posts_proxy_work_first()) std::async(std::launch::async, tell_plugin, communicator, bytes).get();
  launch();
  if (!posts_proxy_work_first()) tell_plugin(communicator, bytes);
  nvtxDomainRangePop(domain());
}

void exchange(uint64_t communicator, uint64_t bytes, int peer, const std::function<void()>& launch) {
  static const uint64_t schema = register_schema(
      9, {kBytes, {.type = NVTX_PAYLOAD_ENTRY_TYPE_INT, .name = "Peer rank", .offset = offsetof(Payload, peer)}});
  push("ncclGroupStart");
  nvtxDomainRangePop(domain());
  for (const char* function : {"ncclSend", "ncclRecv"}) {
    push(function, schema, {communicator, bytes, peer});
    nvtxDomainRangePop(domain());
  }
  push("ncclGroupEnd");
  launch();
  nvtxDomainRangePop(domain());
}

}  // namespace scenario::nccl
