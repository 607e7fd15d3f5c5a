#pragma once

#include <cstdint>
#include <functional>
#include <optional>

// What a tool sees of NCCL: its NVTX ranges and payloads, its calls to a profiler plugin, and when it reads
// CUDA_LAUNCH_BLOCKING.
namespace scenario::nccl {

/// Calls `inside` within the initialisation range, after the variable has been read.
void init(uint64_t communicator, int ranks, int seat, const std::function<void()>& inside);
/// True if proxy work is posted ahead of the kernel, false if only after the launch has returned.
bool posts_proxy_work_first();

/// Of floats. It chooses TREE and LL below 4096 bytes, else RING and SIMPLE; NCCL_ALGO overrides the first.
void all_reduce(uint64_t communicator, uint64_t bytes, const std::function<void()>& launch);
/// A send and a receive in one group. The launch falls in ncclGroupEnd.
void exchange(uint64_t communicator, uint64_t bytes, int peer, const std::function<void()>& launch);

}  // namespace scenario::nccl
