#pragma once

#include "injection/backend/launch_stats.h"
#include "injection/cuda/kernel_timer.h"
#include "injection/seam/gpu_context.h"
#include "injection/seam/rank.h"
#include "injection/snapshot/snapshot.h"

namespace prof {

/// The GpuContext of a real context, or of the simulated driver's.
class CudaContext : public GpuContext {
 public:
  CudaContext(CUcontext handle, Rank& rank) : handle_(handle), rank_(rank) {}

  CUcontext handle() const override { return handle_; }
  std::shared_ptr<void> make_current() override;
  int device_index() override;
  const Device& device() override { return stats().device(); }
  bool is_simulated() const override;
  std::vector<Metric> launch_metrics(const LaunchCall& call) override { return stats().measure(call); }

  bool wait_until_idle(Duration timeout) override;
  std::function<bool()> mark(CUstream stream) override;
  std::unique_ptr<StreamTimer> start_timer(CUstream stream) override;
  std::optional<GpuFault> fault() override;
  void throw_if_faulted() override;

  std::unique_ptr<CounterBackend> open_counters() override;

  Snapshot& snapshot() override { return snapshot_; }
  CUstream own_stream() override { return hasher_.stream(); }
  void flush_caches() override { hasher_.flush_caches(device().index); }
  void free_device_memory() override;
  void free_host_memory() override { snapshot_.free_host(); }
  void close() override { idle_event_.reset(); }

 private:
  const LaunchStats& stats() { return stats_ ? *stats_ : stats_.emplace(); }

  CUcontext handle_;
  Rank& rank_;
  std::optional<LaunchStats> stats_;
  std::optional<CudaEvent> idle_event_;
  DeviceHasher hasher_;
  Snapshot snapshot_{hasher_};
};

}  // namespace prof
