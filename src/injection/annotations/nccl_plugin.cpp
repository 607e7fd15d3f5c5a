// The agent as NCCL's profiler plugin, which hears what NVTX leaves out: a collective's algorithm and protocol,
// communicators that are made in the background, and which of them a launch is for.
//
// NCCL installs no header for it. These are the layouts of versions 4 and 5, which came with 2.27 and 2.28.

#include <algorithm>
#include <charconv>
#include <cstddef>
#include <string_view>

#include "injection/annotations/nvtx_thread.h"
#include "injection/annotations/process_state.h"
#include "injection/support/per_thread.h"

namespace prof::nccl_plugin {

constexpr int kSuccess = 0;

/// Asking for these events adds no work for NCCL's kernels or proxy. Values from 256 on came with version 5.
enum EventType : uint16_t {
  kGroup = 1 << 0,
  kCollective = 1 << 1,
  kCollectiveCall = 1 << 9,
  kPointToPointCall = 1 << 10,
  kLaunch = 1 << 11,
};

/// NCCL's event descriptor. The fields after `rank` are valid only for a collective.
template <class Type>
struct Event {
  Type type;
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
using EventV4 = Event<uint8_t>;
using EventV5 = Event<uint64_t>;
static_assert(offsetof(EventV4, function) == 32 && offsetof(EventV4, element_type) == 72 && sizeof(EventV4) == 104);
static_assert(offsetof(EventV5, function) == 32 && sizeof(EventV5) == 104);

namespace {

using CommRank = NcclCalls::CommRank;

// Their addresses serve as event handles. NCCL does not stop an event that has no handle, and before 2.28 it reports no
// collectives for a group that has none.
char group_handle = 0;
char launch_handle = 0;

/// The first number in a type's name counts its bits. NCCL calls ncclUint8, and no other, "Unknown".
uint64_t element_bytes(std::string_view type) {
  uint64_t bits = 8;
  type.remove_prefix(std::min(type.find_first_of("0123456789"), type.size()));
  std::from_chars(type.data(), type.data() + type.size(), bits);
  return bits / 8;
}

// NCCL would only log an error, so these functions always report success.
int open_v5(void** context, uint64_t communicator, int* wanted, const char* /*name*/, int /*nodes*/, int ranks,
            int comm_rank, void* /*log*/) noexcept try {
  *context = nullptr;
  *wanted = kCollective | kCollectiveCall | kPointToPointCall | kLaunch;
  process_state().announce({communicator, ranks, comm_rank});
  *context = new CommRank{communicator};
  return kSuccess;
} catch (const std::exception&) {
  return kSuccess;
}

int open_v4(void** context, int* wanted, const char* name, uint64_t communicator, int nodes, int ranks, int comm_rank,
            void* log) noexcept {
  int later_ones = 0;
  *wanted = kCollective;
  return open_v5(context, communicator, &later_ones, name, nodes, ranks, comm_rank, log);
}

template <class Type>
void note_choice(const CommRank& comm_rank, const Event<Type>& event) {
  for (const char* text : {event.function, event.element_type, event.algorithm, event.protocol}) {
    if (text == nullptr) return;
  }
  if (std::string_view(event.algorithm) == "Unknown") return;
  const NcclChoice choice{comm_rank.communicator, std::string("nccl") + event.function,
                          event.elements * element_bytes(event.element_type), event.algorithm, event.protocol};
  if (!process_state().nccl_choices.add(choice)) return;
  if (auto* listener = process_state().listener.load()) listener->on_nccl_choice(choice);
}

template <class Type>
int start_event(void* context, void** handle, const Event<Type>* event) noexcept try {
  const uint64_t type = event->type;
  *handle = type == kGroup ? &group_handle : nullptr;
  if (context == nullptr) return kSuccess;
  CommRank& comm_rank = *static_cast<CommRank*>(context);
  if (type == kCollective) note_choice(comm_rank, *event);
  if (type == kCollectiveCall || type == kPointToPointCall) per_thread<NvtxThread>().nccl().queued_for(comm_rank);
  if (type == kLaunch) {
    per_thread<NvtxThread>().nccl().launch_begins(comm_rank);
    *handle = &launch_handle;
  }
  return kSuccess;
} catch (const std::exception&) {
  return kSuccess;
}

int stop_event(void* handle) noexcept {
  if (handle == &launch_handle) per_thread<NvtxThread>().nccl().launch_ended();
  return kSuccess;
}

int change_event(void* /*handle*/, int /*state*/, void* /*details*/) noexcept { return kSuccess; }

int close_comm_rank(void* context) noexcept {
  delete static_cast<CommRank*>(context);
  return kSuccess;
}

}  // namespace

template <class Open, class Type>
struct Plugin {
  const char* name;
  Open* open;
  int (*start_event)(void* context, void** handle, const Event<Type>* event);
  int (*stop_event)(void* handle);
  int (*change_event)(void* handle, int state, void* details);
  int (*close)(void* context);
};

// NOLINTBEGIN(readability-identifier-naming): NCCL looks these names up.
extern "C" [[gnu::visibility("default")]] const Plugin<decltype(open_v4), uint8_t> ncclProfiler_v4{
    "prof", open_v4, start_event, stop_event, change_event, close_comm_rank};
extern "C" [[gnu::visibility("default")]] const Plugin<decltype(open_v5), uint64_t> ncclProfiler_v5{
    "prof", open_v5, start_event, stop_event, change_event, close_comm_rank};
// NOLINTEND(readability-identifier-naming)

}  // namespace prof::nccl_plugin
