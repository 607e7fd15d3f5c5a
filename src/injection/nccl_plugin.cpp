// The agent as NCCL's profiler plugin, the only source of a collective's algorithm and protocol.
//
// NCCL installs no header for it. These are the layouts of version 4, which 2.27 brought and later releases accept.

#include <algorithm>
#include <charconv>
#include <cstddef>
#include <new>
#include <string_view>

#include "injection/nccl_choices.h"
#include "injection/nvtx_registry.h"

namespace prof::nccl_plugin {

constexpr int kSuccess = 0;
/// Asking for these alone adds no work for NCCL's kernels or proxy.
constexpr uint8_t kCollectiveEvents = 1 << 1;

/// Beyond `rank`, it holds for a collective only.
struct Event {
  uint8_t type;
  void* parent;
  int rank;
  uint64_t sequence;
  const char* function;
  const void* source;
  void* destination;
  size_t elements;
  int root;
  const char* element_type;
  uint8_t channels;
  uint8_t warps;
  const char* algorithm;
  const char* protocol;
};
static_assert(offsetof(Event, function) == 32 && offsetof(Event, element_type) == 72 && sizeof(Event) == 104);

struct Plugin {
  const char* name;
  int (*open)(void** context, int* wanted, const char* name, uint64_t communicator, int nodes, int ranks, int seat,
              void* log);
  int (*start_event)(void* context, void** handle, const Event* event);
  int (*stop_event)(void* handle);
  int (*change_event)(void* handle, int state, void* details);
  int (*close)(void* context);
};

namespace {

/// The first number in a type's name counts its bits. NCCL calls ncclUint8, and no other, "Unknown".
uint64_t element_bytes(std::string_view type) {
  uint64_t bits = 8;
  type.remove_prefix(std::min(type.find_first_of("0123456789"), type.size()));
  std::from_chars(type.data(), type.data() + type.size(), bits);
  return bits / 8;
}

// An error here would only be logged, so there is none to return.
int open_communicator(void** context, int* wanted, const char* /*name*/, uint64_t communicator, int /*nodes*/,
                      int ranks, int /*seat*/, void* /*log*/) noexcept try {
  *context = new (std::nothrow) uint64_t(communicator);
  *wanted = kCollectiveEvents;
  NvtxRegistry::instance().set_size(communicator, ranks);  // NVTX lacks it for one that was made in a group.
  return kSuccess;
} catch (const std::exception&) {
  return kSuccess;
}

int start_event(void* context, void** handle, const Event* event) noexcept try {
  *handle = nullptr;
  if (context == nullptr || event->type != kCollectiveEvents) return kSuccess;
  for (const char* text : {event->function, event->element_type, event->algorithm, event->protocol}) {
    if (text == nullptr) return kSuccess;
  }
  if (std::string_view(event->algorithm) == "Unknown") return kSuccess;
  NcclChoices::instance().add({*static_cast<uint64_t*>(context), std::string("nccl") + event->function,
                               event->elements * element_bytes(event->element_type), event->algorithm,
                               event->protocol});
  return kSuccess;
} catch (const std::exception&) {
  return kSuccess;
}

int close_communicator(void* context) noexcept {
  delete static_cast<uint64_t*>(context);
  return kSuccess;
}

}  // namespace

// NOLINTNEXTLINE(readability-identifier-naming): NCCL looks this name up.
extern "C" [[gnu::visibility("default")]] const Plugin ncclProfiler_v4{"prof",
                                                                       open_communicator,
                                                                       start_event,
                                                                       [](void*) { return kSuccess; },
                                                                       [](void*, int, void*) { return kSuccess; },
                                                                       close_communicator};

}  // namespace prof::nccl_plugin
