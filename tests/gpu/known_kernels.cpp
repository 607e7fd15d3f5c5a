// Launches kernels whose loads and stores can be counted by hand, and prints each one's time by CUDA events.

#include <cuda_runtime_api.h>

#include <algorithm>
#include <cstdio>
#include <cstdlib>
#include <functional>
#include <vector>

#include "kernels.h"

namespace {

constexpr size_t kElements = size_t{1} << 26;
constexpr size_t kStride = 8;
constexpr int kRepeats = 41;

void check(cudaError_t status) {
  if (status == cudaSuccess) return;
  std::fprintf(stderr, "known-kernels: %s\n", cudaGetErrorString(status));
  std::exit(1);
}

float* allocate() {
  void* memory = nullptr;
  check(cudaMalloc(&memory, kElements * sizeof(float)));
  check(cudaMemset(memory, 0, kElements * sizeof(float)));
  return static_cast<float*>(memory);
}

/// All launches are queued before the first wait, so the events do not time the host.
void time(const char* name, const std::function<void()>& launch) {
  std::vector<cudaEvent_t> events(kRepeats + 1);
  for (cudaEvent_t& event : events) check(cudaEventCreate(&event));
  for (cudaEvent_t event : events) {
    launch();
    check(cudaEventRecord(event, nullptr));
  }
  check(cudaDeviceSynchronize());
  std::vector<float> milliseconds(kRepeats);
  for (size_t i = 0; i < milliseconds.size(); ++i)
    check(cudaEventElapsedTime(&milliseconds[i], events[i], events[i + 1]));
  std::sort(milliseconds.begin(), milliseconds.end());
  std::printf("events %s %.0f ns\n", name, 1e6 * milliseconds[kRepeats / 2]);
}

}  // namespace

int main() {
  float* a = allocate();
  float* b = allocate();
  float* c = allocate();
  time("add", [&] { launch_add(a, b, c, kElements); });
  time("gather", [&] { launch_gather(a, c, kElements / kStride, kStride); });
  time("chain", [&] { launch_chain(c, 60000); });
  check(cudaGetLastError());
}
