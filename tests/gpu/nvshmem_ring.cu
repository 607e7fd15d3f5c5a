// Each rank adds to its neighbour's counter and waits for its own, through NVSHMEM. The test compiles it.

#include <nvshmem.h>
#include <nvshmemx.h>

#include <cstdio>
#include <cstdlib>

__global__ void ring(uint64_t* counter, uint64_t round) {
  nvshmemx_signal_op(counter, 1, NVSHMEM_SIGNAL_ADD, (nvshmem_my_pe() + 1) % nvshmem_n_pes());
  for (const long long start = clock64();
       *static_cast<volatile uint64_t*>(counter) < round && clock64() - start < 40'000'000'000;) {
  }
}

int main(int /*argc*/, char** argv) {
  const uint64_t rounds = std::strtoull(argv[1], nullptr, 10);
  cudaSetDevice(0);
  nvshmem_init();
  auto* counter = static_cast<uint64_t*>(nvshmem_calloc(1, sizeof(uint64_t)));
  for (uint64_t round = 1; round <= rounds; ++round) ring<<<1, 1>>>(counter, round);
  uint64_t found = 0;
  cudaMemcpy(&found, counter, sizeof found, cudaMemcpyDeviceToHost);
  std::printf("output %llu on rank %d\n", static_cast<unsigned long long>(found), nvshmem_my_pe());
  std::fflush(stdout);
  nvshmem_finalize();
}
