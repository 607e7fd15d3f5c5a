#pragma once

#include <span>
#include <utility>
#include <vector>

#include "injection/memory/memory_map.h"

namespace prof {

/// Device memory of the agent's own. Freeing it waits for the context's kernels, so no destructor does that.
class DeviceBuffer {
 public:
  /// Returns false if there is no room. The contents are lost if the buffer has to grow.
  bool reserve(size_t size_bytes);
  void free();
  CUdeviceptr address() const { return address_; }

 private:
  CUdeviceptr address_ = 0;
  size_t size_bytes_ = 0;
};

/// Hashes device memory with a kernel of our own. The context has to be current, idle and outside any pass.
class DeviceHasher {
 public:
  static constexpr size_t kChunkBytes = size_t{1} << 20;

  /// The kernel in digest.ptx relies on this layout.
  struct Chunk {
    CUdeviceptr base = 0;
    uint64_t size = 0;
    std::pair<uint64_t, uint64_t> digest;
  };
  static_assert(sizeof(Chunk) == 32);

  /// Cuts the extents into chunks and computes their digests. Throws std::runtime_error.
  std::vector<Chunk> scan(std::span<const Extent> extents);
  /// Pushes everything out of the L2 cache, and leaves no line there that would have to be written back.
  void flush_caches(int device);
  /// Returns the hasher's stream, which waits for no other.
  CUstream stream();
  void free();

 private:
  CUfunction function_ = nullptr;
  CUstream stream_ = nullptr;
  DeviceBuffer table_;   ///< The kernel reads the chunks from here, and writes their digests.
  DeviceBuffer filler_;  ///< `flush_caches` reads this through the L2 cache.
};

}  // namespace prof
