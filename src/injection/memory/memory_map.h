#pragma once

#include <map>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "injection/cuda/driver.h"
#include "injection/support/mutex.h"
#include "protocol/message.h"

namespace prof {

/// Physical memory, which several mappings may show.
struct Backing {
  enum class Kind : uint8_t {
    kDevice,
    kManaged,
    kHost,       ///< Pinned or otherwise the host's, whose threads write it when they like.
    kImported,   ///< Another process's.
    kMulticast,  ///< No memory at all: it cannot be read in the ordinary way.
  };

  Kind kind = Kind::kDevice;
  uint64_t handle = Group::kUnknownOwner;  ///< Of memory that is shared through CUDA IPC.
  bool exported = false;
  bool exposed = false;  ///< A network card, a library's own peers or another API may write it, gates or no gates.
  bool multicast = false;
  /// NCCL imported or made it for its own transports, so the program's kernels have no address in it unless NCCL gave
  /// them one.
  bool is_nccls = false;

  bool is_shared() const { return exported || multicast || kind == Kind::kImported || kind == Kind::kMulticast; }
};

struct Region {
  CUdeviceptr base = 0;
  size_t size = 0;
  CUcontext context = nullptr;  ///< Null if it belongs to a device, as mappings and pools do.
  std::shared_ptr<Backing> backing;
  size_t offset = 0;  ///< Within the backing.
};

struct Extent {
  CUdeviceptr base = 0;
  size_t size = 0;
};

/// The memory that a kernel of one context could write, apart from other processes' own.
struct Inventory {
  std::vector<Extent> own;       ///< Nothing else writes it while the process stands still.
  std::vector<Extent> exported;  ///< The same, while all its sharers do.
  std::vector<Extent> open;      ///< It may change at any time, so it is never restored.
  uint64_t distant_bytes = 0;    ///< Of that, on the host or on another GPU.
  bool managed = false;
};

/// The addresses that the process has from the driver. Any thread may use it.
class MemoryMap {
 public:
  /// In place of any that it overlaps.
  void add(Region region);
  void remove(CUdeviceptr base, size_t size = 1);
  void remove(CUcontext context);
  /// Sets a flag of a backing, or of those behind some addresses.
  void mark(Backing& backing, bool Backing::*flag);
  void mark(Extent addresses, bool Backing::*flag);
  void note_export(CUdeviceptr address, uint64_t handle);
  void note_peer_access();
  /// The process has memory that cannot be saved. `what` ends "the process has".
  void note_unsaveable(const char* what);

  struct Found {
    Extent rest;  ///< From the address to the region's end.
    Backing backing;
    Extent whole;
  };
  std::optional<Found> find(CUdeviceptr address) const;

  /// Once true, these stay so.
  struct History {
    bool exports = false;
    bool imports = false;  ///< Apart from NCCL's own.
    bool nccl_imports = false;
    bool peer_access = false;
    const char* unsaveable = nullptr;
  };
  History history() const;

  /// For the current context.
  Inventory inventory(CUcontext context, int device) const;

 private:
  std::map<CUdeviceptr, Region>::const_iterator first_beyond(CUdeviceptr address) const;
  void learn(const Backing& backing);

  mutable Mutex mutex_{LockLevel::kLeaf};
  std::map<CUdeviceptr, Region> regions_;
  History history_;
};

/// Nothing if the address is not device memory.
std::optional<int> device_of(CUdeviceptr address);

}  // namespace prof
