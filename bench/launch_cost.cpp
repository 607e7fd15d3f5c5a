// Prints the host's time for one launch of an empty kernel, in microseconds: the median over many bursts.

#include <cuda_runtime_api.h>

#include <algorithm>
#include <chrono>
#include <cstdio>
#include <vector>

#include "../tests/gpu/kernels.h"

int main() {
  constexpr int kBurst = 200;  // Short enough that the driver's queue never fills and makes the host wait.
  std::vector<double> microseconds(300);
  for (double& each : microseconds) {
    const auto start = std::chrono::steady_clock::now();
    for (int i = 0; i < kBurst; ++i) launch_empty();
    each = std::chrono::duration<double, std::micro>(std::chrono::steady_clock::now() - start).count() / kBurst;
    if (const cudaError_t status = cudaDeviceSynchronize(); status != cudaSuccess) {
      std::fprintf(stderr, "launch-cost: %s\n", cudaGetErrorString(status));
      return 1;
    }
  }
  std::sort(microseconds.begin(), microseconds.end());
  std::printf("launch %.3f us\n", microseconds[microseconds.size() / 2]);
}
