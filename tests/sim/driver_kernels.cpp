// The simulated driver: modules, and host twins of scenario's kernels and of the agent's one.

#include <linux/futex.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <atomic>
#include <chrono>
#include <climits>
#include <cstring>
#include <fstream>
#include <map>
#include <span>
#include <thread>

#include "../scenario/kernels.h"
#include "machine.h"

struct CUmod_st {
  enum class Kind { kAdd, kSpin, kMeet, kDigest } kind;
};

struct CUfunc_st {
  CUmodule module = nullptr;
  std::string name;

  size_t arguments() const { return module->kind == CUmod_st::Kind::kSpin ? 2 : 1; }
  /// Returns the size of one argument. All of a kernel's arguments have the same size.
  size_t argument_bytes() const {
    return module->kind == CUmod_st::Kind::kMeet ? sizeof(scenario::MeetArguments) : sizeof(uint64_t);
  }
};

namespace {

/// A kernel takes 10 us, plus 1 us for each block, plus the time for which it waits.
constexpr double kBaseNs = 10000;
constexpr double kBlockNs = 1000;
/// A shorter wait for a peer is the host's scheduling of our threads, which a GPU's counters would not see.
constexpr double kShortestWaitNs = 100e6;
constexpr double kTimeSliceNs = 2e6;

std::atomic_ref<uint64_t> word_at(uint64_t address) {
  return std::atomic_ref(*reinterpret_cast<uint64_t*>(address));  // NOLINT(performance-no-int-to-ptr)
}

/// A futex is the low half of a word. Many ranks that polled would take the cores from the one that they wait for.
void use_futex(uint64_t address, int operation, uint32_t value, const timespec* timeout = nullptr) {
  syscall(SYS_futex, address, operation, value, timeout, nullptr, 0);
}

/// Returns the time spent waiting.
double meet(const scenario::MeetArguments& arguments) {
  // A kernel replay restores memory and wakes nobody, so a sleeper looks again after this long.
  constexpr timespec kLongestSleep{.tv_nsec = 20000000};
  const auto start = std::chrono::steady_clock::now();
  // A rank that gets signals from several has them all when their count is a multiple of that number.
  for (const uint64_t target : std::span(arguments.targets).first(arguments.count)) {
    if (++word_at(target) % std::max(arguments.step, uint64_t{1}) == 0) use_futex(target, FUTEX_WAKE, INT_MAX);
  }
  const uint64_t goal = word_at(arguments.tally) += arguments.step;
  double waited_ns = 0;
  for (uint64_t seen = 0; (seen = word_at(arguments.inbox)) < goal ||
                          (arguments.proxy != 0 && word_at(arguments.proxy) < arguments.ticket);) {
    if (seen < goal) {
      use_futex(arguments.inbox, FUTEX_WAIT, static_cast<uint32_t>(seen), &kLongestSleep);
    } else {
      std::this_thread::sleep_for(std::chrono::microseconds(waited_ns < 1e7 ? 50 : 1000));
    }
    waited_ns = std::chrono::duration<double, std::nano>(std::chrono::steady_clock::now() - start).count();
    if (waited_ns <= static_cast<double>(arguments.limit_ns)) continue;
    ++word_at(arguments.failures);
    break;
  }
  return waited_ns >= kShortestWaitNs ? waited_ns : 0;
}

/// Sleeps until a local kernel of that length ends, and returns its duration. On a slow GPU, PROF_SIM_SLOWDOWN
/// multiplies the length, and PROF_SIM_DELAY_US is added to it.
double dawdle(uint64_t start_ns, double length_ns) {
  const auto number_in = [](const char* name) { return std::strtod(sim::variable(name).c_str(), nullptr); };
  length_ns = length_ns * std::max(number_in("PROF_SIM_SLOWDOWN"), 1.0) + 1000 * number_in("PROF_SIM_DELAY_US");
  const double passed_ns = static_cast<double>(std::max(sim::now_ns(), start_ns) - start_ns);
  std::this_thread::sleep_for(std::chrono::duration<double, std::nano>(length_ns - passed_ns));
  return length_ns;
}

/// The agent hashes memory that other ranks may be writing, so TSan must not report this race.
__attribute__((no_sanitize("thread"))) size_t hash_racily(const volatile char* bytes, size_t size) {
  size_t hash = 0;
  for (size_t i = 0; i < size; ++i) hash = (hash ^ static_cast<unsigned char>(bytes[i])) * 0x100000001b3 + 1;
  return hash;
}

/// Stands in for the agent's digest kernel. It uses another hash, which detects changes just as well.
void digest(uint64_t table, uint64_t entries) {
  struct Entry {
    const char* bytes;
    size_t size;
    std::array<size_t, 2> digest;
  };
  // NOLINTNEXTLINE(performance-no-int-to-ptr)
  for (Entry& entry : std::span(reinterpret_cast<Entry*>(table), entries))
    entry.digest[0] += hash_racily(entry.bytes, entry.size);
}

bool is_placed(const std::string& kernel) {
  static std::mutex mutex;
  static auto* const placed = new std::map<std::string, bool>();
  const std::lock_guard lock(mutex);
  const sim::ProfilerState& state = sim::profiler_state();
  return state.tracks_kernels && placed->try_emplace(kernel, state.sampling_warps).first->second;
}

/// Tells CUPTI that the file in PROF_SIM_CUBIN was loaded, so that the source page has real code.
void announce_cubin() {
  std::string bytes;
  if (std::ifstream file{sim::variable("PROF_SIM_CUBIN")}) bytes.assign(std::istreambuf_iterator(file), {});
  CUpti_ModuleResourceData module{.cubinSize = bytes.size(), .pCubin = bytes.data()};
  if (!bytes.empty()) sim::announce(CUPTI_CBID_RESOURCE_MODULE_LOADED, sim::current_context(), &module);
}

template <class Call>
CUresult launch(const Call& call, CUfunction function, void** arguments, uint32_t correlation_id) {
  const uint64_t blocks = uint64_t{call.gridDimX} * call.gridDimY * call.gridDimZ;
  const uint64_t block_size = uint64_t{call.blockDimX} * call.blockDimY * call.blockDimZ;
  if (blocks == 0 || block_size == 0 || block_size > 1024) return CUDA_ERROR_INVALID_VALUE;
  sim::Kernel kernel{{function, call.gridDimX, call.gridDimY, call.gridDimZ, call.blockDimX, call.blockDimY,
                      call.blockDimZ, call.sharedMemBytes}};
  for (const void* argument : std::span(arguments, function->arguments())) {
    const auto* bytes = static_cast<const char*>(argument);
    kernel.argument.insert(kernel.argument.end(), bytes, bytes + function->argument_bytes());
  }
  if constexpr (requires { call.attrs; }) kernel.attributes.assign(call.attrs, call.attrs + call.numAttrs);
  CUcontext context = sim::current_context();
  CUstream stream = context->resolve(call.hStream);
  if (sim::capture(stream, {.type = CU_GRAPH_NODE_TYPE_KERNEL, .kernel = kernel})) return CUDA_SUCCESS;
  for (const CUlaunchAttribute& attribute : kernel.attributes)
    sim::log_call("attribute-" + std::to_string(attribute.id));
  const sim::Observer observer = context->observer();
  if (observer.blocks_launches) context->synchronise();
  sim::trace({.context = context, .run = {.correlation_id = correlation_id}, .is_queued = true});
  const uint64_t ticket = stream->enqueue([kernel, observer, correlation_id, context, stream] {
    const sim::KernelRun run = kernel.run(context, correlation_id, sim::stream_clock_ns());
    sim::stream_clock_ns() = run.end_ns;
    sim::trace({context, stream->id, run});
    if (observer.on_kernel) observer.on_kernel(run);
  });
  if (observer.blocks_launches || context->launch_blocking) stream->wait(ticket);
  return CUDA_SUCCESS;
}

template <class Call>
CUresult traced_launch(CUpti_CallbackId id, const Call& call) {
  return sim::traced(
      id, &call, [&](uint32_t correlation_id) { return launch(call, call.f, call.kernelParams, correlation_id); },
      call.f->name.c_str());
}

}  // namespace

sim::KernelRun sim::Kernel::run(CUcontext context, uint32_t correlation_id, uint64_t start_ns) const {
  const uint64_t blocks = uint64_t{parameters.gridDimX} * parameters.gridDimY * parameters.gridDimZ;
  const uint64_t threads = blocks * parameters.blockDimX * parameters.blockDimY * parameters.blockDimZ;
  scenario::MeetArguments arguments;  // The other kernels' arguments fill its first two fields.
  std::memcpy(static_cast<void*>(&arguments), argument.data(), argument.size());
  const CUmod_st::Kind kind = parameters.func->module->kind;
  const bool placed = is_placed(parameters.func->name);
  if (profiler_state().patching && variable("PROF_SIM_FAULT") == "watchdog")
    profiler_state().fatal_error = CUDA_ERROR_LAUNCH_TIMEOUT;
  if (kind == CUmod_st::Kind::kAdd && !reaches_pageable_memory() && !is_allocated(arguments.inbox)) {
    profiler_state().fatal_error = CUDA_ERROR_ILLEGAL_ADDRESS;
  } else if (kind == CUmod_st::Kind::kAdd) {
    word_at(arguments.inbox) += threads;
  }
  if (kind == CUmod_st::Kind::kDigest) digest(arguments.inbox, blocks);
  double duration_ns = kBaseNs + kBlockNs * static_cast<double>(blocks);
  if (kind == CUmod_st::Kind::kAdd) duration_ns += dawdle(start_ns, 0);
  if (kind == CUmod_st::Kind::kMeet) duration_ns += meet(arguments);
  if (kind == CUmod_st::Kind::kSpin) {
    ++word_at(arguments.inbox);
    duration_ns = dawdle(start_ns, static_cast<double>(arguments.step));
  }
  const double switched_out_ns =
      kind == CUmod_st::Kind::kMeet && variable("PROF_SIM_FAULT") == "time-sliced" ? kTimeSliceNs : 0;
  context->clock_ns += duration_ns + switched_out_ns;
  const uint64_t end_ns = start_ns + static_cast<uint64_t>(duration_ns + switched_out_ns);
  return {parameters.func->name.c_str(),
          correlation_id,
          static_cast<double>(blocks),
          static_cast<double>(threads),
          duration_ns + switched_out_ns,
          0,
          placed,
          switched_out_ns,
          start_ns,
          kind == CUmod_st::Kind::kMeet ? std::max(end_ns, now_ns()) : end_ns};
}

CUresult cuModuleLoadData(CUmodule* module, const void* image) {
  static CUmod_st adding{CUmod_st::Kind::kAdd};
  static CUmod_st spinning{CUmod_st::Kind::kSpin};
  static CUmod_st meeting{CUmod_st::Kind::kMeet};
  static CUmod_st digesting{CUmod_st::Kind::kDigest};
  const std::string_view ptx = static_cast<const char*>(image);
  *module = nullptr;
  if (ptx.starts_with(scenario::kAddMarker)) *module = &adding;
  if (ptx.starts_with(scenario::kSpinMarker)) *module = &spinning;
  if (ptx.starts_with(scenario::kMeetMarker)) *module = &meeting;
  if (ptx.starts_with("// digest\n")) *module = &digesting;
  if (*module == &adding) announce_cubin();
  if (*module == &digesting && sim::variable("PROF_SIM_FAULT") == "no-save") return CUDA_ERROR_OUT_OF_MEMORY;
  return *module != nullptr ? CUDA_SUCCESS : CUDA_ERROR_INVALID_IMAGE;
}

CUresult cuModuleGetFunction(CUfunction* function, CUmodule module, const char* name) {
  static std::mutex mutex;
  static auto* const functions = new std::deque<CUfunc_st>();
  const std::lock_guard lock(mutex);
  *function = &functions->emplace_back(CUfunc_st{module, name});
  return CUDA_SUCCESS;
}

CUresult cuFuncGetModule(CUmodule* module, CUfunction function) {
  *module = function->module;
  return CUDA_SUCCESS;
}

CUresult cuFuncGetName(const char** name, CUfunction function) {
  *name = function->name.c_str();
  return CUDA_SUCCESS;
}

CUresult cuModuleGetGlobal(CUdeviceptr* /*address*/, size_t* /*size*/, CUmodule /*module*/, const char* /*name*/) {
  return CUDA_ERROR_NOT_FOUND;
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
  *offset = index * function->argument_bytes();
  *size = function->argument_bytes();
  return index < function->arguments() ? CUDA_SUCCESS : CUDA_ERROR_INVALID_VALUE;
}

CUresult cuLaunchKernel(CUfunction function, unsigned grid_x, unsigned grid_y, unsigned grid_z, unsigned block_x,
                        unsigned block_y, unsigned block_z, unsigned shared_bytes, CUstream stream, void** arguments,
                        void** extra) {
  return traced_launch(CUPTI_DRIVER_TRACE_CBID_cuLaunchKernel,
                       cuLaunchKernel_params{function, grid_x, grid_y, grid_z, block_x, block_y, block_z, shared_bytes,
                                             stream, arguments, extra});
}

// NOLINTNEXTLINE(readability-identifier-naming): cuda.h declares it only for programs that use it throughout.
extern "C" CUresult cuLaunchKernel_ptsz(CUfunction function, unsigned grid_x, unsigned grid_y, unsigned grid_z,
                                        unsigned block_x, unsigned block_y, unsigned block_z, unsigned shared_bytes,
                                        CUstream stream, void** arguments, void** extra) {
  return traced_launch(CUPTI_DRIVER_TRACE_CBID_cuLaunchKernel_ptsz,
                       cuLaunchKernel_ptsz_params{function, grid_x, grid_y, grid_z, block_x, block_y, block_z,
                                                  shared_bytes, stream, arguments, extra});
}

CUresult cuLaunchCooperativeKernel(CUfunction function, unsigned grid_x, unsigned grid_y, unsigned grid_z,
                                   unsigned block_x, unsigned block_y, unsigned block_z, unsigned shared_bytes,
                                   CUstream stream, void** arguments) {
  return traced_launch(CUPTI_DRIVER_TRACE_CBID_cuLaunchCooperativeKernel,
                       cuLaunchCooperativeKernel_params{function, grid_x, grid_y, grid_z, block_x, block_y, block_z,
                                                        shared_bytes, stream, arguments});
}

CUresult cuLaunchKernelEx(const CUlaunchConfig* config, CUfunction function, void** arguments, void** extra) {
  const cuLaunchKernelEx_params call{config, function, arguments, extra};
  return sim::traced(
      CUPTI_DRIVER_TRACE_CBID_cuLaunchKernelEx, &call,
      [&](uint32_t correlation_id) { return launch(*config, function, arguments, correlation_id); },
      function->name.c_str());
}
