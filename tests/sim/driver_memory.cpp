// The simulated driver: memory. A device address is a host address, in a file that other processes can map.

#include <fcntl.h>
#include <sys/mman.h>
#include <unistd.h>

#include <atomic>
#include <cstring>
#include <map>
#include <optional>

#include "machine.h"

namespace {

struct Allocation {
  CUdeviceptr base = 0;
  size_t size = 0;
  int device = 0;
  pid_t pid = 0;
  int fd = -1;
  CUcontext context = nullptr;  ///< If only that one can reach it.
};

struct Allocations {
  std::mutex mutex;
  std::map<CUdeviceptr, Allocation> by_base;
};

Allocations& allocations() {
  static auto* const instance = new Allocations();
  return *instance;
}

void* host(CUdeviceptr address) { return reinterpret_cast<void*>(address); }  // NOLINT(performance-no-int-to-ptr)

/// At `*address`, unless that is 0.
CUresult map_file(int fd, size_t size, CUdeviceptr* address, CUcontext context = nullptr) {
  void* memory =
      mmap(host(*address), size, PROT_READ | PROT_WRITE, MAP_SHARED | (*address != 0 ? MAP_FIXED : 0), fd, 0);
  if (memory == MAP_FAILED) return CUDA_ERROR_OUT_OF_MEMORY;
  *address = reinterpret_cast<uintptr_t>(memory);
  const std::lock_guard lock(allocations().mutex);
  allocations().by_base[*address] = {*address, size, sim::current_context()->device, getpid(), fd, context};
  return CUDA_SUCCESS;
}

std::optional<Allocation> find(CUdeviceptr address) {
  const std::lock_guard lock(allocations().mutex);
  auto found = allocations().by_base.upper_bound(address);
  if (found == allocations().by_base.begin()) return std::nullopt;
  --found;
  return address - found->first < found->second.size ? std::optional(found->second) : std::nullopt;
}

int make_file(size_t size) {
  const int fd = memfd_create("simulated-gpu", MFD_CLOEXEC);
  return fd >= 0 && ftruncate(fd, static_cast<off_t>(size)) == 0 ? fd : -1;
}

CUresult allocate(CUpti_CallbackId id, const void* parameters, CUdeviceptr* address, size_t size) {
  *address = 0;
  return sim::traced(id, parameters,
                     [&](uint32_t) { return map_file(make_file(size), size, address, sim::current_context()); });
}

CUresult announce(CUpti_CallbackId id, const void* parameters) {
  return sim::traced(id, parameters, [](uint32_t) { return CUDA_SUCCESS; });
}

/// The agent looks for pointers in memory that another GPU's kernel may be writing.
__attribute__((no_sanitize("thread"))) void* copy_racily(void* target, const void* source, size_t size) {
  for (size_t i = 0; i < size; ++i) static_cast<char*>(target)[i] = static_cast<const volatile char*>(source)[i];
  return target;
}

/// As copies to and from pageable memory do, it returns when it is done.
CUresult copy_on(CUstream handle, void* target, const void* source, size_t size,
                 void* (*move)(void*, const void*, size_t) = std::memcpy) {
  CUstream stream = sim::current_context()->resolve(handle);
  stream->wait(stream->enqueue([&] { move(target, source, size); }));
  sim::trace({sim::current_context(), stream->id, {.duration_ns = 2000}, size});
  return CUDA_SUCCESS;
}

/// Synchronous copies wait for the default stream.
CUresult copy(CUpti_CallbackId id, const std::function<void()>& work) {
  return sim::traced(id, nullptr, [&](uint32_t) {
    CUstream stream = sim::current_context()->resolve(nullptr);
    stream->wait(stream->enqueue(work));
    return CUDA_SUCCESS;
  });
}

}  // namespace

bool sim::is_allocated(CUdeviceptr address) { return find(address).has_value(); }

CUresult cuMemAlloc(CUdeviceptr* address, size_t size) {
  sim::await_all_devices_in_group();
  const cuMemAlloc_v2_params parameters{address, size};
  return allocate(CUPTI_DRIVER_TRACE_CBID_cuMemAlloc_v2, &parameters, address, size);
}

CUresult cuMemAllocAsync(CUdeviceptr* address, size_t size, CUstream stream) {
  const cuMemAllocAsync_params parameters{address, size, stream};
  return allocate(CUPTI_DRIVER_TRACE_CBID_cuMemAllocAsync, &parameters, address, size);
}

CUresult cuMemAllocManaged(CUdeviceptr* address, size_t size, unsigned flags) {
  const cuMemAllocManaged_params parameters{address, size, flags};
  return allocate(CUPTI_DRIVER_TRACE_CBID_cuMemAllocManaged, &parameters, address, size);
}

CUresult cuMemHostAlloc(void** memory, size_t size, unsigned flags) {
  const cuMemHostAlloc_params parameters{memory, size, flags};
  return sim::traced(CUPTI_DRIVER_TRACE_CBID_cuMemHostAlloc, &parameters, [&](uint32_t) {
    CUdeviceptr address = 0;
    const CUresult result = map_file(make_file(size), size, &address);
    *memory = host(address);
    return result;
  });
}

CUresult cuMemFree(CUdeviceptr address) {
  return sim::traced(CUPTI_DRIVER_TRACE_CBID_cuMemFree_v2, &address, [&](uint32_t) {
    sim::current_context()->synchronise();
    const std::lock_guard lock(allocations().mutex);
    const auto freed = allocations().by_base.extract(address);
    if (!freed) return CUDA_ERROR_INVALID_VALUE;
    munmap(host(address), freed.mapped().size);
    close(freed.mapped().fd);
    return CUDA_SUCCESS;
  });
}

CUresult cuMemGetInfo(size_t* free, size_t* total) {
  *total = size_t{80} << 30;
  *free = sim::variable("PROF_SIM_FAULT") == "full" ? 0 : *total / 2;
  return CUDA_SUCCESS;
}

CUresult cuMemAddressReserve(CUdeviceptr* address, size_t size, size_t /*alignment*/, CUdeviceptr /*wish*/,
                             unsigned long long /*flags*/) {
  *address = reinterpret_cast<uintptr_t>(mmap(nullptr, size, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0));
  return CUDA_SUCCESS;
}

CUresult cuMemCreate(CUmemGenericAllocationHandle* handle, size_t size, const CUmemAllocationProp* properties,
                     unsigned long long flags) {
  const cuMemCreate_params parameters{handle, size, properties, flags};
  *handle = static_cast<CUmemGenericAllocationHandle>(make_file(size));
  return announce(CUPTI_DRIVER_TRACE_CBID_cuMemCreate, &parameters);
}

CUresult cuMemMap(CUdeviceptr address, size_t size, size_t offset, CUmemGenericAllocationHandle handle,
                  unsigned long long flags) {
  const cuMemMap_params parameters{address, size, offset, handle, flags};
  return sim::traced(CUPTI_DRIVER_TRACE_CBID_cuMemMap, &parameters,
                     [&](uint32_t) { return map_file(static_cast<int>(handle), size, &address); });
}

CUresult cuMemSetAccess(CUdeviceptr /*address*/, size_t /*size*/, const CUmemAccessDesc* /*access*/, size_t /*count*/) {
  return CUDA_SUCCESS;
}

CUresult cuMulticastBindAddr(CUmemGenericAllocationHandle group, size_t offset, CUdeviceptr address, size_t size,
                             unsigned long long flags) {
  const cuMulticastBindAddr_params parameters{group, offset, address, size, flags};
  return announce(CUPTI_DRIVER_TRACE_CBID_cuMulticastBindAddr, &parameters);
}

// NOLINTNEXTLINE(readability-identifier-naming): cuda.h declares it from CUDA 13.1 on.
extern "C" CUresult cuMulticastBindAddr_v2(CUmemGenericAllocationHandle group, CUdevice device, size_t offset,
                                           CUdeviceptr address, size_t size, unsigned long long flags) {
  const struct {
    CUmemGenericAllocationHandle group;
    CUdevice device;
    size_t offset;
    CUdeviceptr address;
    size_t size;
    unsigned long long flags;
  } parameters{group, device, offset, address, size, flags};
  return announce(sim::kBindAddressV2, &parameters);
}

CUresult cuPointerSetAttribute(const void* value, CUpointer_attribute attribute, CUdeviceptr address) {
  const cuPointerSetAttribute_params parameters{value, attribute, address};
  return announce(CUPTI_DRIVER_TRACE_CBID_cuPointerSetAttribute, &parameters);
}

CUresult cuMemGetAddressRange(CUdeviceptr* base, size_t* size, CUdeviceptr address) {
  const auto allocation = find(address);
  if (!allocation) return CUDA_ERROR_NOT_FOUND;
  *base = allocation->base;
  *size = allocation->size;
  return CUDA_SUCCESS;
}

CUresult cuPointerGetAttribute(void* value, CUpointer_attribute attribute, CUdeviceptr address) {
  const auto allocation = find(address);
  if (!allocation) return CUDA_ERROR_INVALID_VALUE;
  if (attribute == CU_POINTER_ATTRIBUTE_DEVICE_POINTER) {
    *static_cast<CUdeviceptr*>(value) = address;
    return allocation->context == nullptr || allocation->context == sim::current_context() ? CUDA_SUCCESS
                                                                                           : CUDA_ERROR_INVALID_VALUE;
  }
  int& number = *static_cast<int*>(value) = 0;
  if (attribute == CU_POINTER_ATTRIBUTE_MEMORY_TYPE) number = CU_MEMORYTYPE_DEVICE;
  if (attribute == CU_POINTER_ATTRIBUTE_DEVICE_ORDINAL) number = allocation->device;
  if (attribute == CU_POINTER_ATTRIBUTE_ACCESS_FLAGS) number = CU_POINTER_ATTRIBUTE_ACCESS_FLAG_READWRITE;
  return CUDA_SUCCESS;
}

CUresult cuIpcGetMemHandle(CUipcMemHandle* handle, CUdeviceptr address) {
  const cuIpcGetMemHandle_params parameters{handle, address};
  return sim::traced(CUPTI_DRIVER_TRACE_CBID_cuIpcGetMemHandle, &parameters, [&](uint32_t) {
    const auto allocation = find(address);
    if (!allocation) return CUDA_ERROR_INVALID_VALUE;
    *handle = {};
    std::memcpy(handle->reserved, &*allocation, sizeof *allocation);
    return CUDA_SUCCESS;
  });
}

CUresult cuIpcOpenMemHandle(CUdeviceptr* address, CUipcMemHandle handle, unsigned flags) {
  const cuIpcOpenMemHandle_v2_params parameters{address, handle, flags};
  return sim::traced(CUPTI_DRIVER_TRACE_CBID_cuIpcOpenMemHandle_v2, &parameters, [&](uint32_t) {
    Allocation theirs;
    std::memcpy(static_cast<void*>(&theirs), handle.reserved, sizeof theirs);
    const std::string path = "/proc/" + std::to_string(theirs.pid) + "/fd/" + std::to_string(theirs.fd);
    const int fd = open(path.c_str(), O_RDWR | O_CLOEXEC);
    *address = 0;
    return fd >= 0 ? map_file(fd, theirs.size, address) : CUDA_ERROR_INVALID_HANDLE;
  });
}

CUresult cuMemsetD8(CUdeviceptr address, unsigned char byte, size_t size) {
  return copy(CUPTI_DRIVER_TRACE_CBID_cuMemsetD8_v2, [&] { std::memset(host(address), byte, size); });
}

CUresult cuMemcpyHtoD(CUdeviceptr address, const void* source, size_t size) {
  return copy(CUPTI_DRIVER_TRACE_CBID_cuMemcpyHtoD_v2, [&] { std::memcpy(host(address), source, size); });
}

CUresult cuMemcpyDtoH(void* target, CUdeviceptr address, size_t size) {
  return copy(CUPTI_DRIVER_TRACE_CBID_cuMemcpyDtoH_v2, [&] { std::memcpy(target, host(address), size); });
}

CUresult cuMemcpyAsync(CUdeviceptr target, CUdeviceptr source, size_t size, CUstream stream) {
  return copy_on(stream, host(target), host(source), size);
}

CUresult cuMemcpyHtoDAsync(CUdeviceptr target, const void* source, size_t size, CUstream stream) {
  return copy_on(stream, host(target), source, size);
}

CUresult cuMemcpyDtoHAsync(void* target, CUdeviceptr source, size_t size, CUstream stream) {
  return copy_on(stream, target, host(source), size, copy_racily);
}
