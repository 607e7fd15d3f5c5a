#pragma once

#include <map>
#include <optional>
#include <set>
#include <unordered_map>

#include "injection/cuda/driver.h"
#include "injection/link/supervisor_client.h"
#include "injection/support/mutex.h"

namespace prof {

/// --trace: sends CUPTI's activity records and the NVTX ranges to `prof`, and never holds up a launch.
/// There is one in a process, and any thread may use it.
class Tracer {
 public:
  explicit Tracer(SupervisorClient& head) : head_(head) {}
  /// Throws CuptiError. CUPTI may call the object from then on, even so.
  void start();

  /// Before a launch or copy. It notes what the records will not say.
  void note_call(const DriverCall& call);
  void stream_created(CUcontext context, CUstream stream);
  /// Before their names are forgotten.
  void forget(const void* stream_or_context);

  enum class Occasion {
    kWait,  ///< The program has just waited for the GPU, and now waits for us.
    kTimer,
    kExit,  ///< The GPU should have drained.
  };
  /// Sends what has ended.
  void send(Occasion occasion);

 private:
  struct Record {
    TraceEvent event;
    uint32_t device = 0;
    uint32_t context = 0;
    uint32_t correlation_id = 0;
  };
  /// A stream or context.
  struct Named {
    std::optional<const void*> handle;  ///< While it lives. The default stream's is null.
    std::string name;
  };

  static void give_buffer(uint8_t** buffer, size_t* size, size_t* most_records);
  static void take_buffer(CUcontext context, uint32_t stream, uint8_t* buffer, size_t size, size_t used);
  void keep(const void* raw);
  void follow_cupti_clock();
  void refresh_names();
  /// Adds the tracks whose names have changed.
  void name_tracks(TracePart& part);
  void add(TraceEvent event, Track track, TracePart& part);
  void send_part(TracePart& part);

  static inline Tracer* instance_ = nullptr;

  SupervisorClient& head_;
  Mutex mutex_{LockLevel::kTraceRecords};
  std::set<uint8_t*> buffers_;
  std::vector<Record> records_;
  std::unordered_map<std::string, std::string> functions_;  ///< By symbol.
  std::map<uint32_t, std::vector<NcclCall>> nccl_calls_;    ///< By correlation id.
  std::map<uint32_t, Named> streams_;
  std::map<uint32_t, Named> contexts_;
  uint64_t unfinished_ = 0;
  uint64_t dropped_ = 0;
  bool has_rival_ = false;

  Mutex sending_{LockLevel::kTraceSending};
  std::map<std::pair<Track::Kind, uint32_t>, Track> tracks_;
  uint64_t sent_ = 0;
  int64_t cupti_offset_ns_ = 0;
};

}  // namespace prof
