#pragma once

#include <atomic>
#include <memory>
#include <optional>
#include <vector>

#include "injection/rank_profiler.h"
#include "injection/standby/start_hold.h"
#include "injection/support/published.h"

namespace prof {

/// Keeps a process of a job on standby ready for captures, and gives each of them a RankProfiler of its own.
/// protocol/standby.h shows what it says to the head. Any thread may use it.
///
///   kIdle -> kSeeking -> kPreparing -> kRunning -> kIdle
///
/// Only its thread, "prof-agent", builds and destroys a capture. The others note what they want, and wake it.
class Standby final : public StandbyListener {
 public:
  /// The Agent's callbacks find the profiler of a running capture in `profiler`.
  Standby(ProfConnection& connection, Subscription& subscription, ProcessHistory& history,
          Published<RankProfiler>& profiler);
  void start_thread();

  /// Counts a launch, after holding it if a capture is to begin there. The symbol is null for a graph.
  void before_launch(const LaunchCall& launch, const char* symbol, CUcontext context);
  void forget_handles() { launches_.forget_handles(); }
  /// Follows cudaProfilerStart and cudaProfilerStop, each of which may wait for a capture to begin or end.
  void mark(bool starts, CUcontext context);
  /// No capture begins while a stream is being captured into a graph, which a call of the agent's could break.
  void stream_capture_begins();
  void stream_capture_ended();
  bool has_stream_capture() const { return stream_captures_.load(std::memory_order_relaxed) > 0; }
  void on_exit();

  void on_order(StandbyOrder& order) override;
  void on_link_trouble(const char* why) override;

 private:
  enum class Phase { kIdle, kSeeking, kPreparing, kRunning };

  /// Carries a capture's messages. Once one finds no room, the capture ends, and the others wait for none.
  class CaptureSink : public MessageSink {
   public:
    explicit CaptureSink(ProfConnection& connection) : connection_(connection) {}
    void send(AgentToProf message) override;
    void reset() { is_full_ = false; }

   private:
    ProfConnection& connection_;
    std::atomic<bool> is_full_ = false;
  };

  void run_thread();
  /// Takes a capture from its SeekStart to its CaptureEnded.
  void serve_capture();
  /// Waits until the test holds, under the lock. Returns false if the capture is to end instead.
  bool await(const std::function<bool()>& is_ready);
  std::unique_ptr<RankProfiler> prepare(const std::shared_ptr<Rank>& rank);
  void take_apart(std::unique_ptr<RankProfiler> profiler, std::shared_ptr<Rank> rank, bool may_call_cupti);
  /// Sends CaptureEnded, and goes back on standby.
  void tell_end();
  void send_modules();
  /// Has the capture end soon, and holds no launch from now on. The caller holds no lock but the link's reading one.
  void end_capture(const std::string& failure = "");
  void hold_if_due(const StartHold::Stop& stop);
  void await_own_capture(CUcontext context);

  ProfConnection& connection_;
  Subscription& subscription_;
  ProcessHistory& history_;
  Published<RankProfiler>& profiler_;
  CaptureSink sink_{connection_};
  LaunchCounter launches_;
  StartHold hold_;
  std::atomic<int> stream_captures_ = 0;
  std::atomic<const char*> trouble_ = nullptr;  ///< Brings `on_link_trouble`'s reason to our own thread.
  std::atomic<bool> exiting_ = false;
  TimedMutex set_up_{LockLevel::kCaptureSetUp};

  Mutex mutex_{LockLevel::kStandby};
  Condition changed_;
  Phase phase_ = Phase::kIdle;
  std::optional<Settings> settings_;  ///< They come with BeginCapture.
  bool is_staggered_ = false;         ///< This is BeginCapture::is_staggered.
  bool may_go_ = false;
  bool has_to_end_ = false;
  std::string failure_;     ///< Says why the capture ends, if that is by no decision of the head's.
  bool is_marked_ = false;  ///< The program is between cudaProfilerStart and cudaProfilerStop.
  uint64_t answers_ = 0;    ///< Counts the orders that release a cudaProfilerStart, with a capture or without.
  std::vector<uint32_t> wanted_modules_;
};

}  // namespace prof
