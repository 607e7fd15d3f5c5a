#include "injection/samplers/sampler_passes.h"

#include <fmt/format.h>

#include <algorithm>
#include <map>
#include <utility>

#include "injection/cuda/counter_error.h"
#include "injection/samplers/cubin_keeper.h"
#include "injection/samplers/instruction_counter.h"
#include "injection/samplers/timeline_sampler.h"
#include "injection/samplers/warp_sampler.h"
#include "model/limits.h"

namespace prof {
namespace {

/// A sampler that is started while another process holds the counters fails silently, and for good.
void require_counters(CUcontext context) try {
  PROF_PARAMS_UP_TO(CUpti_Profiler_GetCounterAvailability_Params, request, pCounterAvailabilityImage);
  request.ctx = context;
  PROF_CALL(cuptiProfilerGetCounterAvailability, &request);
  std::vector<uint8_t> image(request.counterAvailabilityImageSize);
  request.pCounterAvailabilityImage = image.data();
  PROF_CALL(cuptiProfilerGetCounterAvailability, &request);
} catch (const CuptiError& error) {
  if (explain_refusal(error).cause != CounterError::Cause::kOther) throw;
}

double span_of(const Result& result) {
  double span_ns = result.progress.span_ns;
  for (const PassRecord& sample : result.samples) span_ns = std::max(span_ns, sample.duration_ns.value_or(0));
  return span_ns;
}

/// A result has to fit into a message.
void require_room(const Result& result, const Sampler::Reading& reading) {
  size_t points = 0;
  size_t instructions = 0;
  for (const auto* timelines : {&result.timelines, &reading.timelines}) {
    for (const Timeline& timeline : *timelines) points += timeline.points.size();
  }
  for (const FunctionCounts& function : reading.code) instructions += function.instructions.size();
  if (points > limits::kTimelinePoints)
    throw std::runtime_error("its timelines are too long; raise --pm-sampling-interval");
  if (instructions > limits::kCountedInstructions)
    throw std::runtime_error(fmt::format("it ran more than {} different instructions", limits::kCountedInstructions));
}

/// The two have either samples or executed counts.
void merge(std::vector<FunctionCounts>& code, std::vector<FunctionCounts> more) {
  for (FunctionCounts& added : more) {
    const auto known = std::find_if(code.begin(), code.end(),
                                    [&](const FunctionCounts& each) { return each.function == added.function; });
    if (known == code.end()) {
      code.push_back(std::move(added));
      continue;
    }
    std::map<uint32_t, InstructionCounts> by_offset;
    for (auto* instructions : {&known->instructions, &added.instructions}) {
      for (InstructionCounts& counts : *instructions) {
        InstructionCounts& sum = by_offset.try_emplace(counts.offset, InstructionCounts{counts.offset}).first->second;
        sum.executed += counts.executed;
        sum.threads += counts.threads;
        if (!counts.stalls.empty()) sum.stalls = std::move(counts.stalls);
      }
    }
    known->instructions.clear();
    for (auto& [offset, counts] : by_offset) known->instructions.push_back(std::move(counts));
  }
}

}  // namespace

SamplerPasses::SamplerPasses(CUcontext context, int device, const std::string& chip, SupervisorClient& head)
    : context_(context), head_(head), timeline_(chip, head.settings()) {
  const Settings& settings = head.settings();
  if (settings.wants(SamplerKind::kWarpSampling))
    samplers_.push_back(std::make_unique<WarpSampler>(context, settings.sampling));
  leading_ = passes();
  for (size_t group = 0; group < timeline_.groups().size(); ++group)
    samplers_.push_back(std::make_unique<TimelineSampler>(device, timeline_, group, settings.sampling));
  if (settings.wants(SamplerKind::kInstructionCounts))
    samplers_.push_back(std::make_unique<InstructionCounter>(context, device, chip));
}

bool SamplerPasses::adapt() const {
  return std::any_of(samplers_.begin(), samplers_.end(), [](const auto& probe) { return probe->adapts(); });
}

std::vector<Metric> SamplerPasses::metrics() const {
  std::vector<Metric> all = timeline_.left_out();
  for (const auto& probe : samplers_) {
    for (Metric& metric : probe->metrics()) {
      if (std::find(all.begin(), all.end(), metric) == all.end()) all.push_back(std::move(metric));
    }
  }
  return all;
}

const Sampler* SamplerPasses::due(const Result& result, uint32_t counter_passes) const {
  const Progress& progress = result.progress;
  const bool is_due =
      progress.probes < leading_ || (progress.probes < passes() && progress.counter_passes == counter_passes);
  return is_due ? samplers_[progress.probes].get() : nullptr;
}

void SamplerPasses::start(const Result& result, bool have_counters) {
  if (!have_counters) require_counters(context_);
  running_ = samplers_.at(result.progress.probes).get();
  failure_ = result.workload == Workload::kGraph && running_->breaks_graphs() ? kNoPatchedGraphs : "";
  try {
    if (failure_.empty()) running_->start(span_of(result));
  } catch (const std::runtime_error& error) {
    failure_ = error.what();
    running_->release();
  }
  started_ = Clock::now();
}

void SamplerPasses::spare_graphs() {
  if (!endangers_graphs()) return;
  running_->release();
  failure_ = kNoPatchedGraphs;
}

void SamplerPasses::stop(Result* result, uint64_t launch) {
  const double span_ns = 1e9 * to_seconds(Clock::now() - started_);
  Sampler::Reading reading;
  if (failure_.empty()) {
    try {
      reading = running_->stop();
      if (result != nullptr) require_room(*result, reading);
    } catch (const std::runtime_error& error) {
      failure_ = error.what();
      reading = {};
    }
    running_->release();
  }
  if (result != nullptr) {
    // Only a much longer interval gives a second try a better chance.
    const bool again = !reading.overflow.empty() && running_->adapts() && span_ns > 2 * span_of(*result);
    if (again) result->progress.span_ns = span_ns;
    result->samples.push_back({launch, result->passes_done++});
    record(std::move(reading), *result, again);
  }
  running_ = nullptr;
}

void SamplerPasses::record(Sampler::Reading reading, Result& result, bool again) {
  ++(again ? result.passes_total : result.progress.probes);
  if (again) return;
  if (const std::string& failure = failure_.empty() ? reading.overflow : failure_; !failure.empty()) {
    reading.metrics = running_->metrics();
    for (Metric& metric : reading.metrics) metric.reason = failure;
    head_.tell(Notice::Level::kWarning, fmt::format("A kernel lacks {} and its like: {}. The other metrics are kept.",
                                                    reading.metrics.front().name, failure));
  }
  for (Metric& metric : reading.metrics) {
    Metric* present = result.find(metric.name);
    if (present == nullptr) {
      result.metrics.push_back(std::move(metric));
    } else if (metric.measured() || !present->measured()) {
      *present = std::move(metric);
    }
  }
  for (const FunctionCounts& counts : reading.code) CubinKeeper::instance().send(counts.function.module, head_);
  merge(result.code, std::move(reading.code));
  std::move(reading.timelines.begin(), reading.timelines.end(), std::back_inserter(result.timelines));
}

}  // namespace prof
