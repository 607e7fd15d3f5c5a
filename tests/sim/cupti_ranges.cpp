// The simulated CUPTI: the range profiler, with the habits that docs/vendors.md lists for the real one.

#include <cupti_range_profiler.h>

#include <algorithm>
#include <atomic>
#include <cstdlib>
#include <cstring>
#include <fstream>
#include <thread>

#include "communicator/local_socket.h"
#include "counters.h"

struct CUpti_RangeProfiler_Object {
  CUcontext context = nullptr;
  bool sized = false;
  prof::Descriptor counters;  ///< Holds the device's counters from the first Start until Disable.

  // Only the first SetConfig sets these four.
  std::vector<uint8_t> groups;
  size_t pass = 0;
  size_t capacity = 0;
  bool automatic = true;
  bool misses_next = false;

  uint8_t* configured_image = nullptr;
  uint8_t* image = nullptr;  ///< Start chooses the image.
  uint64_t first_name = 0;   ///< The numbers of auto ranges continue after each round of passes.
  std::mutex mutex;
  std::vector<sim::KernelRun> runs;

  static bool lacks_auto_ranges() {
    int driver = 0;
    cuDriverGetVersion(&driver);
    return driver >= 13000 && sim::is_cupti_12();
  }

  void observe() {
    context->observe({[this](const sim::KernelRun& run) {
                        sim::record_activity(context, run);
                        const std::lock_guard lock(mutex);
                        if (automatic && lacks_auto_ranges()) return;
                        if (automatic && std::exchange(misses_next, false)) return;
                        if (automatic) return runs.push_back(run);
                        runs.back().blocks += run.blocks;
                        runs.back().threads += run.threads;
                        runs.back().duration_ns += run.duration_ns;
                        runs.back().switched_out_ns += run.switched_out_ns;
                      },
                      automatic});
  }

  void stop_observing() const {
    context->observe({});
    context->synchronise();
  }

  void add_to_image(uint64_t name, const sim::KernelRun& run) const {
    sim::ImageHeader& header = sim::header_of(image);
    const auto known = header.ranges();
    const auto found =
        std::find_if(known.begin(), known.end(), [&](const sim::Range& range) { return range.name == name; });
    if (found == known.end() && header.count++ == header.capacity) return static_cast<void>(--header.count);
    sim::Range& range = header.ranges()[static_cast<size_t>(found - known.begin())];
    range.name = name;
    sim::Totals& totals = range.groups.at(groups.at(pass));
    totals = {totals.passes + 1, totals.blocks + run.blocks, totals.threads + run.threads,
              totals.duration_ns + run.duration_ns, totals.switched_out_ns + run.switched_out_ns};
  }
};

namespace {

constexpr double kUserRangeOverheadNs = 60000;

void dawdle_if_slow() {
  if (sim::has_fault("slow")) std::this_thread::sleep_for(std::chrono::milliseconds(20));
}

}  // namespace

prof::Descriptor sim::claim_counters(int device) {
  profiler_state().tracks_kernels = true;
  return has_fault("busy") ? prof::Descriptor() : prof::listen_local("prof-sim-" + device_identity(device));
}

CUptiResult cuptiRangeProfilerEnable(CUpti_RangeProfiler_Enable_Params* request) {
  sim::await_all_devices_in_group();
  if (sim::is_shared()) return CUPTI_ERROR_MULTIPLE_SUBSCRIBERS_NOT_SUPPORTED;
  sim::log_call("enable");
  request->pRangeProfilerObject = new CUpti_RangeProfiler_Object{.context = request->ctx};
  return CUPTI_SUCCESS;
}

CUptiResult cuptiRangeProfilerDisable(CUpti_RangeProfiler_Disable_Params* request) {
  sim::await_all_devices_in_group();
  request->pRangeProfilerObject->stop_observing();
  delete request->pRangeProfilerObject;
  return CUPTI_SUCCESS;
}

CUptiResult cuptiRangeProfilerGetCounterDataSize(CUpti_RangeProfiler_GetCounterDataSize_Params* request) {
  request->pRangeProfilerObject->sized = true;
  request->counterDataSize = sizeof(sim::ImageHeader) + request->maxNumOfRanges * sizeof(sim::Range);
  return CUPTI_SUCCESS;
}

CUptiResult cuptiRangeProfilerCounterDataImageInitialize(
    CUpti_RangeProfiler_CounterDataImage_Initialize_Params* request) {
  if (!request->pRangeProfilerObject->sized) std::abort();
  std::memset(request->pCounterData, 0, request->counterDataSize);
  sim::header_of(request->pCounterData).capacity =
      (request->counterDataSize - sizeof(sim::ImageHeader)) / sizeof(sim::Range);
  return CUPTI_SUCCESS;
}

CUptiResult cuptiRangeProfilerSetConfig(CUpti_RangeProfiler_SetConfig_Params* request) {
  CUpti_RangeProfiler_Object& object = *request->pRangeProfilerObject;
  object.configured_image = request->pCounterDataImage;
  if (!object.groups.empty()) return CUPTI_SUCCESS;
  object.groups.assign(request->pConfig, request->pConfig + request->configSize);
  object.pass = request->passIndex;
  object.capacity = request->maxRangesPerPass;
  object.automatic = request->range == CUPTI_AutoRange;
  return object.pass < object.groups.size() ? CUPTI_SUCCESS : CUPTI_ERROR_INVALID_PARAMETER;
}

CUptiResult cuptiRangeProfilerStart(CUpti_RangeProfiler_Start_Params* request) {
  sim::await_all_devices_in_group();
  CUpti_RangeProfiler_Object& object = *request->pRangeProfilerObject;
  if (!object.counters) object.counters = sim::claim_counters(object.context->device);
  if (!object.counters) return CUPTI_ERROR_HARDWARE_BUSY;
  if (sim::has_fault("bad-pass") && object.groups.at(object.pass) == 2) return CUPTI_ERROR_UNKNOWN;
  sim::log_call("start");
  dawdle_if_slow();
  object.image = object.configured_image;
  object.runs.clear();
  object.misses_next = sim::misses_first_launch();
  if (object.automatic) object.observe();
  return CUPTI_SUCCESS;
}

CUptiResult cuptiRangeProfilerPushRange(CUpti_RangeProfiler_PushRange_Params* request) {
  CUpti_RangeProfiler_Object& object = *request->pRangeProfilerObject;
  if (object.automatic) return CUPTI_ERROR_INVALID_PARAMETER;
  object.runs.push_back({.duration_ns = kUserRangeOverheadNs});
  object.observe();
  return CUPTI_SUCCESS;
}

CUptiResult cuptiRangeProfilerPopRange(CUpti_RangeProfiler_PopRange_Params* request) {
  if (request->pRangeProfilerObject->automatic) return CUPTI_ERROR_INVALID_PARAMETER;
  request->pRangeProfilerObject->stop_observing();
  return CUPTI_SUCCESS;
}

CUptiResult cuptiRangeProfilerStop(CUpti_RangeProfiler_Stop_Params* request) {
  sim::await_all_devices_in_group();
  CUpti_RangeProfiler_Object& object = *request->pRangeProfilerObject;
  object.stop_observing();
  dawdle_if_slow();
  const size_t kept = std::min(object.runs.size(), object.capacity);
  for (size_t i = 0; i < kept; ++i)
    object.add_to_image(object.automatic ? object.first_name + i : UINT64_MAX, object.runs[i]);
  request->passIndex = object.pass = (object.pass + 1) % object.groups.size();
  request->isAllPassSubmitted = object.pass == 0 ? 1 : 0;
  if (object.pass == 0) object.first_name += kept;
  return CUPTI_SUCCESS;
}

/// There is nothing to decode, because Stop has already written the image.
CUptiResult cuptiRangeProfilerDecodeData(CUpti_RangeProfiler_DecodeData_Params* request) {
  static std::atomic<int> decodes = 0;
  if (sim::has_fault("lost-pass") && ++decodes == 2) return CUPTI_ERROR_UNKNOWN;
  const CUpti_RangeProfiler_Object& object = *request->pRangeProfilerObject;
  request->numOfRangeDropped = object.runs.size() - std::min(object.runs.size(), object.capacity);
  return CUPTI_SUCCESS;
}

CUptiResult cuptiRangeProfilerGetCounterDataInfo(CUpti_RangeProfiler_GetCounterDataInfo_Params* request) {
  request->numTotalRanges = sim::header_of(request->pCounterDataImage).count;
  return CUPTI_SUCCESS;
}
