// An MPI + NCCL stencil to profile: heat diffuses over a grid whose rows are shared out among a ring of ranks.
// It has a warm-up range, and one range around its whole loop.
//
//   mpirun -n 4 stencil [ITERATIONS]

#include "stencil.h"

#include <nvtx3/nvToolsExt.h>

#include <cstdio>
#include <cstdlib>
#include <numeric>
#include <utility>
#include <vector>

#include "mpi_nccl.h"

namespace {

constexpr int kRows = 2048;
constexpr int kColumns = 4096;
constexpr size_t kCells = size_t{kRows + 2} * kColumns;
constexpr int kWarmUpIterations = 5;

struct Ring {
  ncclComm_t communicator;
  cudaStream_t stream;
  int above;
  int below;

  /// Sends the first `columns` of the slab's edges to the neighbours, and receives theirs.
  void exchange_halos(Slab slab, size_t columns) const {
    const auto row = [&](size_t index) { return slab.cells + index * kColumns; };
    check(ncclGroupStart());
    check(ncclRecv(row(0), columns, ncclFloat, above, communicator, stream));
    check(ncclSend(row(kRows), columns, ncclFloat, below, communicator, stream));
    check(ncclRecv(row(kRows + 1), columns, ncclFloat, below, communicator, stream));
    check(ncclSend(row(1), columns, ncclFloat, above, communicator, stream));
    check(ncclGroupEnd());
  }
};

Slab make_slab(int rank, cudaStream_t stream) {
  void* cells = nullptr;
  check(cudaMalloc(&cells, kCells * sizeof(float)));
  const Slab slab{static_cast<float*>(cells), kRows, kColumns};
  launch_initialise(slab, rank * kRows, stream);
  return slab;
}

}  // namespace

int main(int argc, char** argv) {
  MPI_Init(&argc, &argv);
  const int iterations = argc > 1 ? std::atoi(argv[1]) : 200;
  int rank = 0;
  int size = 0;
  MPI_Comm_rank(MPI_COMM_WORLD, &rank);
  MPI_Comm_size(MPI_COMM_WORLD, &size);
  Ring ring{start_nccl(rank, size), nullptr, (rank + size - 1) % size, (rank + 1) % size};
  check(cudaStreamCreate(&ring.stream));
  Slab current = make_slab(rank, ring.stream);
  Slab next = make_slab(rank, ring.stream);

  // NCCL connects two ranks at their first exchange.
  nvtxRangePushA("warm-up");
  for (int i = 0; i < kWarmUpIterations; ++i) ring.exchange_halos(next, 1);
  check(cudaStreamSynchronize(ring.stream));
  nvtxRangePop();

  nvtxRangePushA("solve");
  for (int i = 0; i < iterations; ++i) {
    launch_diffuse(current, next, ring.stream);
    ring.exchange_halos(next, kColumns);
    check(cudaStreamSynchronize(ring.stream));
    std::swap(current, next);
  }
  nvtxRangePop();

  std::vector<float> cells(kCells);
  check(cudaMemcpy(cells.data(), current.cells, kCells * sizeof(float), cudaMemcpyDeviceToHost));
  std::printf("rank %d step %d heat %.17g\n", rank, iterations, std::accumulate(cells.begin(), cells.end(), 0.0));

  check(ncclCommDestroy(ring.communicator));
  for (const Slab& slab : {current, next}) check(cudaFree(slab.cells));
  MPI_Finalize();
}
