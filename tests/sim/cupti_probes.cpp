// The simulated CUPTI: PC sampling, SASS metrics and PM sampling, with the habits that docs/vendors.md lists.

#include <cupti_pcsampling.h>
#include <cupti_pmsampling.h>
#include <cupti_profiler_target.h>
#include <cupti_sass_metrics.h>

#include <algorithm>
#include <cmath>
#include <cstring>
#include <map>
#include <optional>

#include "sampling.h"

namespace sim {

/// Collects the kernels that run on one context while this object lives.
struct Watch {
  explicit Watch(CUcontext watched) : context(watched) {
    context->observe({[this](const sim::KernelRun& run) {
      const std::lock_guard lock(mutex);
      runs.push_back(run);
    }});
  }

  const std::vector<sim::KernelRun>& end() const {
    context->observe({});
    context->synchronise();
    return runs;
  }

  CUcontext context;
  std::mutex mutex;
  std::vector<sim::KernelRun> runs;
};

}  // namespace sim

namespace {

struct ProbeState {
  std::optional<sim::Watch> watch;
  prof::Descriptor counters;
  uint32_t exponent = 0;
  size_t next_run = 0;
};

ProbeState& probe_state(CUcontext context) {
  static std::mutex mutex;
  static auto* const states = new std::map<CUcontext, ProbeState>();
  const std::lock_guard lock(mutex);
  return (*states)[context];
}

constexpr std::array kReasons{"smsp__pcsamp_sample_count", "smsp__pcsamp_warps_issue_stalled_selected",
                              "smsp__pcsamp_warps_issue_stalled_long_scoreboard",
                              "smsp__pcsamp_warps_issue_stalled_long_scoreboard_not_issued"};
/// Every kernel is this many instructions, and waits at the last.
constexpr uint32_t kInstructions = 8;
constexpr uint32_t kChecksum = 0xc0de;
constexpr double kMostWarpSamples = 1000;

}  // namespace

struct CUpti_PmSampling_Object {
  std::optional<sim::Watch> watch;
  prof::Descriptor counters;
  int device = 0;
  uint64_t interval_ns = 0;
  std::optional<sim::ContinuousSampler> continuous;  ///< This takes the place of `watch` beside a trace.
};

CUptiResult cuptiProfilerGetCounterAvailability(CUpti_Profiler_GetCounterAvailability_Params* request) {
  request->counterAvailabilityImageSize = 1;
  return sim::claim_counters(request->ctx->device) ? CUPTI_SUCCESS : CUPTI_ERROR_HARDWARE_BUSY;
}

CUptiResult cuptiGetCubinCrc(CUpti_GetCubinCrcParams* request) {
  request->cubinCrc = kChecksum;
  return CUPTI_SUCCESS;
}

CUptiResult cuptiGetSassToSourceCorrelation(CUpti_GetSassToSourceCorrelationParams* /*request*/) {
  return CUPTI_ERROR_NOT_SUPPORTED;
}

CUptiResult cuptiPCSamplingEnable(CUpti_PCSamplingEnableParams* /*request*/) {
  return sim::has_fault("no-sampling") ? CUPTI_ERROR_NOT_SUPPORTED : CUPTI_SUCCESS;
}

CUptiResult cuptiPCSamplingGetNumStallReasons(CUpti_PCSamplingGetNumStallReasonsParams* request) {
  *request->numStallReasons = kReasons.size();
  return CUPTI_SUCCESS;
}

CUptiResult cuptiPCSamplingGetStallReasons(CUpti_PCSamplingGetStallReasonsParams* request) {
  for (uint32_t i = 0; i < kReasons.size(); ++i) {
    request->stallReasonIndex[i] = i;
    std::strncpy(request->stallReasons[i], kReasons.at(i), CUPTI_STALL_REASON_STRING_SIZE);
  }
  return CUPTI_SUCCESS;
}

CUptiResult cuptiPCSamplingSetConfigurationAttribute(CUpti_PCSamplingConfigurationInfoParams* request) {
  for (const auto& attribute : std::span(request->pPCSamplingConfigurationInfo, request->numAttributes)) {
    if (attribute.attributeType == CUPTI_PC_SAMPLING_CONFIGURATION_ATTR_TYPE_SAMPLING_PERIOD)
      probe_state(request->ctx).exponent = attribute.attributeData.samplingPeriodData.samplingPeriod;
  }
  return CUPTI_SUCCESS;
}

CUptiResult cuptiPCSamplingStart(CUpti_PCSamplingStartParams* request) {
  ProbeState& state = probe_state(request->ctx);
  state.counters = sim::claim_counters(request->ctx->device);
  if (!state.counters) return CUPTI_ERROR_HARDWARE_BUSY;
  sim::profiler_state().sampling_warps = true;
  state.watch.emplace(request->ctx);
  state.next_run = 0;
  return CUPTI_SUCCESS;
}

CUptiResult cuptiPCSamplingStop(CUpti_PCSamplingStopParams* request) {
  probe_state(request->ctx).watch.value().end();
  return CUPTI_SUCCESS;
}

CUptiResult cuptiPCSamplingGetData(CUpti_PCSamplingGetDataParams* request) {
  ProbeState& state = probe_state(request->ctx);
  auto& data = *static_cast<CUpti_PCSamplingData*>(request->pcSamplingData);
  const auto& runs = state.watch.value().runs;
  data.totalNumPcs = data.remainingNumPcs = data.nonUsrKernelsTotalSamples = 0;
  if (state.next_run == runs.size()) return CUPTI_SUCCESS;
  const sim::KernelRun& run = runs[state.next_run++];
  data.remainingNumPcs = runs.size() - state.next_run;
  const double samples = std::ceil(run.duration_ns / std::exp2(state.exponent));
  if (sim::has_fault("overflow") && samples > kMostWarpSamples) return CUPTI_ERROR_OUT_OF_MEMORY;
  const auto waiting = static_cast<uint32_t>(samples);
  if (!run.placed) {
    data.nonUsrKernelsTotalSamples = waiting;
    return CUPTI_SUCCESS;
  }
  data.totalNumPcs = kInstructions;
  for (uint32_t i = 0; i < kInstructions; ++i) {
    CUpti_PCSamplingPCData& pc = data.pPcData[i];
    pc.cubinCrc = kChecksum;
    pc.pcOffset = uint64_t{16} * i;
    pc.functionName = const_cast<char*>(run.name);
    pc.stallReasonCount = i + 1 < kInstructions ? 1 : 3;
    for (uint32_t reason = 1; reason <= pc.stallReasonCount; ++reason)
      pc.stallReason[reason - 1] = {reason, reason == 1 ? 1 : waiting};
  }
  return CUPTI_SUCCESS;
}

CUptiResult cuptiPCSamplingDisable(CUpti_PCSamplingDisableParams* request) {
  sim::profiler_state().sampling_warps = false;
  probe_state(request->ctx).counters = {};
  return CUPTI_SUCCESS;
}

CUptiResult cuptiSassMetricsGetProperties(CUpti_SassMetrics_GetProperties_Params* request) {
  request->metric.metricId = std::string_view(request->pMetricName).find("thread") != std::string_view::npos ? 2 : 1;
  return CUPTI_SUCCESS;
}

CUptiResult cuptiSassMetricsSetConfig(CUpti_SassMetricsSetConfig_Params* request) {
  static std::atomic<uint64_t> configured = 0;
  const uint64_t device = uint64_t{1} << request->deviceIndex;
  return (configured.fetch_or(device) & device) == 0 ? CUPTI_SUCCESS : CUPTI_ERROR_OUT_OF_MEMORY;
}

CUptiResult cuptiSassMetricsEnable(CUpti_SassMetricsEnable_Params* request) {
  sim::profiler_state().patching = sim::profiler_state().tracks_kernels = true;
  probe_state(request->ctx).watch.emplace(request->ctx);
  return CUPTI_SUCCESS;
}

CUptiResult cuptiSassMetricsGetDataProperties(CUpti_SassMetricsGetDataProperties_Params* request) {
  request->numOfPatchedInstructionRecords = probe_state(request->ctx).watch.value().end().size() * kInstructions * 2;
  request->numOfInstances = 1;
  return CUPTI_SUCCESS;
}

CUptiResult cuptiSassMetricsFlushData(CUpti_SassMetricsFlushData_Params* request) {
  CUpti_SassMetrics_Data* record = request->pMetricsData;
  for (const sim::KernelRun& run : probe_state(request->ctx).watch.value().runs) {
    for (uint32_t i = 0; i < kInstructions * 2; ++i, ++record) {
      record->cubinCrc = kChecksum;
      record->functionName = run.name;
      record->pcOffset = i / 2 * 16;
      *record->pInstanceValues = {i % 2 + 1,
                                  static_cast<uint64_t>(i % 2 == 0 ? std::ceil(run.threads / 32) : run.threads)};
    }
  }
  return CUPTI_SUCCESS;
}

CUptiResult cuptiSassMetricsDisable(CUpti_SassMetricsDisable_Params* /*request*/) {
  sim::profiler_state().patching = false;
  return CUPTI_SUCCESS;
}

CUptiResult cuptiPmSamplingGetCounterAvailability(CUpti_PmSampling_GetCounterAvailability_Params* request) {
  request->counterAvailabilityImageSize = 1;
  const bool is_free = sim::has_fault("taken-meanwhile") || sim::claim_counters(static_cast<int>(request->deviceIndex));
  return is_free ? CUPTI_SUCCESS : CUPTI_ERROR_HARDWARE_BUSY;
}

CUptiResult cuptiPmSamplingEnable(CUpti_PmSampling_Enable_Params* request) {
  const auto device = static_cast<int>(request->deviceIndex);
  request->pPmSamplingObject = new CUpti_PmSampling_Object{.device = device};
  if (!sim::has_fault("taken-meanwhile")) request->pPmSamplingObject->counters = sim::claim_counters(device);
  return CUPTI_SUCCESS;
}

CUptiResult cuptiPmSamplingSetConfig(CUpti_PmSampling_SetConfig_Params* request) {
  request->pPmSamplingObject->interval_ns = request->samplingInterval;
  return request->configSize == 1 ? CUPTI_SUCCESS : CUPTI_ERROR_INVALID_PARAMETER;
}

CUptiResult cuptiPmSamplingGetCounterDataSize(CUpti_PmSampling_GetCounterDataSize_Params* request) {
  request->counterDataSize = sizeof(sim::ImageHeader) + request->maxSamples * sizeof(sim::Range);
  return CUPTI_SUCCESS;
}

CUptiResult cuptiPmSamplingCounterDataImageInitialize(CUpti_PmSampling_CounterDataImage_Initialize_Params* request) {
  sim::header_of(request->pCounterData) = {(request->counterDataSize - sizeof(sim::ImageHeader)) / sizeof(sim::Range)};
  return CUPTI_SUCCESS;
}

CUptiResult cuptiPmSamplingStart(CUpti_PmSampling_Start_Params* request) {
  CUpti_PmSampling_Object& object = *request->pPmSamplingObject;
  if (!sim::is_tracing()) {
    object.watch.emplace(sim::current_context());
  } else {
    object.continuous.emplace(sim::ContinuousSampler{object.device, object.interval_ns}).start();
  }
  return CUPTI_SUCCESS;
}

CUptiResult cuptiPmSamplingStop(CUpti_PmSampling_Stop_Params* request) {
  CUpti_PmSampling_Object& object = *request->pPmSamplingObject;
  object.continuous ? object.continuous->stop() : static_cast<void>(object.watch.value().end());
  return object.counters ? CUPTI_SUCCESS : CUPTI_ERROR_INVALID_OPERATION;
}

/// A kernel's work is spread evenly over its samples, with idle ones on both sides.
CUptiResult cuptiPmSamplingDecodeData(CUpti_PmSampling_DecodeData_Params* request) {
  CUpti_PmSampling_Object& object = *request->pPmSamplingObject;
  if (object.continuous) return object.counters ? object.continuous->decode(*request) : CUPTI_SUCCESS;
  sim::ImageHeader& header = sim::header_of(request->pCounterDataImage);
  request->decodeStopReason = CUPTI_PM_SAMPLING_DECODE_STOP_REASON_END_OF_RECORDS;
  const auto add = [&](double samples, const sim::KernelRun& run) {
    for (auto left = static_cast<uint64_t>(samples); left > 0; --left) {
      if (header.count == header.capacity) {
        request->decodeStopReason = CUPTI_PM_SAMPLING_DECODE_STOP_REASON_COUNTER_DATA_FULL;
        return;
      }
      ++header.count;
      header.ranges().back().groups.fill({samples, run.blocks, run.threads, run.duration_ns});
    }
  };
  add(3, {});
  for (const sim::KernelRun& run : object.watch.value().runs)
    add(std::ceil(run.duration_ns / static_cast<double>(object.interval_ns)), run);
  add(3, {});
  return CUPTI_SUCCESS;
}

CUptiResult cuptiPmSamplingGetCounterDataInfo(CUpti_PmSampling_GetCounterDataInfo_Params* request) {
  request->numCompletedSamples = sim::header_of(request->pCounterDataImage).count;
  return CUPTI_SUCCESS;
}

CUptiResult cuptiPmSamplingCounterDataGetSampleInfo(CUpti_PmSampling_CounterData_GetSampleInfo_Params* request) {
  if (request->pPmSamplingObject->continuous) {
    const sim::Sample& sample = sim::header_of(request->pCounterDataImage).ranges()[request->sampleIndex].sample;
    request->startTimestamp = sample.start_ns;
    request->endTimestamp = sample.end_ns;
    return CUPTI_SUCCESS;
  }
  request->startTimestamp = request->sampleIndex * request->pPmSamplingObject->interval_ns;
  request->endTimestamp = request->startTimestamp + request->pPmSamplingObject->interval_ns;
  return CUPTI_SUCCESS;
}

CUptiResult cuptiPmSamplingDisable(CUpti_PmSampling_Disable_Params* request) {
  if (auto& continuous = request->pPmSamplingObject->continuous) continuous->stop();
  delete request->pPmSamplingObject;
  return CUPTI_SUCCESS;
}
