#include "stencil.h"

namespace {

constexpr unsigned kSide = 16;

dim3 blocks_for(int rows, int columns) { return {(columns + kSide - 1) / kSide, (rows + kSide - 1) / kSide}; }

}  // namespace

__global__ void initialise(Slab slab, int first_row) {
  const int column = blockIdx.x * blockDim.x + threadIdx.x;
  const int row = blockIdx.y * blockDim.y + threadIdx.y;
  if (row < slab.rows + 2 && column < slab.columns)
    slab.cells[row * slab.columns + column] = static_cast<float>(((first_row + row) / 64 + column / 64) % 7);
}

__global__ void diffuse(Slab from, Slab to) {
  const int column = blockIdx.x * blockDim.x + threadIdx.x;
  const int row = blockIdx.y * blockDim.y + threadIdx.y + 1;
  if (row > from.rows || column >= from.columns) return;
  const float* cell = &from.cells[row * from.columns + column];
  const float left = column > 0 ? cell[-1] : 0;
  const float right = column + 1 < from.columns ? cell[1] : 0;
  to.cells[row * to.columns + column] = 0.2F * (*cell + left + right + cell[-from.columns] + cell[from.columns]);
}

void launch_initialise(Slab slab, int first_row, cudaStream_t stream) {
  initialise<<<blocks_for(slab.rows + 2, slab.columns), dim3(kSide, kSide), 0, stream>>>(slab, first_row);
}

void launch_diffuse(Slab from, Slab to, cudaStream_t stream) {
  diffuse<<<blocks_for(from.rows, from.columns), dim3(kSide, kSide), 0, stream>>>(from, to);
}
