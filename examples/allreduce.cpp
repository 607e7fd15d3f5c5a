// An MPI + NCCL program to profile: it sums a buffer over all ranks, again and again, and checks every sum.
//
//   mpirun -n 2 allreduce [ITERATIONS]

#include <nccl.h>

#include <algorithm>
#include <cstdio>
#include <cstdlib>
#include <string>
#include <vector>

#include "mpi_cuda.h"

namespace {

constexpr size_t kElements = size_t{1} << 18;

using ::check;

void check(ncclResult_t status) {
  if (status != ncclSuccess) fail(ncclGetErrorString(status));
}

void choose_device(int rank) {
  MPI_Comm node = MPI_COMM_NULL;
  MPI_Comm_split_type(MPI_COMM_WORLD, MPI_COMM_TYPE_SHARED, 0, MPI_INFO_NULL, &node);
  int local_rank = 0;
  int local_size = 0;
  MPI_Comm_rank(node, &local_rank);
  MPI_Comm_size(node, &local_size);
  MPI_Comm_free(&node);
  int devices = 0;
  check(cudaGetDeviceCount(&devices));
  if (local_size > devices) {
    // NCCL refuses two ranks on one GPU, unless they seem to be on different hosts.
    setenv("NCCL_HOSTID", ("rank" + std::to_string(rank)).c_str(), 0);
    setenv("NCCL_SOCKET_IFNAME", "lo", 0);
    setenv("NCCL_IB_DISABLE", "1", 0);
  }
  check(cudaSetDevice(local_rank % devices));
}

}  // namespace

int main(int argc, char** argv) {
  MPI_Init(&argc, &argv);
  const int iterations = argc > 1 ? std::atoi(argv[1]) : 36;
  int rank = 0;
  int size = 0;
  MPI_Comm_rank(MPI_COMM_WORLD, &rank);
  MPI_Comm_size(MPI_COMM_WORLD, &size);
  choose_device(rank);

  ncclUniqueId id{};
  if (rank == 0) check(ncclGetUniqueId(&id));
  MPI_Bcast(&id, sizeof id, MPI_BYTE, 0, MPI_COMM_WORLD);
  ncclComm_t communicator = nullptr;
  check(ncclCommInitRank(&communicator, size, id, rank));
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
