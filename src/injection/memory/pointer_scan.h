#pragma once

#include <set>

#include "injection/cuda/driver_calls.h"
#include "injection/memory/memory_map.h"

namespace prof {

/// Splits the bytes into 64-bit words, any of which could be an address.
std::vector<CUdeviceptr> words_in(std::span<const char> bytes);

/// Finds the shared memory that a launch points at. A kernel may compute other addresses, so finding none proves
/// nothing.
class PointerScan {
 public:
  /// Scans the kernels' arguments, including the insides of structs.
  PointerScan(const MemoryMap& memory, std::span<const LaunchCall> kernels, int device);

  /// Scans the start of the memory that the arguments point at, and the module's variables: libraries keep their peers'
  /// addresses in tables on the device. The stream has to be one that waits for no other.
  void follow(std::span<const Extent> variables, CUstream stream);

  /// Returns the ranks whose memory the arguments point at, if any. It ignores what `follow` finds, so that a launch
  /// has the same group whether or not it is held at a gate.
  const std::optional<Group>& group() const { return group_; }
  bool communicates() const { return !owners_.empty(); }
  bool shared() const { return shared_; }
  bool multicast() const { return multicast_; }
  /// Returns true if the launch points at another GPU of this process.
  bool other_device() const { return other_device_; }

 private:
  static constexpr size_t kMostCandidates = 64;

  void look_at(std::span<const char> bytes);

  const MemoryMap& memory_;
  int device_;
  bool has_shared_memory_ = false;  ///< Without any, there is nothing to scan for.
  std::optional<Group> group_;
  std::set<uint64_t> owners_;
  std::vector<Extent> candidates_;  ///< Memory that may hold a table of addresses.
  bool shared_ = false;
  bool multicast_ = false;
  bool other_device_ = false;
};

}  // namespace prof
