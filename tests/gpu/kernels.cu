#include "kernels.h"

namespace {

constexpr unsigned kBlock = 256;

__device__ size_t thread_index() { return size_t{blockIdx.x} * blockDim.x + threadIdx.x; }

__global__ void add(const float* a, const float* b, float* sum) {
  sum[thread_index()] = a[thread_index()] + b[thread_index()];
}

__global__ void gather(const float* source, float* target, size_t stride) {
  target[thread_index()] = source[thread_index() * stride];
}

__global__ void chain(float* target, int steps) {
  float value = threadIdx.x;
  for (int i = 0; i < steps; ++i) value = value * 0.999F + 1;
  target[thread_index()] = value;
}

__global__ void empty() {}

}  // namespace

void launch_add(const float* a, const float* b, float* sum, size_t count) {
  add<<<count / kBlock, kBlock>>>(a, b, sum);
}

void launch_gather(const float* source, float* target, size_t count, size_t stride) {
  gather<<<count / kBlock, kBlock>>>(source, target, stride);
}

void launch_chain(float* target, int steps) { chain<<<128, kBlock>>>(target, steps); }

void launch_empty() { empty<<<1, 1>>>(); }
