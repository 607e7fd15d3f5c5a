#include "injection/backend/cupti_counters.h"

#include <algorithm>

#include "chips/passes.h"
#include "injection/cuda/api.h"
#include "injection/cuda/kernel_timer.h"
#include "injection/cuda/other_tools.h"
#include "injection/samplers/cubin_keeper.h"
#include "injection/samplers/instruction_counter.h"
#include "injection/samplers/timeline_sampler.h"
#include "injection/samplers/warp_sampler.h"

namespace prof {

CuptiCounters::CuptiCounters(CUcontext context, int device, Rank& rank)
    : context_(context),
      rank_(rank),
      config_(chip_of(device), rank.settings().section_metrics, rank.settings().named_metrics,
              {rank.process().rank % rank.settings().metric_groups, rank.settings().metric_groups}),
      timeline_(config_.chip(), rank.settings()),
      session_(context, config_),
      plan_{config_.chip(), config_.passes()} {
  plan_metrics();
  plan_samplers(device);
  if (int khz = 0; api().cuDeviceGetAttribute(&khz, CU_DEVICE_ATTRIBUTE_MEMORY_CLOCK_RATE, device) == CUDA_SUCCESS)
    plan_.memory_clock_hz = 1e3 * khz;
  constexpr uint32_t kCupti13 = 130000;
  uint32_t version = 0;
  PROF_CALL(cuptiGetVersion, &version);
  plan_.may_lack_auto_ranges = version < kCupti13;
}

void CuptiCounters::plan_metrics() {
  for (const std::string& name : config_.set_aside())
    plan_.metrics.push_back({.name = name, .reason = kLinkMetricsReason});
  for (const auto& metrics : {config_.metrics(), config_.left_to_others(), timeline_.left_out()})
    plan_.metrics.insert(plan_.metrics.end(), metrics.begin(), metrics.end());
  plan_.unknown = config_.unknown();
  for (const std::string& name : timeline_.unknown()) {
    if (std::ranges::count(rank_.settings().named_metrics, name) > 0) plan_.unknown.push_back(name);
  }
}

void CuptiCounters::plan_samplers(int device) {
  const Settings& settings = rank_.settings();
  if (settings.wants(SamplerKind::kWarpSampling)) {
    plan_.samplers.push_back(std::make_unique<WarpSampler>(context_, settings.sampling));
    plan_.leading_samplers = 1;
  }
  for (size_t group = 0; group < timeline_.groups().size(); ++group)
    plan_.samplers.push_back(std::make_unique<TimelineSampler>(device, timeline_, group, settings.sampling));
  if (settings.wants(SamplerKind::kInstructionCounts))
    plan_.samplers.push_back(std::make_unique<InstructionCounter>(context_, device, plan_.chip));
}

void CuptiCounters::require_counters() try {
  PROF_PARAMS_UP_TO(CUpti_Profiler_GetCounterAvailability_Params, request, pCounterAvailabilityImage);
  request.ctx = context_;
  PROF_CALL(cuptiProfilerGetCounterAvailability, &request);
  std::vector<uint8_t> image(request.counterAvailabilityImageSize);
  request.pCounterAvailabilityImage = image.data();
  PROF_CALL(cuptiProfilerGetCounterAvailability, &request);
} catch (const CuptiError& error) {
  if (explain(error).cause != CounterError::Cause::kOther) throw explain(error);
}

std::vector<std::string> CuptiCounters::metrics_of_pass(uint32_t pass) const {
  std::vector<std::string> names = metrics_by_pass(config_).at(pass);
  for (std::string& name : names) name = name.substr(0, name.find(' '));
  return names;
}

void CuptiCounters::pass_started(RangeMode mode) {
  if (mode == RangeMode::kAuto) activity_timer::start(context_);
}

void CuptiCounters::pass_stopped(RangeMode mode) {
  if (mode == RangeMode::kAuto) activity_timer::stop(context_);
  notice_activity_client(rank_);
}

std::optional<double> CuptiCounters::take_duration_ns(uint32_t correlation_id, uint64_t symbol) {
  return activity_timer::take_ns(correlation_id, symbol);
}

void CuptiCounters::send_module(uint32_t checksum) { CubinKeeper::instance().send(checksum, rank_); }

}  // namespace prof
