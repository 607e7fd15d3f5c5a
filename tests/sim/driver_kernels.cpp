// The simulated driver: modules, and host twins of scenario's kernels.

#include <atomic>
#include <chrono>
#include <thread>

#include "../scenario/kernels.h"
#include "machine.h"

struct CUfunc_st {
  bool meets = false;
  std::string name;
};

struct CUmod_st {
  bool meets = false;
};

namespace {

using namespace std::chrono_literals;

/// A kernel takes 10 us, and 1 us a block, and however long it waits.
constexpr double kBaseNs = 10000;
constexpr double kBlockNs = 1000;

std::atomic_ref<uint64_t> word_at(uint64_t address) {
  return std::atomic_ref(*reinterpret_cast<uint64_t*>(address));  // NOLINT(performance-no-int-to-ptr)
}

/// Returns the time spent waiting.
double meet(const scenario::MeetArguments& arguments) {
  const auto start = std::chrono::steady_clock::now();
  for (uint64_t i = 0; i < arguments.count; ++i) ++word_at(arguments.targets.at(i));
  double waited_ns = 0;
  while (word_at(arguments.inbox) < arguments.goal ||
         (arguments.proxy != 0 && word_at(arguments.proxy) < arguments.ticket)) {
    std::this_thread::sleep_for(waited_ns < 1e7 ? 50us : 1ms);
    waited_ns = std::chrono::duration<double, std::nano>(std::chrono::steady_clock::now() - start).count();
    if (waited_ns <= static_cast<double>(arguments.limit_ns)) continue;
    ++word_at(arguments.failures);
    break;
  }
  return waited_ns;
}

CUresult launch(const cuLaunchKernel_params& call, uint32_t correlation_id) {
  const uint64_t blocks = uint64_t{call.gridDimX} * call.gridDimY * call.gridDimZ;
  const uint64_t block_size = uint64_t{call.blockDimX} * call.blockDimY * call.blockDimZ;
  if (blocks == 0 || block_size == 0 || block_size > 1024) return CUDA_ERROR_INVALID_VALUE;
  std::function<double()> body;
  if (call.f->meets) {
    body = [arguments = *static_cast<scenario::MeetArguments*>(call.kernelParams[0])] { return meet(arguments); };
  } else {
    body = [arguments = *static_cast<scenario::AddArguments*>(call.kernelParams[0]), threads = blocks * block_size] {
      word_at(arguments.counter) += threads;
      return 0.0;
    };
  }
  CUcontext context = sim::current_context();
  const sim::Observer observer = context->observer();
  const sim::KernelRun planned{call.f->name.c_str(), correlation_id, static_cast<double>(blocks),
                               static_cast<double>(blocks * block_size)};
  if (observer.blocks_launches) context->synchronise();
  CUstream stream = context->resolve(call.hStream);
  const uint64_t ticket = stream->enqueue([body, observer, planned] {
    sim::KernelRun run = planned;
    run.duration_ns = kBaseNs + kBlockNs * run.blocks + body();
    if (observer.on_kernel) observer.on_kernel(run);
  });
  if (observer.blocks_launches || context->launch_blocking) stream->wait(ticket);
  return CUDA_SUCCESS;
}

}  // namespace

CUresult cuModuleLoadData(CUmodule* module, const void* image) {
  static CUmod_st adding{false};
  static CUmod_st meeting{true};
  const std::string_view ptx = static_cast<const char*>(image);
  *module = ptx.starts_with(scenario::kMeetMarker) ? &meeting : &adding;
  return (*module)->meets || ptx.starts_with(scenario::kAddMarker) ? CUDA_SUCCESS : CUDA_ERROR_INVALID_IMAGE;
}

CUresult cuModuleGetFunction(CUfunction* function, CUmodule module, const char* name) {
  static std::mutex mutex;
  static auto* const functions = new std::deque<CUfunc_st>();
  const std::lock_guard lock(mutex);
  *function = &functions->emplace_back(CUfunc_st{module->meets, name});
  return CUDA_SUCCESS;
}

CUresult cuKernelGetFunction(CUfunction* /*function*/, CUkernel /*kernel*/) { return CUDA_ERROR_INVALID_HANDLE; }

CUresult cuFuncGetAttribute(int* value, CUfunction_attribute attribute, CUfunction /*function*/) {
  *value = 0;
  if (attribute == CU_FUNC_ATTRIBUTE_MAX_THREADS_PER_BLOCK) *value = 1024;
  if (attribute == CU_FUNC_ATTRIBUTE_NUM_REGS) *value = 16;
  if (attribute == CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES) *value = 49152;
  if (attribute == CU_FUNC_ATTRIBUTE_PREFERRED_SHARED_MEMORY_CARVEOUT) *value = -1;
  return CUDA_SUCCESS;
}

CUresult cuFuncGetParamInfo(CUfunction function, size_t index, size_t* offset, size_t* size) {
  *offset = 0;
  *size = function->meets ? sizeof(scenario::MeetArguments) : sizeof(scenario::AddArguments);
  return index == 0 ? CUDA_SUCCESS : CUDA_ERROR_INVALID_VALUE;
}

CUresult cuLaunchKernel(CUfunction function, unsigned grid_x, unsigned grid_y, unsigned grid_z, unsigned block_x,
                        unsigned block_y, unsigned block_z, unsigned shared_bytes, CUstream stream, void** arguments,
                        void** extra) {
  const cuLaunchKernel_params call{function, grid_x,       grid_y, grid_z,    block_x, block_y,
                                   block_z,  shared_bytes, stream, arguments, extra};
  return sim::traced(
      CUPTI_DRIVER_TRACE_CBID_cuLaunchKernel, &call,
      [&](uint32_t correlation_id) { return launch(call, correlation_id); }, function->name.c_str());
}
