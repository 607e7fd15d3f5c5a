#pragma once

#include <deque>

#include "injection/subscription.h"
#include "injection/support/per_thread.h"
#include "injection/trace/tracer.h"

namespace prof {

/// Samples the counters of the GPUs beside a trace. Each GPU on which the process launches a kernel gets a thread,
/// "prof-sampler", which reads its samples and sends them. If that fails, the trace goes on. Any thread may use it.
class TraceSampler {
 public:
  TraceSampler(Rank& rank, const Tracer& tracer, const Subscription& subscription)
      : rank_(rank), tracer_(tracer), subscription_(subscription) {}

  /// The first launch on a GPU waits here, for about a second, until its sampler is ready.
  void before_launch(const DriverCall& call) {
    struct Known {
      uint32_t context = 0;
    };
    if (std::exchange(per_thread_and_capture<Known>().context, call.context_id) != call.context_id)
      add_gpu(call.context);
  }
  /// Does that ahead of time, for the current context.
  void add_gpu(CUcontext context);
  /// Starts or stops the samplers, as the trace's window opens or closes. They keep the counters meanwhile.
  void follow_window();
  /// Waits, for a limited time, until the samplers that `follow_window` has turned on are running.
  void await_start();
  /// Sends the last samples and frees the counters: those that were taken for that context or, if it is null, all.
  void finish(CUcontext context = nullptr);
  /// Call it after `finish`. Returns true once no thread uses the object any more.
  bool disconnect();

 private:
  enum class Phase { kPreparing, kReading, kEnded };
  struct Gpu {
    CUcontext context = nullptr;
    int device = 0;
    Phase phase = Phase::kPreparing;
    bool has_to_end = false;
    bool is_sampling = false;  ///< Its sampler runs, and its reader is not about to stop it.
  };
  class Reader;

  void set_phase(Gpu& gpu, Phase phase);

  Rank& rank_;
  const Tracer& tracer_;
  const Subscription& subscription_;

  Mutex mutex_{LockLevel::kLeaf};
  Condition changed_;
  std::deque<Gpu> gpus_;  ///< Entries stay, as their threads point to them.
  bool is_recording_ = true;
  bool is_finished_ = false;
};

}  // namespace prof
