#include "dispatch.h"

namespace {

constexpr unsigned kBlocks = 8;
constexpr long long kSpinLimitCycles = 60'000'000'000;

// Persistent: a few blocks loop over however many tokens there are, so all launches look alike from outside.
__global__ void dispatch(Dispatch work) {
  for (int token = blockIdx.x; token < work.tokens; token += gridDim.x) {
    const int row = token * work.ranks + work.rank;
    work.mailboxes[token % work.ranks]->tokens[row][threadIdx.x] += work.input[threadIdx.x] + token;
  }
  __threadfence_system();
  __syncthreads();
  if (threadIdx.x >= work.ranks) return;
  atomicAdd_system(reinterpret_cast<unsigned long long*>(&work.mailboxes[threadIdx.x]->arrived[work.rank]), 1);

  volatile Mailbox& own = *work.mailboxes[work.rank];
  for (const long long start = clock64(); own.arrived[threadIdx.x] < work.round * gridDim.x;) {
    if (clock64() - start < kSpinLimitCycles) continue;
    own.gave_up = 1;
    break;
  }
}

}  // namespace

void launch_dispatch(const Dispatch& work) { dispatch<<<kBlocks, kTokenWords>>>(work); }
