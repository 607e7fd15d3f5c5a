#pragma once

#include <nccl.h>

#include <cstdlib>
#include <string>

#include "mpi_cuda.h"

// What the MPI + NCCL examples share.

inline void check(ncclResult_t status) {
  if (status != ncclSuccess) fail(ncclGetErrorString(status));
}

inline void choose_device(int rank) {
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

/// Chooses this rank's GPU, and makes a communicator of all ranks.
inline ncclComm_t start_nccl(int rank, int size) {
  choose_device(rank);
  ncclUniqueId id{};
  if (rank == 0) check(ncclGetUniqueId(&id));
  MPI_Bcast(&id, sizeof id, MPI_BYTE, 0, MPI_COMM_WORLD);
  ncclComm_t communicator = nullptr;
  check(ncclCommInitRank(&communicator, size, id, rank));
  return communicator;
}
