// Each of these kernels has one bottleneck, planted on purpose, and is launched once.
// With an argument, the program launches only `hasty`, which fails if it is slowed down.

#include <cuda_fp16.h>

#include <cstdio>
#include <cstdlib>

namespace {

constexpr unsigned kBlock = 256;
constexpr size_t kElements = size_t{1} << 27;
constexpr unsigned kBlocks = 16896;
constexpr int kSteps = 512;

__device__ size_t thread_index() { return size_t{blockIdx.x} * blockDim.x + threadIdx.x; }

__global__ void bandwidth(const float4* a, float4* b) {
  const float4 value = a[thread_index()];
  b[thread_index()] = {value.x * 3, value.y * 3, value.z * 3, value.w * 3};
}

/// Does 8 multiply-adds in each step, and 7 additions in all.
template <class Number>
__device__ Number spin(Number factor) {
  Number values[8];
  for (int i = 0; i < 8; ++i) values[i] = static_cast<Number>(threadIdx.x + i);
#pragma unroll 16
  for (int step = 0; step < kSteps; ++step) {
    for (Number& value : values) value = value * factor + factor;
  }
  for (int i = 1; i < 8; ++i) values[0] += values[i];
  return values[0];
}

__global__ void arithmetic(float* out, float factor) { out[thread_index()] = spin(factor); }

__global__ void doubles(double* out, double factor) { out[thread_index()] = spin(factor); }

__global__ void halves(half2* out, half2 factor) {
  half2 value = out[thread_index()];
#pragma unroll 16
  for (int step = 0; step < kSteps; ++step) value = __hfma2(value, factor, factor);
  out[thread_index()] = value;
}

__global__ void strided(const float* a, float* b) { b[thread_index()] = a[thread_index() * 16]; }

__global__ void conflicts(float* out) {
  __shared__ volatile float tile[32 * 32];
  for (unsigned i = threadIdx.x; i < 32 * 32; i += kBlock) tile[i] = i;
  __syncthreads();
  float sum = 0;
  for (unsigned step = 0; step < 32; ++step) sum += tile[threadIdx.x % 32 * 32 + step];
  out[thread_index()] = sum;
}

/// Keeps more live values than its 32 registers hold.
__global__ void __launch_bounds__(kBlock, 8) spills(float* out, int steps) {
  constexpr int kValues = 64;
  float values[kValues];
#pragma unroll
  for (int i = 0; i < kValues; ++i) values[i] = threadIdx.x + i;
  for (int step = 0; step < steps; ++step) {
#pragma unroll
    for (int i = 0; i < kValues; ++i) values[i] += values[(i + 7) % kValues];
  }
  float sum = 0;
#pragma unroll
  for (int i = 0; i < kValues; ++i) sum += values[i];
  out[thread_index()] = sum;
}

/// It is launched with nearly all of an SM's shared memory.
__global__ void occupancy(const float* a, float* b) { b[thread_index()] = a[thread_index()] + 1; }

/// A warp's threads all follow one pointer, which leads far away each time.
__global__ void dependent(const unsigned* zeros, unsigned* out) {
  unsigned at = thread_index() / 32 * 15013;
  for (int step = 0; step < 64; ++step) {
    at = at * 1664525 + 1013904223 + zeros[at % kElements];
  }
  out[thread_index()] = at;
}

/// Its registers are so few that one load's address has to make way for the next's.
__global__ void __launch_bounds__(kBlock, 8) overwrites(const float* a, float* b, unsigned stride) {
  constexpr int kLoads = 24;
  float values[kLoads];
#pragma unroll
  for (int i = 0; i < kLoads; ++i) values[i] = a[(thread_index() * 33 + i * stride) % kElements];
  float sum = 0;
#pragma unroll
  for (int i = 0; i < kLoads; ++i) sum = sum * 3 + values[kLoads - 1 - i];
  b[thread_index()] = sum;
}

__global__ void tail(float* out, float factor, int steps) {
  float value = threadIdx.x;
  for (int step = 0; step < steps; ++step) {
    value = value * factor + factor;
    __nanosleep(200);
  }
  out[thread_index()] = value;
}

__global__ void hasty(float* out, float factor, int steps) {
  const long long start = clock64();
  float value = threadIdx.x;
#pragma unroll 1
  for (int step = 0; step < steps; ++step) value = value * factor + factor;
  if (clock64() - start > 100LL * steps) __trap();
  out[threadIdx.x] = value;
}

void check(cudaError_t status) {
  if (status == cudaSuccess) return;
  std::fprintf(stderr, "planted: %s\n", cudaGetErrorString(status));
  std::exit(1);
}

template <class T>
T* as(void* memory) {
  return static_cast<T*>(memory);
}

}  // namespace

int main(int argc, char** /*argv*/) {
  constexpr int kSharedBytes = 150 << 10;
  void* zeros = nullptr;
  void* out = nullptr;
  int sms = 0;
  check(cudaDeviceGetAttribute(&sms, cudaDevAttrMultiProcessorCount, 0));
  check(cudaMalloc(&zeros, kElements * sizeof(float)));
  check(cudaMalloc(&out, kElements * sizeof(float)));
  check(cudaMemset(zeros, 0, kElements * sizeof(float)));
  check(cudaFuncSetAttribute(occupancy, cudaFuncAttributeMaxDynamicSharedMemorySize, kSharedBytes));
  if (argc > 1) {
    hasty<<<1, 32>>>(as<float>(out), 0.5F, 20000);
    check(cudaDeviceSynchronize());
    return 0;
  }
  bandwidth<<<kElements / 4 / kBlock, kBlock>>>(as<float4>(zeros), as<float4>(out));
  arithmetic<<<kBlocks, kBlock>>>(as<float>(out), 0.5F);
  doubles<<<kBlocks, kBlock>>>(as<double>(out), 0.5);
  halves<<<kBlocks, kBlock>>>(as<half2>(out), half2(0.5F, 0.5F));
  strided<<<kElements / 16 / kBlock, kBlock>>>(as<float>(zeros), as<float>(out));
  conflicts<<<kBlocks, kBlock>>>(as<float>(out));
  spills<<<kBlocks, kBlock>>>(as<float>(out), 8);
  occupancy<<<kBlocks, kBlock, kSharedBytes>>>(as<float>(zeros), as<float>(out));
  dependent<<<sms * 8, kBlock>>>(as<unsigned>(zeros), as<unsigned>(out));
  overwrites<<<sms * 32, kBlock>>>(as<float>(zeros), as<float>(out), 1000003);
  tail<<<sms * 8 + 8, kBlock>>>(as<float>(out), 0.5F, 200);
  check(cudaDeviceSynchronize());
}
