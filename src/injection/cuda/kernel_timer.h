#pragma once

#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "injection/cuda/driver.h"
#include "model/launch.h"

// The duration of each launch, apart from the counters: those time only the launch that carries one certain pass.
namespace prof {

/// From CUPTI's activity records. These serialise kernels, as auto ranges do anyway. The concurrent kind would
/// instrument the kernel, and so change the counts. Failures are ignored: the durations are then unknown.
namespace activity_timer {

void start(CUcontext context);
/// On a drained context.
void stop(CUcontext context);
/// After `stop`, and once for a launch. `name` is the stable hash of the kernel's mangled name.
std::optional<double> take_ns(uint32_t correlation_id, uint64_t name);

/// One execution of a kernel node.
struct NodeRun {
  uint64_t node = 0;
  std::string symbol;
  Dim3 grid;
  Dim3 block;
  uint32_t shared_bytes = 0;
  double duration_ns = 0;
};

/// The same for a graph that is launched whole. Only the kind of record that instruments kernels times its nodes,
/// so no counters may be collected meanwhile. False if there will be no records.
bool start_nodes(CUcontext context);
std::vector<NodeRun> stop_nodes(CUcontext context, uint32_t correlation_id);

/// The activity API has one set of buffer callbacks in a process, and cannot say whether they are taken.
enum class Conflict { kNone, kWeGaveWay, kWeTookOver };
Conflict conflict();
/// Now, or at some earlier pass.
bool is_program_tracing(CUcontext context);

}  // namespace activity_timer

using CudaEvent = std::unique_ptr<CUevent_st, void (*)(CUevent)>;
CudaEvent make_event(unsigned flags);

/// From two events around the launch. This never holds anything up, but includes launch overhead.
class EventTimer {
 public:
  explicit EventTimer(CUstream stream);

  void restart();
  void launched();
  /// In place of `launched`, for a range: the time ends with all that the context has been given so far.
  void range_ended(CUcontext context);
  bool finished() const;
  std::optional<double> elapsed_ns() const;

 private:
  CUstream stream_;
  CudaEvent before_;
  CudaEvent after_;
  bool launched_ = false;
};

}  // namespace prof
