#include "injection/memory/replay_safety.h"

#include <dlfcn.h>

#include <filesystem>

#include "injection/cuda/api.h"
#include "injection/memory/pageable_scan.h"

namespace prof {
namespace {

/// MemoryCalls knows NCCL's buffers by the library that allocates them.
bool nccl_is_a_library() {
  void* library = dlopen("libnccl.so.2", RTLD_NOW | RTLD_NOLOAD);
  return library != nullptr && dlclose(library) == 0;
}

bool has_network_card_open() {
  std::error_code failure;
  for (std::filesystem::directory_iterator it("/proc/self/fd", failure); it != end(it); it.increment(failure)) {
    const std::string file = std::filesystem::read_symlink(*it, failure);
    if (file.starts_with("/dev/infiniband/") || file.starts_with("/dev/cxi")) return true;
  }
  return false;
}

}  // namespace

ReplaySafety::ReplaySafety(const ProcessMemory& process_memory, std::vector<LaunchCall> kernels, int device)
    : process_memory_(process_memory),
      kernels_(std::move(kernels)),
      device_(device),
      reach_(process_memory.memory, kernels_, device) {}

void ReplaySafety::scan_device_pointers(CUstream own_stream) {
  modules_ = process_memory_.modules.state_of(kernels_);
  reach_.follow(variables(), own_stream);
}

std::vector<Extent> ReplaySafety::variables() const {
  std::vector<Extent> all = modules_.constants;
  all.insert(all.end(), modules_.variables.begin(), modules_.variables.end());
  return all;
}

std::string ReplaySafety::doubt_of_host_memory(bool vouches, CUstream own_stream) const {
  if (!reaches_pageable_memory(device_)) return "";
  if (is_given_host_memory(process_memory_.memory, kernels_)) return kReachesHostMemory;
  const std::string doubt =
      vouches ? "" : search_for_host_addresses(process_memory_.memory, kernels_, variables(), own_stream);
  return doubt.empty() ? "" : doubt + " (--replay-mode kernel replays it all the same)";
}

Inventory ReplaySafety::inventory(CUcontext context) const {
  Inventory inventory = process_memory_.memory.inventory(context, device_);
  for (const Extent& variable : modules_.variables) {
    if (process_memory_.memory.find(variable.base)) continue;
    unsigned managed = 0;
    api().cuPointerGetAttribute(&managed, CU_POINTER_ATTRIBUTE_IS_MANAGED, variable.base);
    inventory.managed = inventory.managed || managed != 0;
    inventory.own.push_back(variable);
  }
  return inventory;
}

std::set<CUdeviceptr> ReplaySafety::arguments() const {
  std::set<CUdeviceptr> addresses;
  for (const LaunchCall& kernel : kernels_) {
    for (const auto bytes : kernel.argument_bytes()) {
      for (const CUdeviceptr word : words_in(bytes)) {
        if (process_memory_.memory.find(word)) addresses.insert(word);
      }
    }
  }
  return addresses;
}

std::string ReplaySafety::obstacle() const {
  if (modules_.uses_nvshmem) return "it uses NVSHMEM, whose peers and network cards cannot be rewound";
  if (reach_.multicast()) return "it reaches memory that belongs to a multicast group";
  if (reach_.other_device()) return "it reaches the memory of another GPU of the same process";
  if (modules_.uses_heap)
    return "its module allocates or launches on the device, and the driver's state cannot be saved";
  const char* unsaveable = process_memory_.memory.history().unsaveable;
  return unsaveable != nullptr ? std::string("the process has ") + unsaveable + ", which cannot be saved" : "";
}

ReplayFacts ReplaySafety::facts(CUcontext context) const {
  ReplayFacts facts{.obstacle = obstacle()};
  if (!facts.obstacle.empty()) return facts;
  const Inventory memory = inventory(context);
  const MemoryMap::History history = process_memory_.memory.history();
  facts.prints = modules_.prints;
  facts.has_managed_memory = memory.managed;
  facts.has_unseen_writers = process_memory_.modules.any_uses_nvshmem() ||
                             (process_memory_.has_communicator && !nccl_is_a_library() && has_network_card_open());
  facts.exports = history.exports;
  facts.imports = history.imports;
  facts.reaches_shared_memory = reach_.shared();
  facts.distant_bytes = memory.distant_bytes;
  return facts;
}

}  // namespace prof
