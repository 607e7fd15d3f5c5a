// Real code for the source page's tests. It is never run.

extern "C" __global__ void work(const float* in, float* out) {
  // One load, and its use.
  out[threadIdx.x] = in[threadIdx.x] * 3;
}

extern "C" __global__ void fill(int* out) { out[threadIdx.x] = 7; }
