#include "injection/support/host_pages.h"

#include <sched.h>

#include <algorithm>
#include <atomic>
#include <thread>

#include "injection/support/threads.h"

namespace prof {

std::vector<std::unique_ptr<char[]>> allocate_paged_in(std::span<const size_t> sizes) {
  constexpr size_t kPageBytes = 4096;
  constexpr size_t kMostThreads = 8;
  constexpr size_t kLeastBuffersAThread = 16;
  std::vector<std::unique_ptr<char[]>> buffers;
  buffers.reserve(sizes.size());
  for (const size_t size : sizes) buffers.push_back(std::make_unique_for_overwrite<char[]>(size));

  std::atomic<size_t> next = 0;
  const auto touch = [&] {
    for (size_t i = 0; (i = next++) < sizes.size();) {
      for (size_t offset = 0; offset < sizes[i]; offset += kPageBytes) buffers[i][offset] = 0;
    }
  };
  cpu_set_t cores{};
  sched_getaffinity(0, sizeof cores, &cores);
  const size_t threads =
      std::min({kMostThreads, static_cast<size_t>(CPU_COUNT(&cores)), sizes.size() / kLeastBuffersAThread});
  {
    const SignalsBlocked blocked;
    std::vector<std::jthread> helpers;
    for (size_t i = 1; i < threads; ++i) helpers.emplace_back(touch);
    touch();
  }
  return buffers;
}

}  // namespace prof
