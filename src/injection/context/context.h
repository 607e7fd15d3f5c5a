#pragma once

#include <atomic>
#include <memory>
#include <optional>

#include "injection/context/pass_driver.h"
#include "injection/context/work_table.h"
#include "injection/support/api_pause.h"

namespace prof {

/// One CUDA context, as all threads of the program see it. Its lock lets one of them at a time use the PassDriver,
/// which it tells of each call that could disturb an open pass. Any other call takes no lock.
class Context {
 public:
  Context(uint32_t id, std::unique_ptr<GpuContext> gpu, Rank& rank)
      : parts_{id, rank, std::move(gpu)}, handle_(parts_.gpu->handle()) {}

  uint32_t id() const { return parts_.id; }
  CUcontext handle() const { return handle_; }
  GpuContext& gpu() { return *parts_.gpu; }
  WorkTable& works() { return works_; }
  CoveredRange& range() { return parts_.range; }
  /// Returns the device's index. Call it only from a driver call in this context.
  int device();
  /// Returns the device's index on any thread, once `device` has been called.
  std::optional<int> known_device() const { return device_ >= 0 ? std::optional<int>(device_) : std::nullopt; }

  /// Holds the context's lock, with the context current. On leaving, it updates what other threads read with no lock.
  class Lock {
   public:
    explicit Lock(Context& context, bool may_call_cuda = true);
    Lock(const Lock&) = delete;
    Lock& operator=(const Lock&) = delete;
    ~Lock();

    /// False if no launch was ever selected in the context, or the context is gone.
    explicit operator bool() const { return context_.passes_ && !context_.destroyed_; }
    PassDriver* operator->() const { return &context_.passes_.value(); }
    Drain& drain() const { return context_.parts_.drain; }
    /// Waits a while, with the lock released, for another thread's measured launch call to return.
    void await_measured_launch();

   private:
    void lock();

    Context& context_;
    std::unique_lock<TimedMutex> lock_;
    ContextScope current_;
    int exceptions_ = std::uncaught_exceptions();
  };
  Lock lock() { return Lock(*this); }

  // ---- Around calls that are not measured, on any thread ----

  /// Lets a launch in, once any open pass has closed. This and `depart` are all that an unselected launch costs.
  void admit() {
    if (!parts_.guard.enter() || ApiPause::is_on()) [[unlikely]] {
      admit_slowly();
    }
  }
  /// Lets a launch in where the agent may make no CUDA call. It spoils an open pass, as it cannot close it.
  void admit_without_calls();
  void depart() { parts_.guard.leave(); }
  bool has_launches_in_flight() const { return parts_.guard.has_launches(); }
  void before_copy();
  /// Called before a graph is captured, changed or launched.
  void before_graph(bool launches = false);
  void before_nccl_group();
  void capture_begins();
  void capture_ended() { parts_.guard.capture_ended(); }
  bool capturing() const { return parts_.guard.capturing(); }
  /// Called after the program has waited for the context's work.
  void synchronised();
  uint64_t synchronisations() const { return synchronisations_.load(std::memory_order_relaxed); }

  // ---- Around a selected launch ----

  /// Returns null if another thread's selected launch is taking too long. The first call sets the counters up.
  MeasureSlot::Hold acquire_slot();
  /// Runs `open`, which takes one from the count of -c and opens a result. Between the two, the rank is not finished.
  void while_opening(const std::function<void()>& open);
  /// During an ApiPause: waits for the context's kernels, and closes its pass. Returns false if that takes too long.
  bool come_to_rest(WorkKey work);

  // ---- From the agent's own thread, and at the end ----

  /// Looks after deadlines. Returns true if it wants to be called again at once.
  bool poll();
  size_t open_results() const { return open_results_; }
  bool has_open_results() const { return opening_ || open_results_ > 0; }
  /// False while a result is open, or a complete one may yet have to be measured again.
  bool is_settled() const { return !has_open_results() && Clock::now() >= settled_at_.load(); }
  /// Returns false if the context's kernels have not ended in time.
  bool await_idle(Duration timeout);
  /// Closes the open pass and frees the counters. Returns false if kernels that are still running prevent that.
  bool flush(Duration timeout);
  /// Frees all that the agent holds in the context, ahead of the call that destroys it or at the end of a capture.
  void before_destroy(Duration timeout);
  /// After this, no CUDA call is made on the context.
  void mark_destroyed();
  bool is_destroyed() const { return destroyed_; }
  /// True if it was marked as destroyed with no `before_destroy`. Freeing what it holds could then crash the program.
  bool is_dangling() const { return destroyed_ && !closed_; }

 private:
  void admit_slowly();

  ContextParts parts_;
  CUcontext handle_;
  WorkTable works_;
  std::atomic<int> device_ = -1;
  std::atomic<uint64_t> synchronisations_ = 0;
  std::atomic<bool> opening_ = false;
  std::atomic<bool> destroyed_ = false;
  std::atomic<bool> closed_ = false;

  TimedMutex mutex_{LockLevel::kContext};
  std::optional<PassDriver> passes_;

  // Lock copies these from the PassDriver, for threads that must not wait.
  std::atomic<bool> has_passes_ = false;
  std::atomic<bool> has_work_after_wait_ = false;  ///< `synchronised` has a pass to close or timings to collect.
  std::atomic<size_t> open_results_ = 0;
  std::atomic<Instant> settled_at_ = Instant();
};

}  // namespace prof
