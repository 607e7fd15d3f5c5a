#pragma once

#include <cuda.h>
#include <cupti.h>

#include <atomic>
#include <condition_variable>
#include <deque>
#include <functional>
#include <mutex>
#include <string>
#include <vector>

#include "../../src/chips/driver_names.h"

// The simulated GPU, shared by the stand-ins for the driver and for CUPTI. Nothing in it is ever freed, as its
// threads run until the process ends.

namespace sim {

/// Says where a stream's work goes while the stream is being captured.
struct Capture {
  CUgraph graph = nullptr;
  std::vector<CUgraphNode> latest;
};

}  // namespace sim

/// A stream is a queue with a thread of its own, so that kernels on different streams really wait for each other.
struct CUstream_st {
  explicit CUstream_st(uint32_t number);

  /// Returns a ticket for `reached` and `wait`.
  uint64_t enqueue(std::function<void()> work);
  uint64_t last_ticket();
  bool reached(uint64_t ticket);
  void wait(uint64_t ticket);

  const uint32_t id;
  sim::Capture capture;
  CUgreenCtx green = nullptr;  ///< This is set if the stream belongs to a green context.

 private:
  void serve();

  std::mutex mutex_;
  std::condition_variable changed_;
  std::deque<std::pair<std::function<void()>, uint64_t>> queue_;  ///< Each piece of work has the time of its launch.
  uint64_t enqueued_ = 0;
  uint64_t done_ = 0;
};

namespace sim {

/// Records what a kernel did. The simulated counters are computed from this alone.
struct KernelRun {
  const char* name = nullptr;
  uint32_t correlation_id = 0;
  double blocks = 0;
  double threads = 0;
  double duration_ns = 0;
  uint64_t node = 0;           ///< Identifies the kernel's node, if it ran in a graph.
  bool placed = false;         ///< PC sampling knows its addresses.
  double switched_out_ns = 0;  ///< The part of the duration for which another process had the GPU.
  /// A trace shows these times, by `now_ns`. Unlike `duration_ns`, they include every wait for a peer.
  uint64_t start_ns = 0;
  uint64_t end_ns = 0;
};

/// Reads the clock of a trace, which is the system's.
uint64_t now_ns();
/// On a stream's thread, this is when the work in hand was due: after its launch, and after the work before it. A
/// kernel moves it to its own end, so that a thread which wakes up late leaves no gap in a trace, and catches up.
uint64_t& stream_clock_ns();

/// Says what CUPTI is doing to the process's kernels.
struct ProfilerState {
  std::atomic<bool> tracks_kernels = false;  ///< If set, a kernel's next launch fixes `placed` for good.
  std::atomic<bool> sampling_warps = false;
  std::atomic<bool> patching = false;
  std::atomic<CUresult> fatal_error = CUDA_SUCCESS;
};
ProfilerState& profiler_state();

/// Holds a kernel and copies of its arguments.
struct Kernel {
  CUDA_KERNEL_NODE_PARAMS parameters{};
  std::vector<char> argument;  ///< Holds all arguments, each aligned to 8 bytes.
  std::vector<CUlaunchAttribute> attributes;

  /// Runs the kernel on the calling thread, as if it had started at that time.
  KernelRun run(CUcontext context, uint32_t correlation_id, uint64_t start_ns = now_ns()) const;
};

/// Says what a node of a graph does. Only the field that belongs to its type is set.
struct NodeWork {
  CUgraphNodeType type = CU_GRAPH_NODE_TYPE_EMPTY;
  Kernel kernel;
  CUDA_MEMCPY3D copy{};
  CUDA_MEMSET_NODE_PARAMS fill{};
  CUDA_HOST_NODE_PARAMS host{};
  CUevent event = nullptr;
  CUgraph body = nullptr;  ///< A child node or a conditional node runs this graph.
};

/// CUPTI sets this on a context to hear of its kernels, and to make its launches block.
struct Observer {
  std::function<void(const KernelRun&)> on_kernel;
  bool blocks_launches = false;
};

}  // namespace sim

/// Its address is also its handle as a context. Its streams are among those of the primary context, as whose launches
/// CUPTI reports its own.
struct CUgreenCtx_st {
  CUdevResource sms;
  CUcontext primary;
  CUstream default_stream = nullptr;
  std::atomic<bool> destroyed = false;
};

struct CUctx_st {
  uint32_t id = 0;
  int device = 0;
  bool launch_blocking = false;      ///< CUDA_LAUNCH_BLOCKING was set when the context was made.
  std::atomic<double> clock_ns = 0;  ///< The GPU's clock advances only while the context's work runs.

  CUstream create_stream();
  CUstream resolve(CUstream handle);
  std::vector<CUstream> streams();
  void synchronise();

  void observe(sim::Observer observer);
  sim::Observer observer();

 private:
  std::mutex mutex_;
  std::vector<CUstream> streams_;
  sim::Observer observer_;
};

namespace sim {

CUcontext& current_context();
/// While a green context is current, `current_context` is its primary one.
CUgreenCtx& current_green();
std::string variable(const char* name);
/// Appends a line to the file that PROF_SIM_LOG names.
void log_call(const std::string& call);
/// Returns true if the address is in memory that came from the driver.
bool is_allocated(CUdeviceptr address);
/// Kernels can write ordinary host memory, as on a GPU with HMM, unless PROF_SIM_FAULT is `no-pageable`.
bool reaches_pageable_memory();
/// Some real calls may wait for every GPU of the process. This does so between the launches of an NCCL group.
void await_all_devices_in_group();
/// CUDA 13.1 added this call, so this build's headers may lack its callback id.
inline constexpr CUpti_CallbackId kBindAddressV2 = CUPTI_DRIVER_TRACE_CBID_SIZE + 1;
/// Names a device. Processes with the same PROF_SIM_GPU get the same name, and so share the GPU.
std::string device_identity(int device);

/// If the stream is being captured, adds the work to its graph and returns true.
bool capture(CUstream stream, const NodeWork& work);
/// Every copy takes this long in a trace.
inline constexpr double kCopyNs = 2000;
/// These two write the memory at once, on the calling thread.
void copy_now(const CUDA_MEMCPY3D& shape);
void fill_now(const CUDA_MEMSET_NODE_PARAMS& shape);
/// Makes the event pending, as the launch of a graph that records it does. The returned function completes it.
std::function<void()> begin_record(CUevent event);
/// Returns a function that waits for the event's latest record, and ignores any later record.
std::function<void()> waiter_for(CUevent event);

/// Describes work that has ended on a stream. It is a kernel if `run` has a name, and otherwise a copy of `bytes`.
struct Traced {
  CUcontext context = nullptr;
  uint32_t stream = 0;
  KernelRun run;
  size_t bytes = 0;
  bool is_queued = false;  ///< The kernel has only been launched, and is described again when it ends.
};
extern std::atomic<void (*)(const Traced&)> trace_listener;
void trace(const Traced& work);
/// Returns true while CUPTI's records are on.
bool is_tracing();
/// CUPTI sets this to hear of each kernel that a graph runs.
extern std::atomic<void (*)(CUcontext, const KernelRun&)> node_listener;

/// Returns true if this is a CUPTI of CUDA 12, as PROF_SIM_CUPTI or the library's file name says.
bool is_cupti_12();
/// Returns true if an auto range misses the launch for which the counters were started, as in CUPTI 13.2.
bool misses_first_launch();
/// Returns true once a client has subscribed in the way that admits others. Then there are no counters.
bool is_shared();

/// CUPTI registers a listener to hear of driver calls and resources.
using Listener = void (*)(CUpti_CallbackDomain, CUpti_CallbackId, const void* data);
/// Returns false if another copy of CUPTI is listening.
bool listen(Listener listener);
void announce(CUpti_CallbackId resource_event, CUcontext context, void* descriptor = nullptr,
              CUstream stream = nullptr);
/// Returns the id that CUPTI has for the node.
uint64_t id_of(CUgraphNode node);
/// Runs a driver call between its entry and exit callbacks. The body gets the correlation id.
CUresult traced(CUpti_CallbackId id, const void* parameters, const std::function<CUresult(uint32_t)>& body,
                const char* symbol = nullptr);

}  // namespace sim
