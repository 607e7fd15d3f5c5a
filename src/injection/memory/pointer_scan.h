#pragma once

#include <set>

#include "injection/cuda/driver_calls.h"
#include "injection/memory/memory_map.h"

namespace prof {

/// All that could be addresses.
std::vector<CUdeviceptr> words_in(std::span<const char> bytes);

/// What a launch can be seen to point at. A kernel may compute other addresses, so an empty one proves nothing.
class PointerScan {
 public:
  /// Looks at the arguments, also inside structs.
  PointerScan(const MemoryMap& memory, std::span<const LaunchCall> kernels, int device);

  /// Looks at the first words behind them, and in the module's variables: libraries keep their peers' addresses in
  /// tables on the device. The stream has to be one that waits for nothing.
  void follow(std::span<const Extent> variables, CUstream stream);

  /// From the arguments alone, so that a launch has the same group whether or not it is held.
  /// Nothing if they stay on the device.
  const std::optional<Group>& group() const { return group_; }
  bool communicates() const { return !owners_.empty(); }
  bool shared() const { return shared_; }
  bool multicast() const { return multicast_; }
  /// Of this process.
  bool other_device() const { return other_device_; }

 private:
  void look_at(std::span<const char> bytes);

  const MemoryMap& memory_;
  int device_;
  bool looks_ = false;  ///< There is something to find.
  std::optional<Group> group_;
  std::set<uint64_t> owners_;
  std::vector<Extent> leads_;
  bool shared_ = false;
  bool multicast_ = false;
  bool other_device_ = false;
};

}  // namespace prof
