#pragma once

#include <sys/types.h>

#include <atomic>
#include <condition_variable>
#include <deque>
#include <memory>
#include <mutex>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "injection/annotations/process_state.h"
#include "injection/context/context.h"
#include "injection/cuda/api.h"
#include "injection/cuda/context_lifetimes.h"
#include "injection/cuda/driver_calls.h"
#include "injection/launch/launches.h"
#include "injection/link/supervisor_client.h"
#include "injection/trace/tracer.h"

namespace prof {

/// While one lives, the thread's CUDA calls are the agent's own, and their callbacks are ignored.
class ReentryGuard {
 public:
  ReentryGuard() : nested_(std::exchange(inside_, true)) {}
  ReentryGuard(const ReentryGuard&) = delete;
  ReentryGuard& operator=(const ReentryGuard&) = delete;
  ~ReentryGuard() { inside_ = nested_; }

  bool nested() const { return nested_; }

 private:
  static inline thread_local bool inside_ = false;
  bool nested_;
};

/// The root of the injected library. It is never destroyed: callbacks may come until the process is gone.
class Agent final : public AnnotationListener {
 public:
  explicit Agent(std::string socket) : socket_(std::move(socket)) {}

  /// What a call's entry callback leaves for its exit callback. Beyond kHandled comes a launch's Handling, and any
  /// value from kContexts on is the Context that admitted a launch.
  enum Trace : uint64_t { kUntouched, kWrites, kHandled, kContexts = 64 };

  /// All that is left to do for most calls, with no lookup. False if the exit callback has more to do.
  static bool finish_quickly(const CUpti_CallbackData& data) {
    if (data.callbackSite == CUPTI_API_ENTER) *data.correlationData = kUntouched;
    if (*data.correlationData < kContexts) return false;
    reinterpret_cast<Context*>(*data.correlationData)->depart();  // NOLINT(performance-no-int-to-ptr)
    return true;
  }

  /// Asks CUPTI for callbacks. The process becomes a rank only when it makes a context.
  void subscribe(CUpti_CallbackFunc callback);
  void on_driver_call(CUpti_CallbackId id, const CUpti_CallbackData& data);
  void on_resource(CUpti_CallbackId id, const CUpti_ResourceData& data);
  void on_range_end() override;
  void on_group_end(bool begins) noexcept override;
  void on_communicator(const CommunicatorJoined& joined) override;
  void on_nccl_choice(const NcclChoice& choice) override;

  /// Says why, once, lets the other ranks go, and leaves the program to run.
  void stand_down(const std::string& reason) noexcept;
  void on_exit() noexcept;
  void on_fork_child();
  bool forked() const { return forked_; }
  /// True once, when CUPTI's profiler or tracing has started. Its exit handlers then have to be put behind ours.
  bool needs_exit_handler() {
    return (Context::any_has_measured() || (launched_.load(std::memory_order_acquire) && tracer_)) &&
           !handler_renewed_.load(std::memory_order_relaxed) && !handler_renewed_.exchange(true);
  }

 private:
  void join();
  Context* context_of(const CUpti_CallbackData& data);
  std::vector<Context*> contexts();
  /// The short way for most launches that are not selected. False if the launch has to take the long one.
  bool lets_pass(CUpti_CallbackId id, const CUpti_CallbackData& data);
  void on_enter(CallKind kind, CUpti_CallbackId id, const CUpti_CallbackData& data);
  void on_launch(Context& context, CallKind kind, CUpti_CallbackId id, const CUpti_CallbackData& data);
  void on_context_release(CUpti_CallbackId id, const void* parameters);
  void on_memory_call(CUpti_CallbackId id, const CUpti_CallbackData& data);
  void wake();
  void on_return(CallKind kind, CUpti_CallbackId id, const CUpti_CallbackData& data);
  bool check_attached();
  void housekeep();
  /// Once profiling is over, when the program has just waited for the GPU.
  void try_to_detach(Context& context);
  void stop_listening();
  void start_tracing();
  /// Of all that has been launched.
  void send_trace(bool last);
  void report_filter_stats(bool last);
  void report_coverage();
  void report_if_finished();

  std::string socket_;
  std::optional<CallTable> calls_;
  CUpti_SubscriberHandle subscriber_ = nullptr;

  ProcessMemory process_memory_;
  ContextLifetimes lifetimes_;
  std::once_flag join_once_;
  std::atomic<bool> joined_ = false;  ///< Guards the next three.
  std::unique_ptr<SupervisorClient> head_;
  std::unique_ptr<Launches> launches_;
  std::unique_ptr<Tracer> tracer_;

  std::mutex mutex_;
  std::condition_variable wake_;
  bool woken_ = false;
  std::deque<Context> contexts_;  ///< Retired ones stay, as threads cache pointers to them.

  std::atomic<bool> listening_ = false;
  std::atomic<int> detach_tries_left_ = 0;
  std::atomic<bool> launched_ = false;
  std::atomic<bool> handler_renewed_ = false;
  std::atomic<bool> finished_ = false;
  std::atomic<bool> stood_down_ = false;
  std::atomic<bool> forked_ = false;
  std::timed_mutex housekeeping_;  ///< Taken for good at exit.
  std::atomic<bool> exiting_ = false;
  std::mutex covering_;  ///< Guards the next two.
  bool has_coverage_ = false;
  uint64_t covered_launches_ = 0;
};

}  // namespace prof
