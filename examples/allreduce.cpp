// An MPI + NCCL program to profile: it sums a buffer over all ranks, again and again, and checks every sum.
//
//   mpirun -n 2 allreduce [ITERATIONS]

#include <algorithm>
#include <cstdio>
#include <cstdlib>
#include <vector>

#include "mpi_nccl.h"

namespace {

constexpr size_t kElements = size_t{1} << 18;

}  // namespace

int main(int argc, char** argv) {
  MPI_Init(&argc, &argv);
  const int iterations = argc > 1 ? std::atoi(argv[1]) : 36;
  int rank = 0;
  int size = 0;
  MPI_Comm_rank(MPI_COMM_WORLD, &rank);
  MPI_Comm_size(MPI_COMM_WORLD, &size);
  ncclComm_t communicator = start_nccl(rank, size);
  cudaStream_t stream = nullptr;
  check(cudaStreamCreate(&stream));
  void* buffer = nullptr;
  check(cudaMalloc(&buffer, kElements * sizeof(float)));

  std::vector<float> values(kElements);
  for (int i = 0; i < iterations; ++i) {
    std::fill(values.begin(), values.end(), static_cast<float>(rank + i));
    check(cudaMemcpyAsync(buffer, values.data(), kElements * sizeof(float), cudaMemcpyHostToDevice, stream));
    check(ncclAllReduce(buffer, buffer, kElements, ncclFloat, ncclSum, communicator, stream));
    check(cudaMemcpyAsync(values.data(), buffer, kElements * sizeof(float), cudaMemcpyDeviceToHost, stream));
    check(cudaStreamSynchronize(stream));
    const int sum = size * (size - 1) / 2 + size * i;
    if (std::any_of(values.begin(), values.end(), [&](float value) { return value != static_cast<float>(sum); })) {
      fail("a sum is wrong");
    }
  }
  std::printf("allreduce: rank %d of %d: %d sums correct\n", rank, size, iterations);

  check(ncclCommDestroy(communicator));
  check(cudaFree(buffer));
  MPI_Finalize();
}
