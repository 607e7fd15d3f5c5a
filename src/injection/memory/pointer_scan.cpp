#include "injection/memory/pointer_scan.h"

#include <cstring>
#include <utility>

#include "injection/cuda/api.h"

namespace prof {

std::vector<CUdeviceptr> words_in(std::span<const char> bytes) {
  std::vector<CUdeviceptr> words(bytes.size() / sizeof(CUdeviceptr));
  if (!words.empty()) std::memcpy(words.data(), bytes.data(), words.size() * sizeof(CUdeviceptr));
  return words;
}

PointerScan::PointerScan(const MemoryMap& memory, std::span<const LaunchCall> kernels, int device)
    : memory_(memory), device_(device) {
  const MemoryMap::History history = memory.history();
  has_shared_memory_ = history.exports || history.imports || history.nccl_imports || history.peer_access;
  if (!has_shared_memory_) return;
  for (const LaunchCall& kernel : kernels) {
    for (const auto bytes : kernel.argument_bytes()) look_at(bytes);
  }
  if (communicates()) group_ = {.kind = Group::Kind::kPeerMemory, .handles = {owners_.begin(), owners_.end()}};
}

void PointerScan::look_at(std::span<const char> bytes) {
  for (const CUdeviceptr word : words_in(bytes)) {
    const auto found = memory_.find(word);
    if (!found) continue;
    const Backing& backing = found->backing;
    shared_ = shared_ || backing.is_shared();
    multicast_ = multicast_ || backing.multicast;
    if (backing.is_foreign()) {
      owners_.insert(backing.handle);
    } else if (backing.kind != Backing::Kind::kDevice) {
      continue;
    } else if (device_of(word).value_or(device_) != device_) {
      other_device_ = true;
      owners_.insert(Group::kUnknownOwner);
    } else if (word % sizeof word == 0 && candidates_.size() < kMostCandidates) {
      candidates_.push_back({word, found->whole.base + found->whole.size - word});
    }
  }
}

void PointerScan::follow(std::span<const Extent> variables, CUstream stream) {
  constexpr int kDepth = 2;
  constexpr size_t kCandidateBytes = 1024;
  if (!has_shared_memory_) return;
  const auto roots = variables.first(std::min(variables.size(), kMostCandidates));
  candidates_.insert(candidates_.end(), roots.begin(), roots.end());
  // Another GPU may be writing this memory. A word counts only if it lies in a known allocation, so that is harmless.
  std::vector<char> bytes;
  for (int depth = 0; depth < kDepth; ++depth) {
    for (const Extent& candidate : std::exchange(candidates_, {})) {
      bytes.resize(std::min(candidate.size, kCandidateBytes));
      if (api().cuMemcpyDtoHAsync(bytes.data(), candidate.base, bytes.size(), stream) == CUDA_SUCCESS &&
          api().cuStreamSynchronize(stream) == CUDA_SUCCESS) {
        look_at(bytes);
      }
    }
  }
}

}  // namespace prof
