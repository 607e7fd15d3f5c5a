// A program to profile that is shaped like the dispatch of a mixture of experts, on one node. One persistent kernel
// writes tokens into the other ranks' memory and waits for theirs. The number of tokens differs from launch to
// launch, so `spread` mixes unequal work, and flags that, where `kernel` measures one launch.
//
//   mpirun -n 2 dispatch [ROUNDS]

#include "dispatch.h"

#include <memory>
#include <span>
#include <vector>

#include "mpi_cuda.h"

namespace {

int tokens_in(int round, int ranks) { return kMostTokens / ranks / (1 + (round - 1) * 7 % 16); }

template <class T>
T* upload(const std::vector<T>& values) {
  void* memory = nullptr;
  const size_t bytes = std::span(values).size_bytes();
  check(cudaMalloc(&memory, bytes));
  check(cudaMemcpy(memory, values.data(), bytes, cudaMemcpyHostToDevice));
  return static_cast<T*>(memory);
}

std::vector<Mailbox*> share_mailboxes(int rank, int ranks) {
  void* own = nullptr;
  check(cudaMalloc(&own, sizeof(Mailbox)));
  check(cudaMemset(own, 0, sizeof(Mailbox)));
  check(cudaDeviceSynchronize());
  cudaIpcMemHandle_t handle{};
  check(cudaIpcGetMemHandle(&handle, own));
  std::vector<cudaIpcMemHandle_t> handles(static_cast<size_t>(ranks));
  MPI_Allgather(&handle, sizeof handle, MPI_BYTE, handles.data(), sizeof handle, MPI_BYTE, MPI_COMM_WORLD);
  std::vector<Mailbox*> mailboxes;
  for (const cudaIpcMemHandle_t& theirs : handles) {
    void* memory = own;
    if (std::ssize(mailboxes) != rank) check(cudaIpcOpenMemHandle(&memory, theirs, cudaIpcMemLazyEnablePeerAccess));
    mailboxes.push_back(static_cast<Mailbox*>(memory));
  }
  return mailboxes;
}

/// Every token has to have been added exactly once in each round that had it.
void verify(const Mailbox* own, int rank, int ranks, int rounds) {
  const auto found = std::make_unique<Mailbox>();
  check(cudaMemcpy(found.get(), own, sizeof(Mailbox), cudaMemcpyDeviceToHost));
  if (found->gave_up != 0) fail("a kernel gave up waiting");
  for (int row = 0; row < kMostTokens; ++row) {
    const int token = row / ranks;
    uint32_t expected = 0;
    for (int round = 1; round <= rounds; ++round) {
      if (token % ranks == rank && token < tokens_in(round, ranks)) expected += static_cast<uint32_t>(1 + token);
    }
    for (const uint32_t word : found->tokens[row]) {
      if (word != expected) fail("a token is wrong");
    }
  }
}

}  // namespace

int main(int argc, char** argv) {
  MPI_Init(&argc, &argv);
  const int rounds = argc > 1 ? std::atoi(argv[1]) : 24;
  int rank = 0;
  int ranks = 0;
  int devices = 0;
  MPI_Comm_rank(MPI_COMM_WORLD, &rank);
  MPI_Comm_size(MPI_COMM_WORLD, &ranks);
  if (ranks > kMostRanks) fail("there are too many ranks");
  check(cudaGetDeviceCount(&devices));
  check(cudaSetDevice(rank % devices));

  const std::vector<Mailbox*> mailboxes = share_mailboxes(rank, ranks);
  Dispatch work{upload(mailboxes), upload(std::vector<uint32_t>(kTokenWords, 1)), rank, ranks};
  for (int round = 1; round <= rounds; ++round) {
    work.tokens = tokens_in(round, ranks);
    work.round = static_cast<uint64_t>(round);
    launch_dispatch(work);
    check(cudaDeviceSynchronize());
  }
  verify(mailboxes[static_cast<size_t>(rank)], rank, ranks, rounds);
  std::printf("dispatch: rank %d of %d: %d rounds correct\n", rank, ranks, rounds);
  MPI_Barrier(MPI_COMM_WORLD);
  MPI_Finalize();
}
