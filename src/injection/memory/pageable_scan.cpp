#include "injection/memory/pageable_scan.h"

#include <fmt/format.h>

#include <algorithm>
#include <fstream>
#include <set>

#include "injection/cuda/api.h"
#include "injection/memory/pointer_scan.h"
#include "model/limits.h"

namespace prof {
namespace {

/// The addresses that the process's threads can write.
class WritableMappings {
 public:
  WritableMappings() {
    std::ifstream maps("/proc/self/maps");
    CUdeviceptr first = 0;
    CUdeviceptr end = 0;
    char dash = 0;
    for (std::string access, rest; maps >> std::hex >> first >> dash >> end >> access && std::getline(maps, rest);) {
      if (access.starts_with("rw")) bounds_.insert(bounds_.end(), {first, end});
    }
  }

  bool contains(CUdeviceptr address) const {
    return (std::ranges::upper_bound(bounds_, address) - bounds_.begin()) % 2 == 1;
  }

 private:
  std::vector<CUdeviceptr> bounds_;  ///< Each mapping's first address and its end, in ascending order.
};

/// Most data does not, which spares it a lookup.
bool looks_like_an_address(CUdeviceptr word) { return word >= CUdeviceptr{1} << 16 && word < CUdeviceptr{1} << 56; }

}  // namespace

bool reaches_pageable_memory(int device) {
  int reaches = 0;
  PROF_CALL(cuDeviceGetAttribute, &reaches, CU_DEVICE_ATTRIBUTE_PAGEABLE_MEMORY_ACCESS, device);
  return reaches != 0;
}

bool is_given_host_memory(const MemoryMap& memory, std::span<const LaunchCall> kernels) {
  const WritableMappings host;
  return std::ranges::any_of(kernels, [&](const LaunchCall& kernel) {
    return std::ranges::any_of(kernel.argument_bytes(), [&](std::span<const char> bytes) {
      return bytes.size() == sizeof(CUdeviceptr) && host.contains(words_in(bytes)[0]) &&
             !memory.find(words_in(bytes)[0]);
    });
  });
}

std::string search_for_host_addresses(const MemoryMap& memory, std::span<const LaunchCall> kernels,
                                      std::vector<Extent> variables, CUstream stream) {
  const WritableMappings host;
  std::vector<Extent> unread = std::move(variables);
  std::set<CUdeviceptr> seen;
  const auto leads_to_host = [&](CUdeviceptr word) {
    if (!looks_like_an_address(word)) return false;
    const auto found = memory.find(word);
    if (found && seen.insert(found->whole.base).second) unread.push_back(found->whole);
    return !found && host.contains(word);
  };
  for (const LaunchCall& kernel : kernels) {
    for (const auto bytes : kernel.argument_bytes()) {
      if (std::ranges::any_of(words_in(bytes), leads_to_host)) return kReachesHostMemory;
    }
  }
  std::vector<CUdeviceptr> words;
  for (size_t total_bytes = 0; !unread.empty();) {
    const Extent extent = unread.back();
    unread.pop_back();
    if ((total_bytes += extent.size) > limits::kSearchedBytes) {
      return fmt::format(
          "this GPU can write ordinary host memory, and the kernel reaches over {} MiB that could hold "
          "addresses of it",
          limits::kSearchedBytes >> 20);
    }
    words.resize(extent.size / sizeof(CUdeviceptr));
    if (words.empty()) continue;
    PROF_CALL(cuMemcpyDtoHAsync, words.data(), extent.base, words.size() * sizeof(CUdeviceptr), stream);
    PROF_CALL(cuStreamSynchronize, stream);
    if (std::ranges::any_of(words, leads_to_host)) return kReachesHostMemory;
  }
  return "";
}

}  // namespace prof
