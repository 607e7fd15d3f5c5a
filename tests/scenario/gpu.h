#pragma once

#include <array>
#include <functional>
#include <map>
#include <mutex>
#include <set>
#include <string>
#include <vector>

#include "driver.h"
#include "kernels.h"

namespace scenario {

/// Describes a kernel that waits for a fixed set of ranks. All ranks agree on it, as they read the same script.
struct Channel {
  std::string kernel;
  std::vector<int> ranks;
  bool is_ring = false;  ///< Each rank signals only the next, and waits only for the previous one.
  bool is_nccl = false;

  auto operator<=>(const Channel&) const = default;
};

/// Lists what a script will launch. Modules are loaded ahead, because loading can wait behind a kernel that spins.
struct Inventory {
  std::set<std::string> local_kernels;
  std::set<std::string> spin_kernels;
  std::set<Channel> channels;
  std::set<std::string> handshakes;
};

/// Owns one rank's context and buffer, and keeps an account of what its kernels should have done to it.
class Gpu {
 public:
  Gpu(const Inventory& inventory, int rank, int world_size, const std::string& job);
  /// Maps the memory that NCCL's kernels signal each other in. NCCL does that itself, in a call of its own.
  void connect_nccl();

  CUcontext context() const { return context_; }
  CUdevice device() const { return device_; }
  void make_current() const;
  void add(const std::string& kernel, unsigned grid, unsigned block, CUstream stream);
  void spin(const std::string& kernel, uint64_t length_ns, CUstream stream);
  /// Copies within a buffer that is used for nothing else.
  void copy(size_t size_bytes, CUstream stream);
  /// A kernel may also wait for the host, as NCCL's wait for its proxy. The host acts before or after the launch.
  enum class Proxy { kNone, kFirst, kAfter };
  void meet(const Channel& channel, CUstream stream, Proxy proxy);
  /// Launches, from one thread, two kernels that wait for each other on this device and the next.
  /// `make_launches` is given the two launches, and has to make them in that order.
  using Launches = std::array<std::function<void()>, 2>;
  void meet_across_devices(const std::string& kernel, const std::function<void(const Launches&)>& make_launches);

  /// Launches two kernels that wait for each other: one on the stream, and one on a branch from it.
  void handshake(const std::string& kernel, CUstream stream);

  /// `rehearse` returns what a capture's kernels would add. Each launch of the graph passes that to `expect`.
  using Effects = std::map<uint64_t*, uint64_t>;
  Effects rehearse(const std::function<void()>& launches);
  void expect(const Effects& effects);

  /// Waits for the GPU, and throws unless every kernel had its effect exactly once.
  void verify();

 private:
  struct Counter {
    CUfunction function = nullptr;
    size_t offset = 0;
    uint64_t expected = 0;
  };

  MeetArguments meeting(CUdeviceptr inbox, CUdeviceptr tally, uint64_t step) const;
  Effects expectations();
  /// Allocates this rank's buffer and maps those of the ranks that it signals, for NCCL's channels or for the others.
  std::map<int, CUdeviceptr> connect(bool nccl) const;
  const std::map<int, CUdeviceptr>& buffers_of(const Channel& channel) const {
    return channel.is_nccl ? nccl_buffers_ : buffers_;
  }

  int rank_;
  CUdevice device_ = 0;
  CUcontext context_ = nullptr;
  std::string job_;
  size_t buffer_bytes_ = 0;
  std::map<int, CUdeviceptr> buffers_;
  std::map<int, CUdeviceptr> nccl_buffers_;
  std::map<size_t, CUdeviceptr> copy_buffers_;
  size_t failures_offset_ = 0;
  uint64_t* proxy_ = nullptr;
  std::mutex mutex_;
  std::map<std::string, Counter> local_;
  std::map<std::string, Counter> spins_;
  std::map<Channel, Counter> channels_;
  std::map<std::string, Counter> handshakes_;
  CUstream branch_ = nullptr;
  uint64_t tickets_ = 0;
};

CUfunction load(const std::string& ptx, const std::string& name);
CUdeviceptr allocate_zeroed(size_t size_bytes);
/// Throws unless that word of device memory has the value.
void check_word(CUdeviceptr address, uint64_t expected, const std::string& what);

/// Starts CUDA, and makes the primary context of the rank's device current.
CUcontext start_cuda(int rank, CUdevice& device);

}  // namespace scenario
