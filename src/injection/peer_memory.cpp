#include "injection/peer_memory.h"

#include <cstring>
#include <vector>

#include "model/text.h"

namespace prof {
namespace {

uint64_t hash_of(const CUipcMemHandle& handle) { return stable_hash({handle.reserved, sizeof handle.reserved}); }

void add_words(std::vector<CUdeviceptr>& words, const void* bytes, size_t size) {
  for (size_t offset = 0; bytes != nullptr && offset + sizeof(CUdeviceptr) <= size; offset += sizeof(CUdeviceptr)) {
    std::memcpy(&words.emplace_back(), static_cast<const char*>(bytes) + offset, sizeof(CUdeviceptr));
  }
}

/// Everything among the arguments that could be a pointer, also inside structs.
std::vector<CUdeviceptr> argument_words(const LaunchCall& call) {
  std::vector<CUdeviceptr> words;
  if (call.arguments != nullptr) {
    CUfunction function = resolve_function(call.function);
    size_t offset = 0;
    size_t size = 0;
    for (size_t i = 0; function != nullptr && api().cuFuncGetParamInfo(function, i, &offset, &size) == CUDA_SUCCESS;
         ++i) {
      add_words(words, call.arguments[i], size);
    }
    return words;
  }
  const void* buffer = nullptr;
  size_t size = 0;
  for (void** entry = call.extra; entry != nullptr && *entry != CU_LAUNCH_PARAM_END; entry += 2) {
    if (*entry == CU_LAUNCH_PARAM_BUFFER_POINTER) buffer = entry[1];
    if (*entry == CU_LAUNCH_PARAM_BUFFER_SIZE) size = *static_cast<const size_t*>(entry[1]);
  }
  add_words(words, buffer, size);
  return words;
}

bool is_on_other_device(CUdeviceptr word, int device) {
  int type = 0;
  int owner = device;
  return api().cuPointerGetAttribute(&type, CU_POINTER_ATTRIBUTE_MEMORY_TYPE, word) == CUDA_SUCCESS &&
         type == CU_MEMORYTYPE_DEVICE &&
         api().cuPointerGetAttribute(&owner, CU_POINTER_ATTRIBUTE_DEVICE_ORDINAL, word) == CUDA_SUCCESS &&
         owner != device;
}

}  // namespace

std::optional<MemoryExported> PeerMemory::observe(CUpti_CallbackId id, const void* parameters) {
  if (id == CUPTI_DRIVER_TRACE_CBID_cuIpcGetMemHandle) {
    return MemoryExported{hash_of(*static_cast<const cuIpcGetMemHandle_params*>(parameters)->pHandle)};
  }
  if (id == CUPTI_DRIVER_TRACE_CBID_cuIpcOpenMemHandle || id == CUPTI_DRIVER_TRACE_CBID_cuIpcOpenMemHandle_v2) {
    const auto& opened = *static_cast<const cuIpcOpenMemHandle_v2_params*>(parameters);
    CUdeviceptr base = *opened.pdptr;
    size_t size = 1;
    api().cuMemGetAddressRange(&base, &size, *opened.pdptr);
    const std::lock_guard lock(mutex_);
    regions_[base] = {size, hash_of(opened.handle)};
    return std::nullopt;
  }
  const std::lock_guard lock(mutex_);
  if (id == CUPTI_DRIVER_TRACE_CBID_cuIpcCloseMemHandle) {
    regions_.erase(static_cast<const cuIpcCloseMemHandle_params*>(parameters)->dptr);
  } else if (id == CUPTI_DRIVER_TRACE_CBID_cuMemImportFromShareableHandle) {
    imports_.insert(*static_cast<const cuMemImportFromShareableHandle_params*>(parameters)->handle);
  } else if (id == CUPTI_DRIVER_TRACE_CBID_cuMemMap) {
    const auto& mapped = *static_cast<const cuMemMap_params*>(parameters);
    // Erased, as the driver may reuse the number for a local allocation.
    if (imports_.erase(mapped.handle) > 0) regions_[mapped.ptr] = {mapped.size};
  } else if (id == CUPTI_DRIVER_TRACE_CBID_cuMemUnmap) {
    const auto& unmapped = *static_cast<const cuMemUnmap_params*>(parameters);
    regions_.erase(regions_.lower_bound(unmapped.ptr), regions_.lower_bound(unmapped.ptr + unmapped.size));
  } else if (id == CUPTI_DRIVER_TRACE_CBID_cuCtxEnablePeerAccess) {
    peer_access_ = true;
  }
  return std::nullopt;
}

std::optional<Group> PeerMemory::group_of(const LaunchCall& call, int device) const {
  std::unique_lock lock(mutex_);
  const bool peer_access = peer_access_;
  if (regions_.empty() && !peer_access) return std::nullopt;
  lock.unlock();

  std::set<uint64_t> handles;
  for (const CUdeviceptr word : argument_words(call)) {
    lock.lock();
    auto region = regions_.upper_bound(word);
    const bool imported = region != regions_.begin() && (--region, word - region->first < region->second.size);
    if (imported) handles.insert(region->second.handle);
    lock.unlock();
    if (!imported && peer_access && is_on_other_device(word, device)) handles.insert(Group::kUnknownOwner);
  }
  if (handles.empty()) return std::nullopt;
  return Group{.kind = Group::Kind::kPeerMemory, .handles = {handles.begin(), handles.end()}};
}

}  // namespace prof
