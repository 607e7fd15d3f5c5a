#pragma once

#include <array>
#include <cstdint>
#include <functional>

// This imitates what a tool sees of NCCL: its NVTX ranges and payloads, its calls to a profiler plugin, and when it
// reads CUDA_LAUNCH_BLOCKING.
namespace scenario::nccl {

using Launch = std::function<void()>;

struct Manner {
  bool blocks = true;           ///< If false, another thread launches, and NVTX gets no communicator id.
  bool inits_in_group = false;  ///< If true, NVTX gets no communicator id either.
  bool is_2_27 = false;         ///< If false, it imitates 2.28, with version 5 of the plugin's interface.
};
/// Chooses how the mock behaves. Call it before any other function here.
void behave(Manner manner);

/// Calls `inside` within the initialisation range, after the variable has been read.
void init(uint64_t communicator, int ranks, int seat, const std::function<void()>& inside);
/// Calls `inside` within one of NCCL's ranges, as NCCL does when it sets up its transports.
void connect(const std::function<void()>& inside);
/// Returns true if proxy work is posted ahead of the kernel, and false if only after the launch has returned.
bool posts_proxy_work_first();

/// Reduces floats, with TREE and LL below 4096 bytes and otherwise RING and SIMPLE. NCCL_ALGO sets the algorithm.
void all_reduce(uint64_t communicator, uint64_t bytes, Launch launch);
/// Makes a send and a receive in one group.
void exchange(uint64_t communicator, uint64_t bytes, int to, int from, Launch launch);
/// Groups an all-reduce on each of two GPUs of this process. Between their launches NCCL forbids CUDA calls,
/// and the simulated driver is told so.
void all_reduce_on_two_devices(uint64_t bytes, const std::array<Launch, 2>& launches);
/// Makes the calls in a group. The outermost ncclGroupEnd launches one kernel for each of them.
void group(const std::function<void()>& calls);

}  // namespace scenario::nccl
