#pragma once

#include <array>
#include <cstdint>
#include <functional>

// What a tool sees of NCCL: its NVTX ranges and payloads, its calls to a profiler plugin, and when it reads
// CUDA_LAUNCH_BLOCKING.
namespace scenario::nccl {

using Launch = std::function<void()>;

struct Manner {
  bool blocks = true;           ///< Else NVTX is not told a new communicator's id, and another thread launches.
  bool inits_in_group = false;  ///< NVTX is not told the id then either.
  bool is_2_27 = false;         ///< Else 2.28, which has version 5 of the plugin's interface.
};
/// Before anything else.
void behave(Manner manner);

/// Calls `inside` within the initialisation range, after the variable has been read.
void init(uint64_t communicator, int ranks, int seat, const std::function<void()>& inside);
/// Calls `inside` within one of NCCL's ranges, as where it sets its transports up.
void connect(const std::function<void()>& inside);
/// True if proxy work is posted ahead of the kernel, false if only after the launch has returned.
bool posts_proxy_work_first();

/// Of floats. It chooses TREE and LL below 4096 bytes, else RING and SIMPLE; NCCL_ALGO overrides the first.
void all_reduce(uint64_t communicator, uint64_t bytes, Launch launch);
/// A send and a receive in one group.
void exchange(uint64_t communicator, uint64_t bytes, int to, int from, Launch launch);
/// One group with an all-reduce for each of two GPUs of this process. Between their launches NCCL forbids CUDA calls,
/// and the simulated driver is told so.
void all_reduce_on_two_devices(uint64_t bytes, const std::array<Launch, 2>& launches);
/// The launches of its calls fall in the outermost ncclGroupEnd. They are not fused.
void group(const std::function<void()>& calls);

}  // namespace scenario::nccl
