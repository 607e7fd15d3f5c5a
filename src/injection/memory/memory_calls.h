#pragma once

#include <span>

#include "injection/memory/memory_map.h"

namespace prof {

/// Keeps a MemoryMap up to date from the driver's callbacks. Any thread may use it.
class MemoryCalls {
 public:
  explicit MemoryCalls(MemoryMap& map) : map_(map) {}

  /// The callbacks that it needs.
  static std::span<const CallId> ids();

  /// Memory is forgotten before it is freed: afterwards another thread may already have been given the address.
  /// Returns what the head has to be told.
  std::optional<MemoryChange> entering(CallId id, const void* parameters);
  /// For a call that has succeeded. Returns what the head has to be told.
  std::optional<MemoryChange> succeeded(CallId id, const void* parameters, CUcontext context);

 private:
  using Handle = CUmemGenericAllocationHandle;

  bool allocated(CallId id, const void* parameters, CUcontext context);
  bool exposed(CallId id, const void* parameters);
  /// The _v2 calls of CUDA 13.1, which an older build knows only by name.
  bool bound_to_multicast(CallId id, const void* parameters);
  void bind(Handle multicast, Handle memory);
  void bind(Handle multicast, Extent memory);
  std::optional<MemoryChange> forget(CUdeviceptr address);
  std::optional<MemoryChange> shared(CallId id, const void* parameters, CUcontext context);
  void add(CUdeviceptr base, size_t size, CUcontext context, Backing backing);
  void add_from_pool(CUdeviceptr base, size_t size, CUstream stream);
  void add_variable(const CUdeviceptr* base, CUcontext context);
  void name(Handle handle, Backing backing);
  std::shared_ptr<Backing> backing_of(Handle handle);

  MemoryMap& map_;
  std::mutex mutex_;
  std::map<Handle, std::shared_ptr<Backing>> handles_;  ///< The driver reuses the numbers, which bounds this.
};

}  // namespace prof
