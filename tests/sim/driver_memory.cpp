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
};

struct Allocations {
  std::mutex mutex;
  std::map<CUdeviceptr, Allocation> by_base;
};

Allocations& allocations() {
  static auto* const instance = new Allocations();
  return *instance;
}

CUresult map_file(int fd, size_t size, CUdeviceptr* address) {
  void* memory = mmap(nullptr, size, PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);
  if (memory == MAP_FAILED) return CUDA_ERROR_OUT_OF_MEMORY;
  *address = reinterpret_cast<uintptr_t>(memory);
  const std::lock_guard lock(allocations().mutex);
  allocations().by_base[*address] = {*address, size, sim::current_context()->device, getpid(), fd};
  return CUDA_SUCCESS;
}

std::optional<Allocation> find(CUdeviceptr address) {
  const std::lock_guard lock(allocations().mutex);
  auto found = allocations().by_base.upper_bound(address);
  if (found == allocations().by_base.begin()) return std::nullopt;
  --found;
  return address - found->first < found->second.size ? std::optional(found->second) : std::nullopt;
}

void* host(CUdeviceptr address) { return reinterpret_cast<void*>(address); }  // NOLINT(performance-no-int-to-ptr)

/// Synchronous copies wait for the default stream.
CUresult copy(CUpti_CallbackId id, const std::function<void()>& work) {
  return sim::traced(id, nullptr, [&](uint32_t) {
    CUstream stream = sim::current_context()->resolve(nullptr);
    stream->wait(stream->enqueue(work));
    return CUDA_SUCCESS;
  });
}

}  // namespace

CUresult cuMemAlloc(CUdeviceptr* address, size_t size) {
  const int fd = memfd_create("simulated-gpu", MFD_CLOEXEC);
  return fd >= 0 && ftruncate(fd, static_cast<off_t>(size)) == 0 ? map_file(fd, size, address)
                                                                 : CUDA_ERROR_OUT_OF_MEMORY;
}

CUresult cuMemHostAlloc(void** memory, size_t size, unsigned /*flags*/) {
  *memory = mmap(nullptr, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  return *memory != MAP_FAILED ? CUDA_SUCCESS : CUDA_ERROR_OUT_OF_MEMORY;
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
  *static_cast<int*>(value) = attribute == CU_POINTER_ATTRIBUTE_MEMORY_TYPE ? CU_MEMORYTYPE_DEVICE : allocation->device;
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
