#pragma once

#include <cuda_runtime_api.h>
#include <mpi.h>

#include <cerrno>
#include <cstdio>
#include <cstdlib>

// What the MPI examples share.

[[noreturn]] inline void fail(const char* why) {
  std::fprintf(stderr, "%s: %s\n", program_invocation_short_name, why);
  MPI_Abort(MPI_COMM_WORLD, 1);
  std::abort();
}

inline void check(cudaError_t status) {
  if (status != cudaSuccess) fail(cudaGetErrorString(status));
}
