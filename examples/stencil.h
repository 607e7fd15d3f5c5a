#pragma once

#include <cuda_runtime_api.h>

/// One rank's rows of the grid. Row 0 and row `rows + 1` are copies of its neighbours' edges.
struct Slab {
  float* cells;
  int rows;
  int columns;
};

/// Sets each cell by its place in the whole grid.
void launch_initialise(Slab slab, int first_row, cudaStream_t stream);

/// One step of heat diffusion.
void launch_diffuse(Slab from, Slab to, cudaStream_t stream);
