#include <fmt/format.h>

#include <cmath>

#include "metrics/roofline.h"
#include "metrics/variation.h"
#include "report/analysis/source_view.h"
#include "report/export/formats.h"
#include "report/export/json.h"

namespace prof {
namespace {

Json value_of(const Metric& metric) {
  if (const auto* text = std::get_if<std::string>(&metric.value)) return *text;
  if (!metric.measured()) return nullptr;
  const double number = std::get<double>(metric.value);
  const bool whole = number == std::floor(number) && std::abs(number) < 0x1p53;
  return whole ? Json(static_cast<int64_t>(number)) : Json(number);
}

Json entry_of(const NvtxRange& range) { return {{"domain", range.domain}, {"name", range.name}}; }

Json entry_of(const CallFrame& frame) {
  return {{"function", text_or_null(frame.function)},
          {"module", text_or_null(frame.module)},
          {"file", text_or_null(frame.file)},
          {"line", frame.line > 0 ? Json(frame.line) : Json()}};
}

Json entry_of(const NcclCall& call) {
  return {{"operation", call.operation},
          {"communicator", fmt::format("{:016x}", call.communicator)},
          {"bytes", call.bytes},
          {"peer", or_null(call.peer)}};
}

Json entry_of(const PassRecord& sample) {
  return {{"launch", sample.launch}, {"pass", sample.pass}, {"duration_ns", or_null(sample.duration_ns)}};
}

Json entry_of(const Advice& advice) {
  return {{"rule", advice.rule},
          {"type", name_of(advice.kind)},
          {"evidence", advice.evidence},
          {"remedy", text_or_null(advice.remedy)},
          {"limit", text_or_null(advice.cause)},
          {"saving", or_null(advice.saving)},
          {"near_peak", advice.is_near_peak}};
}

template <class T>
Json list_of(const std::vector<T>& items) {
  Json list = Json::array();
  for (const T& item : items) list.push_back(entry_of(item));
  return list;
}

Json list_of(const SourceView& view) {
  const auto counted = [&](uint64_t number) { return view.has_executed ? Json(number) : Json(); };
  Json list = Json::array();
  for (const auto& [function, instruction, counts, waits] : view.rows) {
    if (counts.executed == 0 && counts.stalls.empty()) continue;
    Json stalls = view.has_samples ? Json::object() : Json();
    for (const Stall& stall : counts.stalls) stalls[stall.reason] = stall.samples;
    list.push_back({{"function", *function},
                    {"offset", instruction.offset},
                    {"sass", text_or_null(instruction.text)},
                    {"file", text_or_null(instruction.file)},
                    {"line", instruction.line > 0 ? Json(instruction.line) : Json()},
                    {"executed", counted(counts.executed)},
                    {"threads_executed", counted(counts.threads)},
                    {"stalls", std::move(stalls)},
                    {"waits_for", text_or_null(waits)}});
  }
  return list;
}

Json collective_of(const std::optional<CollectiveTiming>& timing) {
  if (!timing || !timing->traffic) return nullptr;
  const std::optional<Traffic>& traffic = timing->traffic;
  return {{"operation", traffic->operation},
          {"bytes", or_null(traffic->bytes)},
          {"ranks", or_null(traffic->ranks)},
          {"algorithm", text_or_null(traffic->algorithm)},
          {"protocol", text_or_null(traffic->protocol)},
          {"algorithm_bandwidth", or_null(timing->algorithm_bandwidth())},
          {"bus_bandwidth", or_null(timing->bus_bandwidth())},
          {"transfer_ns", or_null(timing->transfer_ns)},
          {"waiting_ns", or_null(timing->waiting_ns)},
          {"may_include_waiting", timing->may_hold_waiting}};
}

Json tensor_of(const Result& result) {
  const auto work = tensor_work_of(result);
  if (!work) return nullptr;
  return {{"type", work->type},
          {"flop", work->flop},
          {"flop_per_second", work->flop_per_second},
          {"share_of_peak", work->share_of_peak}};
}

Json map_of(const std::vector<Timeline>& timelines) {
  Json map = Json::object();
  for (const auto& [metric, points] : timelines) {
    for (const auto& [start_ns, duration_ns, value] : points) map[metric].push_back({start_ns, duration_ns, value});
  }
  return map;
}

}  // namespace

void print_json(Store& store, const PageStyle& style, std::ostream& out) {
  Sources sources(store, {});
  const CollectiveView collectives(store);
  store.for_each([&](const Result& result) {
    const Launch& launch = result.launch;
    const auto variation = variation_of(result);
    Json line{{"rank", result.process.rank},
              {"kernel", launch.kernel.function},
              {"gate", or_null(result.gate)},
              {"status", name_of(result.status)},
              {"replay_mode", result.replay_mode},
              {"simulated", result.simulated},
              {"run", result.run},
              {"host", result.process.host},
              {"pid", result.process.pid},
              {"device", result.device.index},
              {"device_uuid", result.device.uuid},
              {"demangled", launch.kernel.demangled},
              {"mangled", launch.kernel.mangled},
              {"grid", {launch.grid.x, launch.grid.y, launch.grid.z}},
              {"block", {launch.block.x, launch.block.y, launch.block.z}},
              {"shared_bytes", launch.shared_bytes},
              {"context", launch.context},
              {"stream", launch.stream},
              {"stream_name", or_null(launch.stream_name)},
              {"context_name", or_null(launch.context_name)},
              {"nvtx", list_of(launch.nvtx_stack)},
              {"nvtx_start_end", list_of(launch.nvtx_open)},
              {"native_stack", list_of(launch.native_stack)},
              {"python_stack", list_of(launch.python_stack)},
              {"nccl", list_of(launch.nccl_calls)},
              {"collective", collective_of(collectives.timing_of(result))},
              {"tensor", tensor_of(result)},
              {"workload", name_of(result.workload)},
              {"replay_reason", text_or_null(result.replay_reason)},
              {"passes_done", result.passes_done},
              {"passes_total", result.passes_total},
              {"duration_includes_launch_overhead", result.range_mode == RangeMode::kUser},
              {"stands_for", or_null(result.stands_for)},
              {"launches", list_of(result.pass_records)},
              {"duration_spread", variation ? Json(variation->spread) : Json()},
              {"flagged_metrics", variation ? variation->flagged : std::vector<std::string>()},
              {"note", text_or_null(result.note)}};
    // These are filled by appending, as operator[] of an ordered object would search all its keys for each new one.
    Json::object_t values;
    Json::object_t units;
    Json::object_t ranks;
    Json::object_t reasons;
    for (const Metric& metric : result.metrics) {
      values.emplace_back(metric.name, value_of(metric));
      units.emplace_back(metric.name, metric.unit);
      if (metric.rank) ranks.emplace_back(metric.name, *metric.rank);
      if (!metric.measured()) reasons.emplace_back(metric.name, metric.why_unmeasured());
    }
    line["metrics"] = std::move(values);
    line["units"] = std::move(units);
    line["metric_ranks"] = std::move(ranks);
    line["not_measured"] = std::move(reasons);
    line["timelines"] = map_of(result.timelines);
    line["instructions"] = list_of(sources.view(result));
    line["advice"] = list_of(advice_on(result, collectives, style));
    print_json_line(line, out);
  });
}

}  // namespace prof
