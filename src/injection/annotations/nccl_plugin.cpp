// The agent as NCCL's profiler plugin, which hears what NVTX leaves out: a collective's algorithm and protocol,
// communicators that are made in the background, and which of them a launch is for.
//
// NCCL installs no header for it. These are the layouts of versions 4, 5 and 6, which came with 2.27, 2.28 and 2.29.
// 2.32 prefers version 7, and takes these too.

#include <algorithm>
#include <charconv>
#include <cstddef>
#include <cstring>
#include <memory>
#include <string_view>

#include "injection/annotations/nvtx_thread.h"
#include "injection/annotations/process_state.h"
#include "injection/support/per_thread.h"
#include "launcher/launcher.h"

namespace prof::nccl_plugin {

constexpr int kSuccess = 0;

/// Asking for these events adds no work for NCCL's kernels or proxy. Values from 256 on came with version 5, and
/// the last with version 6.
enum EventType : uint16_t {
  kGroup = 1 << 0,
  kCollective = 1 << 1,
  kCollectiveCall = 1 << 9,
  kPointToPointCall = 1 << 10,
  kLaunch = 1 << 11,
  kCopyEngineCollective = 1 << 12,
};

/// NCCL's event descriptor. The fields after `rank` are valid only for a collective; for copy engines, only
/// `function` is.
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

/// The descriptor of a call, from version 5. That of a send or receive has no root, so its stream comes a word earlier.
struct CallEvent {
  uint64_t type;
  void* parent;
  int rank;
  const char* function;
  size_t elements;
  const char* element_type;
  const void* point_to_point_stream;
  const void* collective_stream;
};
static_assert(offsetof(CallEvent, function) == 24 && offsetof(CallEvent, collective_stream) == 56);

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
template <int Version>
int open_comm_rank(void** context, uint64_t communicator, int* wanted, const char* /*name*/, int /*nodes*/, int ranks,
                   int comm_rank, void* /*log*/) noexcept try {
  *context = nullptr;
  *wanted = kCollective;
  if (Version >= 5) *wanted |= kCollectiveCall | kPointToPointCall | kLaunch;
  if (Version >= 6) *wanted |= kCopyEngineCollective;
  NcclCalls::expect_plugin(Version >= 5);
  process_state().announce({communicator, ranks, comm_rank});
  *context = new CommRank{communicator, comm_rank, Version >= 6 && process_variable("NCCL_ALLGATHERV_ENABLE") != "0"};
  return kSuccess;
} catch (const std::exception&) {
  return kSuccess;
}

int open_v4(void** context, int* wanted, const char* name, uint64_t communicator, int nodes, int ranks, int comm_rank,
            void* log) noexcept {
  return open_comm_rank<4>(context, communicator, wanted, name, nodes, ranks, comm_rank, log);
}

NcclCalls& calls() { return per_thread<NvtxThread>().nccl(); }

/// Returns the call's number as its handle, which NCCL gives back as the parent of a copy-engine collective.
void* note_call(CommRank& comm_rank, const void* descriptor) {
  CallEvent event{};
  std::memcpy(&event, descriptor, sizeof event);
  const bool is_point_to_point = event.type == kPointToPointCall;
  const NcclCalls::Details details{is_point_to_point ? event.point_to_point_stream : event.collective_stream,
                                   event.element_type != nullptr ? event.element_type : "", is_point_to_point};
  return reinterpret_cast<void*>(calls().queued_for(comm_rank, details));  // NOLINT(performance-no-int-to-ptr)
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
  if (type == kCollectiveCall || type == kPointToPointCall) *handle = note_call(comm_rank, event);
  if (type == kCopyEngineCollective) {
    calls().copies(comm_rank, reinterpret_cast<uintptr_t>(event->parent));
    if (auto* listener = process_state().listener.load(); listener && event->function != nullptr)
      listener->on_copy_engines(event->function);
  }
  if (type == kLaunch) {
    calls().launch_begins(comm_rank);
    *handle = &launch_handle;
  }
  return kSuccess;
} catch (const std::exception&) {
  return kSuccess;
}

int stop_event(void* handle) noexcept try {
  if (handle == &launch_handle) calls().launch_ended();
  return kSuccess;
} catch (const std::exception&) {
  return kSuccess;
}

int change_event(void* /*handle*/, int /*state*/, void* /*details*/) noexcept { return kSuccess; }

int close_comm_rank(void* context) noexcept try {
  const std::unique_ptr<CommRank> comm_rank(static_cast<CommRank*>(context));
  if (auto* listener = process_state().listener.load(); listener && comm_rank)
    listener->on_communicator_closed(comm_rank->communicator, comm_rank->rank);
  return kSuccess;
} catch (const std::exception&) {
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
extern "C" [[gnu::visibility("default")]] const Plugin<decltype(open_comm_rank<5>), uint64_t> ncclProfiler_v5{
    "prof", open_comm_rank<5>, start_event, stop_event, change_event, close_comm_rank};
extern "C" [[gnu::visibility("default")]] const Plugin<decltype(open_comm_rank<6>), uint64_t> ncclProfiler_v6{
    "prof", open_comm_rank<6>, start_event, stop_event, change_event, close_comm_rank};
// NOLINTEND(readability-identifier-naming)

}  // namespace prof::nccl_plugin
