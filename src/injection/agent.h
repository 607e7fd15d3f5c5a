#pragma once

#include <atomic>
#include <mutex>
#include <string>

#include "injection/annotations/process_state.h"
#include "injection/cuda/driver_calls.h"
#include "injection/standby.h"

namespace prof {

/// The root of the injected library, which passes each of CUPTI's callbacks to the part that it concerns.
/// It is never destroyed, as callbacks may come until the process is gone.
class Agent final : public AnnotationListener {
 public:
  explicit Agent(std::string socket) : socket_(std::move(socket)) {}

  /// Deals with the exit callback of a launch that holds only its admission, which is most of them, with no lookup.
  /// Returns false for any other callback.
  static bool finish_quickly(const CUpti_CallbackData& data) {
    uint64_t& held = *data.correlationData;
    if (data.callbackSite == CUPTI_API_ENTER) held = kNothing;
    if ((held & kTagBits) != kAdmission) return false;
    untag<Context>(held)->depart();
    return true;
  }

  /// Asks CUPTI for callbacks. The process becomes a rank only when it makes a context.
  void subscribe(CUpti_CallbackFunc callback) { subscription_.start(callback); }
  void on_driver_call(CUpti_CallbackId id, const CUpti_CallbackData& data);
  void on_resource(CUpti_CallbackId id, const CUpti_ResourceData& data);
  void on_range_end() override;
  void on_group_end(bool begins) noexcept override;
  void on_communicator(const CommunicatorJoined& joined) override;
  void on_communicator_closed(uint64_t communicator, int comm_rank) override;
  void on_nccl_choice(const NcclChoice& choice) override;
  void on_copy_engines(std::string_view operation) override;

  /// Gives up on profiling this process, and tells the user why.
  void stand_down(const std::string& reason) noexcept;
  void on_exit() noexcept;
  void on_fork_child();
  bool forked() const { return forked_; }
  /// Returns true once when CUPTI has started to trace, and once to measure. It has then registered exit handlers, and
  /// ours has to be registered again so as to run before them.
  bool needs_exit_handler();

 private:
  /// CUPTI keeps 64 bits from a call's entry callback for its exit callback. These tags, in the low bits, say what the
  /// call holds. The other bits point to the Context that admitted it, or to its ActiveLaunch.
  enum Held : uint64_t { kNothing, kMemoryCall, kAdmission, kActiveLaunch, kTagBits = 3 };
  template <class T>
  static T* untag(uint64_t held) {
    return reinterpret_cast<T*>(held & ~kTagBits);  // NOLINT(performance-no-int-to-ptr)
  }

  using Profiler = Published<RankProfiler>::Use;
  /// A launch call, decoded once for all that have to see it.
  struct SeenLaunch {
    LaunchCall call;
    NumberedCalls nccl;
  };

  void join();
  /// Returns null until the process has joined the job, and in a forked child.
  ProfConnection* connection() const { return connection_.load(std::memory_order_acquire); }
  /// The short way in for most launches that are not selected. Returns false if the launch has to take the long one.
  bool lets_pass(RankProfiler& profiler, CUpti_CallbackId id, const CUpti_CallbackData& data);
  void on_enter(CallKind kind, CUpti_CallbackId id, const CUpti_CallbackData& data);
  /// Notes a launch in all that follows the process from its start.
  SeenLaunch note_launch(CallKind kind, CUpti_CallbackId id, const CUpti_CallbackData& data);
  static void profile_call(Profiler& profiler, CallKind kind, const CUpti_CallbackData& data, SeenLaunch& launch);
  static void profile_launch(Profiler& profiler, Context& context, const CUpti_CallbackData& data,
                             const LaunchCall& call);
  void on_return(CallKind kind, CUpti_CallbackId id, const CUpti_CallbackData& data);
  /// The driver may now reuse the handles of kernels.
  void forget_handles();
  void on_memory_call(CUpti_CallbackId id, const CUpti_CallbackData& data);

  std::string socket_;
  Subscription subscription_;
  ProcessHistory history_;
  ContextLifetimes lifetimes_;

  std::once_flag join_once_;
  // These three are set before `connection_` is.
  Standby* standby_ = nullptr;
  bool follows_graphs_ = false;  ///< Counters may be wanted, for which a graph has to be run node by node.
  bool follows_labels_ = false;  ///< A trace may be wanted.
  std::atomic<ProfConnection*> connection_ = nullptr;
  Published<RankProfiler> profiler_;  ///< On standby there is one only during a capture.
  std::atomic<bool> has_launched_ = false;
  std::atomic<bool> renewed_for_trace_ = false;
  std::atomic<bool> renewed_for_counters_ = false;
  std::atomic<bool> forked_ = false;
};

}  // namespace prof
