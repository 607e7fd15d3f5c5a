#include <algorithm>
#include <array>
#include <cmath>
#include <map>
#include <span>

#include "injection/cuda/api.h"
#include "injection/samplers/samplers.h"
#include "model/sampler_metrics.h"

namespace prof {
namespace {

/// The sampling interval is 2 to the power of an exponent, in cycles.
constexpr uint32_t kLeastExponent = 5;
/// Below 256 cycles, a full GPU drops samples.
constexpr uint32_t kUsualExponent = 8;
constexpr uint32_t kMostExponent = 31;
/// The usual interval suits launches up to this long. For a longer one, it doubles as the length does.
constexpr double kUsualSpanNs = 2e6;
constexpr size_t kPcsPerBuffer = 4096;

using StallTally = std::map<FunctionId, std::map<uint32_t, std::map<std::string, Stall>>>;

/// `name` is CUPTI's name for the stall reason, which starts with kStallPrefix.
void add_samples(std::map<std::string, Stall>& stalls, std::string_view name, uint32_t samples) {
  if (samples == 0) return;
  name.remove_prefix(kStallPrefix.size());
  const bool not_issued = name.ends_with(kNotIssued);
  name.remove_suffix(not_issued ? kNotIssued.size() : 0);
  Stall& stall = stalls[std::string(name)];
  stall.reason = name;
  (not_issued ? stall.not_issued : stall.samples) += samples;
}

std::vector<FunctionCounts> flatten(const StallTally& tally) {
  std::vector<FunctionCounts> code;
  for (const auto& [function, offsets] : tally) {
    auto& instructions = code.emplace_back(FunctionCounts{function}).instructions;
    for (const auto& [offset, stalls] : offsets) {
      instructions.push_back({offset});
      for (const auto& [reason, stall] : stalls) instructions.back().stalls.push_back(stall);
    }
  }
  return code;
}

struct SampleBuffer {
  explicit SampleBuffer(size_t reasons) : pcs(kPcsPerBuffer), stalls(kPcsPerBuffer * reasons) {
    for (size_t i = 0; i < pcs.size(); ++i) pcs[i] = {.size = sizeof pcs[i], .stallReason = &stalls[i * reasons]};
    data = {.size = sizeof data, .collectNumPcs = pcs.size(), .pPcData = pcs.data()};
  }

  std::vector<CUpti_PCSamplingPCData> pcs;
  std::vector<CUpti_PCSamplingStallReason> stalls;
  CUpti_PCSamplingData data{};
};

class WarpSampler : public Sampler {
 public:
  WarpSampler(CUcontext context, const Sampling& options) : context_(context), options_(options) {}

  std::vector<Metric> metrics() const override {
    return {{kSampleCountMetric}, {kSampleIntervalMetric, "cycle"}, {kDroppedSamplesMetric}, {kStraySamplesMetric}};
  }
  bool adapts() const override { return !options_.warp_interval; }
  bool breaks_graphs() const override { return false; }

  void start(double span_ns) override {
    const auto doublings = static_cast<uint32_t>(std::ceil(std::log2(std::max(span_ns / kUsualSpanNs, 1.0))));
    exponent_ = std::min(options_.warp_interval ? kLeastExponent + *options_.warp_interval : kUsualExponent + doublings,
                         kMostExponent);
    CUpti_PCSamplingEnableParams enable{.size = CUpti_PCSamplingEnableParamsSize, .ctx = context_};
    PROF_CALL(cuptiPCSamplingEnable, &enable);
    list_reasons();
    configure();
    CUpti_PCSamplingStartParams request{.size = CUpti_PCSamplingStartParamsSize, .ctx = context_};
    PROF_CALL(cuptiPCSamplingStart, &request);
  }

  Reading stop() override {
    constexpr int kMostBuffers = 4096;
    Reading overflowed{.overflow = "its samples overflowed --warp-sampling-buffer-size"};
    CUpti_PCSamplingStopParams request{.size = CUpti_PCSamplingStopParamsSize, .ctx = context_};
    const CUptiResult stopped = api().cuptiPCSamplingStop(&request);
    if (stopped == CUPTI_ERROR_OUT_OF_MEMORY) return overflowed;
    check(stopped, "cuptiPCSamplingStop");

    StallTally tally;
    std::map<std::string, double> totals{{kSampleIntervalMetric, std::exp2(exponent_)}, {kSampleCountMetric, 0}};
    for (const auto& [index, name] : reasons_) totals.try_emplace(name);
    SampleBuffer buffer(reasons_.size());
    const CUpti_PCSamplingData& data = buffer.data;
    for (int round = 0; round < kMostBuffers; ++round) {
      CUpti_PCSamplingGetDataParams get{
          .size = CUpti_PCSamplingGetDataParamsSize, .ctx = context_, .pcSamplingData = &buffer.data};
      const CUptiResult got = api().cuptiPCSamplingGetData(&get);
      if (got == CUPTI_ERROR_OUT_OF_MEMORY || data.hardwareBufferFull != 0) return overflowed;
      check(got, "cuptiPCSamplingGetData");
      totals[kDroppedSamplesMetric] += static_cast<double>(data.droppedSamples);
      totals[kStraySamplesMetric] += static_cast<double>(data.nonUsrKernelsTotalSamples);
      for (const CUpti_PCSamplingPCData& pc : std::span(data.pPcData, data.totalNumPcs)) {
        auto& stalls = tally[{static_cast<uint32_t>(pc.cubinCrc), pc.functionName != nullptr ? pc.functionName : ""}]
                            [static_cast<uint32_t>(pc.pcOffset)];
        for (const CUpti_PCSamplingStallReason& stall : std::span(pc.stallReason, pc.stallReasonCount)) {
          const std::string& name = reasons_[uint32_t{stall.pcSamplingStallReasonIndex}];
          if (!name.starts_with(kStallPrefix)) continue;
          add_samples(stalls, name, stall.samples);
          totals[name] += stall.samples;
          if (!name.ends_with(kNotIssued)) totals[kSampleCountMetric] += stall.samples;
        }
      }
      if (data.totalNumPcs == 0 && data.remainingNumPcs == 0) break;
    }
    if (tally.empty() && totals[kStraySamplesMetric] > 0) {
      throw std::runtime_error(
          "CUPTI could not place its samples, as the kernel had run unsampled after another was profiled or traced; "
          "select it alone, in a new run or in a job's first capture");
    }
    Reading reading{.code = flatten(tally)};
    for (const auto& [name, total] : totals)
      reading.metrics.push_back({name, name == kSampleIntervalMetric ? "cycle" : "", total});
    return reading;
  }

  // NOLINTNEXTLINE(bugprone-exception-escape): only the first call of api() throws.
  void release() noexcept override {
    CUpti_PCSamplingDisableParams request{.size = CUpti_PCSamplingDisableParamsSize, .ctx = context_};
    api().cuptiPCSamplingDisable(&request);
  }

 private:
  void list_reasons() {
    size_t count = 0;
    CUpti_PCSamplingGetNumStallReasonsParams size{
        .size = CUpti_PCSamplingGetNumStallReasonsParamsSize, .ctx = context_, .numStallReasons = &count};
    PROF_CALL(cuptiPCSamplingGetNumStallReasons, &size);
    std::vector<uint32_t> indices(count);
    std::vector<std::array<char, CUPTI_STALL_REASON_STRING_SIZE>> names(count);
    std::vector<char*> pointers(count);
    std::transform(names.begin(), names.end(), pointers.begin(), [](auto& name) { return name.data(); });
    CUpti_PCSamplingGetStallReasonsParams list{.size = CUpti_PCSamplingGetStallReasonsParamsSize,
                                               .ctx = context_,
                                               .numStallReasons = count,
                                               .stallReasonIndex = indices.data(),
                                               .stallReasons = pointers.data()};
    PROF_CALL(cuptiPCSamplingGetStallReasons, &list);
    for (size_t i = 0; i < count; ++i) reasons_[indices[i]] = pointers[i];
  }

  // The collection mode keeps its default, continuous, in which a launch does not block.
  void configure() {
    cupti_buffer_ = std::make_unique<SampleBuffer>(reasons_.size());
    std::vector<uint32_t> indices;
    indices.reserve(reasons_.size());
    for (const auto& [index, name] : reasons_) indices.push_back(index);
    std::vector<CUpti_PCSamplingConfigurationInfo> attributes;
    const auto set = [&](CUpti_PCSamplingConfigurationAttributeType type) -> auto& {
      return attributes.emplace_back(CUpti_PCSamplingConfigurationInfo{.attributeType = type}).attributeData;
    };
    constexpr uint32_t kDrainIntervalMs = 10;
    set(CUPTI_PC_SAMPLING_CONFIGURATION_ATTR_TYPE_SAMPLING_PERIOD).samplingPeriodData = {exponent_};
    set(CUPTI_PC_SAMPLING_CONFIGURATION_ATTR_TYPE_STALL_REASON).stallReasonData = {indices.size(), indices.data()};
    set(CUPTI_PC_SAMPLING_CONFIGURATION_ATTR_TYPE_SAMPLING_DATA_BUFFER).samplingDataBufferData = {&cupti_buffer_->data};
    set(CUPTI_PC_SAMPLING_CONFIGURATION_ATTR_TYPE_ENABLE_START_STOP_CONTROL).enableStartStopControlData = {1};
    set(CUPTI_PC_SAMPLING_CONFIGURATION_ATTR_TYPE_HARDWARE_BUFFER_SIZE).hardwareBufferSizeData = {
        options_.warp_buffer_bytes};
    set(CUPTI_PC_SAMPLING_CONFIGURATION_ATTR_TYPE_WORKER_THREAD_PERIODIC_SLEEP_SPAN)
        .workerThreadPeriodicSleepSpanData = {kDrainIntervalMs};
    CUpti_PCSamplingConfigurationInfoParams request{.size = CUpti_PCSamplingConfigurationInfoParamsSize,
                                                    .ctx = context_,
                                                    .numAttributes = attributes.size(),
                                                    .pPCSamplingConfigurationInfo = attributes.data()};
    PROF_CALL(cuptiPCSamplingSetConfigurationAttribute, &request);
  }

  CUcontext context_;
  Sampling options_;
  uint32_t exponent_ = 0;
  std::map<uint32_t, std::string> reasons_;
  std::unique_ptr<SampleBuffer> cupti_buffer_;
};

}  // namespace

std::unique_ptr<Sampler> make_warp_sampler(CUcontext context, const Sampling& options) {
  return std::make_unique<WarpSampler>(context, options);
}

}  // namespace prof
