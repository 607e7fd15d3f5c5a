#pragma once

#include <map>
#include <memory>
#include <set>

#include "injection/snapshot/device_hasher.h"

namespace prof {

/// A copy of a context's memory for kernel replay, in chunks that are known by their digests. So a restore writes only
/// the chunks that changed, equal chunks are kept once, and one that the last save left on the host is not copied
/// again.
///
/// If not all fits, it keeps the chunks that a kernel is most likely to write. `compare` tells if the kernel wrote
/// another. All calls need the context to be current and idle, and throw std::runtime_error.
class Snapshot {
 public:
  struct Request {
    std::vector<Extent> kept;
    std::vector<Extent> watched;  ///< These are only checked for changes, and never restored.
    std::set<CUdeviceptr> arguments;
    bool spares_nothing = false;  ///< Save all that fits on the host, however long that takes.
  };
  enum class Change { kRestorable, kWatched, kNotKept };

  explicit Snapshot(DeviceHasher& hasher) : hasher_(hasher) {}

  void save(Request request);
  /// Finds what has changed since `save`, and says whether that can be restored.
  Change compare();
  /// Restores the chunks that the latest `compare` found changed.
  void restore();
  /// Returns true if the latest `compare` found a change in any of the extents.
  bool has_changed(std::span<const Extent> extents) const;

  /// Gives the GPU's memory back to the program.
  void free_device();
  void free_host() { on_host_.clear(); }

 private:
  using Chunk = DeviceHasher::Chunk;
  using Content = std::pair<decltype(Chunk::digest), uint64_t>;

  static Content content_of(const Chunk& chunk) { return {chunk.digest, chunk.size}; }
  static std::vector<Chunk> distinct(std::vector<Chunk> chunks);
  /// Keeps the chunks that lie closest after an argument's address, or in a small extent, up to that many bytes.
  void choose(std::vector<Chunk>& chunks, uint64_t room_bytes) const;
  /// Returns the chunks for which there was no room.
  std::span<const Chunk> keep_on_device(std::span<const Chunk> chunks, size_t room_bytes);
  void keep_on_host(std::span<const Chunk> chunks);

  DeviceHasher& hasher_;
  Request request_;
  std::set<CUdeviceptr> starts_;  ///< Where allocations start. One copy may not span two, even adjacent ones.
  std::vector<Chunk> kept_;
  std::vector<Chunk> watched_;
  std::vector<Chunk> changed_;  ///< They have their digests from before the change.
  DeviceBuffer arena_;
  std::map<Content, CUdeviceptr> on_device_;
  std::map<Content, std::unique_ptr<char[]>> on_host_;
};

}  // namespace prof
