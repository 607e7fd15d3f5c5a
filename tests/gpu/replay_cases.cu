// replay-cases CASE [NUMBER]: programs whose output shows whether a replay changed anything.

#include <dlfcn.h>

#include <chrono>
#include <cstdint>
#include <cstdio>
#include <cstdlib>
#include <string>
#include <vector>

#include <cupti_checkpoint.h>
#include <cupti_profiler_target.h>

#if CUDART_VERSION < 13000
#define cudaGraphAddNode cudaGraphAddNode_v2
#endif

namespace {

constexpr unsigned kBlock = 256;
constexpr size_t kMiBWords = size_t{1} << 18;

__device__ unsigned launches;

void check(cudaError_t status) {
  if (status == cudaSuccess) return;
  std::fprintf(stderr, "replay-cases: %s\n", cudaGetErrorString(status));
  std::exit(1);
}

__device__ size_t thread_index() { return size_t{blockIdx.x} * blockDim.x + threadIdx.x; }

__global__ void fill(uint32_t* words, size_t count) {
  for (size_t i = thread_index(); i < count; i += size_t{gridDim.x} * blockDim.x)
    words[i] = (i * 0x9e3779b97f4a7c15) >> 29;
}

__global__ void update(uint32_t* words, uint32_t factor) {
  words[thread_index()] = words[thread_index()] * factor + 1;
  if (thread_index() == 0) atomicAdd(&launches, 1);
}

/// Writes far from where its argument points.
__global__ void stray(uint32_t* words, size_t offset) { words[offset + thread_index()] += 1; }

__global__ void count_threads(unsigned* counter) { atomicAdd(counter, 1); }

__global__ void fenced(uint32_t* words) {
  words[thread_index()] = 1;
  __threadfence_system();
}

__global__ void sum(const uint32_t* words, size_t count, unsigned long long* total) {
  unsigned long long own = 0;
  for (size_t i = thread_index(); i < count; i += size_t{gridDim.x} * blockDim.x) own += words[i] * (2 * i + 1);
  atomicAdd(total, own);
}

__global__ void __cluster_dims__(2) clustered(uint32_t* words) { words[thread_index()] += 3; }

__global__ void count_down(uint32_t* words, cudaGraphConditionalHandle handle) {
  cudaGraphSetConditional(handle, ++words[0] % 3 != 0);
}

template <class T>
T* allocate(size_t count) {
  T* memory = nullptr;
  check(cudaMalloc(&memory, count * sizeof(T)));
  return memory;
}

struct Buffer {
  explicit Buffer(size_t size) : count(size), words(allocate<uint32_t>(size)) { fill<<<1024, kBlock>>>(words, count); }

  void print() const {
    unsigned long long value = 0;
    unsigned launched = 0;
    check(cudaDeviceSynchronize());
    check(cudaMemset(total, 0, sizeof value));
    sum<<<1024, kBlock>>>(words, count, total);
    check(cudaMemcpy(&value, total, sizeof value, cudaMemcpyDeviceToHost));
    check(cudaMemcpyFromSymbol(&launched, launches, sizeof launched));
    std::printf("output %016llx after %u launches\n", value, launched);
  }

  size_t count;
  uint32_t* words;
  unsigned long long* total = allocate<unsigned long long>(1);
};

void in_place(int times) {
  const Buffer buffer(8 * kMiBWords);
  for (int i = 0; i < times; ++i) update<<<buffer.count / kBlock, kBlock>>>(buffer.words, 3);
  clustered<<<4, kBlock>>>(buffer.words);
  buffer.print();
}

void start_cupti() {
  void* cupti = dlopen(("libcupti.so." + std::to_string(CUDA_VERSION / 1000)).c_str(), RTLD_NOW | RTLD_GLOBAL);
  if (cupti == nullptr) return;
  reinterpret_cast<int (*)(unsigned)>(dlsym(dlopen("libcuda.so.1", RTLD_NOW | RTLD_GLOBAL), "cuInit"))(0);
  CUpti_Profiler_Initialize_Params request{CUpti_Profiler_Initialize_Params_STRUCT_SIZE};
  reinterpret_cast<decltype(&cuptiProfilerInitialize)>(dlsym(cupti, "cuptiProfilerInitialize"))(&request);
}

/// Replays a kernel with CUPTI's own checkpoints. It saves once, and restores before each further pass.
template <class Launch>
void replay_by_checkpoint(Launch launch) {
  using namespace NV::Cupti::Checkpoint;
  constexpr int kRestores = 8;
  static void* const library = dlopen("libcheckpoint.so", RTLD_NOW);
  const auto call = [](const char* name, CUpti_Checkpoint& checkpoint) {
    const auto function =
        library != nullptr ? reinterpret_cast<decltype(&cuptiCheckpointSave)>(dlsym(library, name)) : nullptr;
    const int status = function != nullptr ? function(&checkpoint) : -1;
    if (status == 0) return;
    std::printf("%s failed with %d\n", name, status);
    std::exit(2);
  };
  CUpti_Checkpoint checkpoint{CUpti_Checkpoint_STRUCT_SIZE};
  reinterpret_cast<int (*)(CUcontext*)>(dlsym(RTLD_DEFAULT, "cuCtxGetCurrent"))(&checkpoint.ctx);
  checkpoint.reserveHostMB = 8192;
  call("cuptiCheckpointSave", checkpoint);
  for (int pass = 0; pass < kRestores; ++pass) {
    launch();
    check(cudaDeviceSynchronize());
    call("cuptiCheckpointRestore", checkpoint);
  }
  call("cuptiCheckpointFree", checkpoint);
}

/// Each kernel writes 1 MiB of an allocation that takes that share of the GPU. No two parts of it are equal.
void full(const std::string& way, int percent, int kernels) {
  if (way == "checkpoint") start_cupti();
  size_t free = 0;
  size_t total = 0;
  check(cudaMemGetInfo(&free, &total));
  const Buffer buffer((total / 100 * percent - (size_t{512} << 20)) / sizeof(uint32_t));
  std::printf("allocated %.1f GiB\n", buffer.count * 4.0 / (1 << 30));
  for (int i = 0; i < kernels; ++i) {
    const auto launch = [&] {
      if (way == "stray") return stray<<<kMiBWords / kBlock, kBlock>>>(buffer.words, buffer.count - kMiBWords);
      update<<<kMiBWords / kBlock, kBlock>>>(buffer.words + buffer.count / 2 / kBlock * kBlock + i * kMiBWords, 3);
    };
    check(cudaDeviceSynchronize());
    const auto start = std::chrono::steady_clock::now();
    if (way == "checkpoint") replay_by_checkpoint(launch);
    launch();
    check(cudaDeviceSynchronize());
    std::printf("kernel took %.3f s\n",
                std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count());
    std::fflush(stdout);
  }
  buffer.print();
}

/// Runs a graph that has a branch and a node of each common type, and changes it after instantiation.
void graph(int times) {
  const Buffer buffer(3 * kMiBWords);
  uint32_t* const copy = buffer.words + kMiBWords;
  uint32_t* pinned = nullptr;
  check(cudaMallocHost(&pinned, 2 * sizeof(uint32_t)));
  pinned[0] = pinned[1] = 0;
  cudaStream_t main = nullptr;
  cudaStream_t side = nullptr;
  cudaEvent_t junction = nullptr;
  check(cudaStreamCreate(&main));
  check(cudaStreamCreate(&side));
  check(cudaEventCreate(&junction));
  const auto follow = [&](cudaStream_t later, cudaStream_t earlier) {
    check(cudaEventRecord(junction, earlier));
    check(cudaStreamWaitEvent(later, junction));
  };

  check(cudaStreamBeginCapture(main, cudaStreamCaptureModeGlobal));
  update<<<kMiBWords / kBlock, kBlock, 0, main>>>(buffer.words, 3);
  follow(side, main);
  check(cudaMemcpyAsync(copy, buffer.words, 4096, cudaMemcpyDeviceToDevice, side));
  check(cudaMemcpy2DAsync(copy + 2048, 512, buffer.words, 1024, 256, 4, cudaMemcpyDeviceToDevice, side));
  check(cudaMemsetAsync(copy + 7, 5, 13, side));
  check(cudaMemcpyAsync(pinned, copy, sizeof(uint32_t), cudaMemcpyDeviceToHost, side));
  check(cudaLaunchHostFunc(
      side, [](void* at) { static_cast<uint32_t*>(at)[1] += *static_cast<uint32_t*>(at); }, pinned));
  follow(main, side);
  clustered<<<4, kBlock, 0, main>>>(copy);
  cudaGraph_t captured = nullptr;
  cudaGraphExec_t executable = nullptr;
  check(cudaStreamEndCapture(main, &captured));
  check(cudaGraphInstantiate(&executable, captured));

  cudaGraphNode_t root = nullptr;
  size_t roots = 1;
  cudaKernelNodeParams changed{};
  check(cudaGraphGetRootNodes(captured, &root, &roots));
  check(cudaGraphKernelNodeGetParams(root, &changed));
  uint32_t factor = 5;
  void* arguments[] = {changed.kernelParams[0], &factor};
  changed.kernelParams = arguments;
  for (int i = 0; i < times; ++i) {
    if (i == 1) check(cudaGraphExecKernelNodeSetParams(executable, root, &changed));
    check(cudaGraphNodeSetEnabled(executable, root, i != 2));
    check(cudaGraphLaunch(executable, main));
  }
  buffer.print();
  std::printf("output %u on the host\n", pinned[1]);
}

/// Runs a graph with a loop on the device, which goes round three times.
void loop(int times) {
  const Buffer buffer(kMiBWords);
  cudaGraph_t whole = nullptr;
  cudaGraphNode_t node = nullptr;
  cudaStream_t stream = nullptr;
  cudaGraphExec_t executable = nullptr;
  cudaGraphNodeParams parameters{cudaGraphNodeTypeConditional};
  parameters.conditional.type = cudaGraphCondTypeWhile;
  parameters.conditional.size = 1;
  check(cudaStreamCreate(&stream));
  check(cudaGraphCreate(&whole, 0));
  check(cudaGraphConditionalHandleCreate(&parameters.conditional.handle, whole, 1, cudaGraphCondAssignDefault));
  check(cudaGraphAddNode(&node, whole, nullptr, nullptr, 0, &parameters));
  check(cudaStreamBeginCaptureToGraph(stream, parameters.conditional.phGraph_out[0], nullptr, nullptr, 0,
                                      cudaStreamCaptureModeGlobal));
  update<<<512, kBlock, 0, stream>>>(buffer.words + kBlock, 3);
  count_down<<<1, 1, 0, stream>>>(buffer.words, parameters.conditional.handle);
  check(cudaStreamEndCapture(stream, nullptr));
  check(cudaGraphInstantiate(&executable, whole));
  for (int i = 0; i < times; ++i) check(cudaGraphLaunch(executable, stream));
  buffer.print();
}

/// Makes a system-wide fence in as many warps as examples/dispatch has.
void fence() {
  uint32_t* words = nullptr;
  check(cudaMalloc(&words, 8 * 1024 * sizeof *words));
  fenced<<<8, 1024>>>(words);
  check(cudaDeviceSynchronize());
}

/// Launches two kernels in each of several contexts. A reset destroys the context, and the next call makes another.
void reset(int times) {
  for (int round = 0; round < times; ++round) {
    unsigned* const counter = allocate<unsigned>(1);
    unsigned total = 0;
    check(cudaMemset(counter, 0, sizeof total));
    for (int i = 0; i < 2; ++i) count_threads<<<4, 32>>>(counter);
    check(cudaMemcpy(&total, counter, sizeof total, cudaMemcpyDeviceToHost));
    check(cudaDeviceReset());
    std::printf("round %d has the sum %u\n", round, total);
  }
}

}  // namespace

int main(int argc, char** argv) {
  const std::string name = argc > 1 ? argv[1] : "";
  const int number = argc > 2 ? std::atoi(argv[2]) : 1;
  if (name == "in-place") {
    in_place(number);
  } else if (name == "graph") {
    graph(number);
  } else if (name == "fence") {
    fence();
  } else if (name == "reset") {
    reset(number);
  } else if (name == "loop") {
    loop(number);
  } else {
    full(name, number, argc > 3 ? std::atoi(argv[3]) : 1);
  }
  check(cudaGetLastError());
}
