#include "lockstep/gates/shared_memory.h"

#include <gtest/gtest.h>

#include "injection/cuda/api.h"
#include "injection/memory/memory_calls.h"

namespace prof {
namespace {

TEST(SharedMemory, AHandleKeepsItsOwnerUntilTheLastHolderReleasesIt) {
  SharedMemory memory;
  memory.add(0, MemoryExported{7});
  memory.add(1, MemoryImported{7});
  EXPECT_FALSE(memory.release(0, 7));
  EXPECT_EQ(memory.owner_of(7), 0);
  EXPECT_TRUE(memory.release(1, 7));
  EXPECT_TRUE(memory.by_handle().empty());
}

TEST(SharedMemory, AProcessThatHasGoneHoldsNothing) {
  SharedMemory memory;
  for (uint64_t handle = 1; handle < 100; ++handle) memory.add(0, MemoryExported{handle});
  memory.release_all(0);
  EXPECT_TRUE(memory.by_handle().empty());
}

TEST(SharedMemory, FreeingExportedMemoryReleasesItsHandle) {
  MemoryMap map;
  MemoryCalls calls(map);
  CUdeviceptr address = 1 << 20;
  map.add({address, 4096, nullptr, std::make_shared<Backing>()});
  map.note_export(address, 7);
  const auto news = calls.entering(CUPTI_DRIVER_TRACE_CBID_cuMemFree_v2, &address);
  EXPECT_EQ(std::get<MemoryReleased>(news.value()).handle, 7);  // NOLINT(bugprone-unchecked-optional-access)
}

}  // namespace
}  // namespace prof
