#pragma once

#include <map>
#include <memory>
#include <set>
#include <span>

#include "injection/snapshot/device_hasher.h"

namespace prof {

/// A copy of a context's memory. It is kept by content, in chunks: a restore writes only those whose digest has
/// changed, equal ones are kept once, and one that is still on the host from the last save is not copied again.
///
/// Where there is not room for all, it keeps the chunks that a kernel is most likely to write. Should the kernel
/// write another, that shows before anything is restored.
///
/// All calls need the context current and drained. They throw std::runtime_error.
class Snapshot {
 public:
  struct Request {
    std::vector<Extent> kept;
    std::vector<Extent> watched;  ///< Not kept, and never restored.
    std::set<CUdeviceptr> arguments;
    bool spares_nothing = false;  ///< Use as much of the host's memory, and so of its time, as it takes.
  };
  enum class Change { kRestorable, kWatched, kNotKept };

  explicit Snapshot(DeviceHasher& hasher) : hasher_(hasher) {}

  void save(Request request);
  Change compare();
  /// What the latest `compare` has found.
  void restore();
  /// Whether the latest `compare` has found a change in any of these.
  bool has_changed(std::span<const Extent> extents) const;

  /// Gives the GPU's memory back to the program.
  void free_device();
  void free_host() { on_host_.clear(); }

 private:
  using Chunk = DeviceHasher::Chunk;
  using Content = std::pair<decltype(Chunk::digest), uint64_t>;

  static Content content_of(const Chunk& chunk) { return {chunk.digest, chunk.size}; }
  bool has_copy(const Chunk& chunk) const {
    return on_device_.contains(content_of(chunk)) || on_host_.contains(content_of(chunk));
  }
  static std::vector<Chunk> distinct(std::vector<Chunk> chunks);
  /// Cuts the chunks down to that many bytes.
  void choose(std::vector<Chunk>& chunks, uint64_t room_bytes) const;
  /// Returns those for which there was no room.
  std::span<const Chunk> keep_on_device(std::span<const Chunk> chunks, size_t room_bytes);
  void keep_on_host(std::span<const Chunk> chunks);

  DeviceHasher& hasher_;
  Request request_;
  std::set<CUdeviceptr> starts_;  ///< One copy may not span two allocations, even adjacent ones.
  std::vector<Chunk> kept_;
  std::vector<Chunk> watched_;
  std::vector<Chunk> changed_;  ///< As they were.
  DeviceBuffer arena_;
  std::map<Content, CUdeviceptr> on_device_;
  std::map<Content, std::unique_ptr<char[]>> on_host_;
};

}  // namespace prof
