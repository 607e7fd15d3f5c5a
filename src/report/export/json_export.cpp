#include "report/export/json_export.h"

#include <fmt/format.h>
#include <nlohmann/json.hpp>

#include <cmath>

#include "metrics/variation.h"
#include "report/analysis/gate_view.h"
#include "report/analysis/source_view.h"

namespace prof {
namespace {

using Json = nlohmann::ordered_json;

template <class T>
Json or_null(const std::optional<T>& value) {
  return value ? Json(*value) : Json();
}

Json text_or_null(const std::string& text) { return text.empty() ? Json() : Json(text); }

Json value_of(const Metric& metric) {
  if (const auto* text = std::get_if<std::string>(&metric.value)) return *text;
  if (!metric.measured()) return nullptr;
  const double number = std::get<double>(metric.value);
  const bool whole = number == std::floor(number) && std::abs(number) < 0x1p53;
  return whole ? Json(static_cast<int64_t>(number)) : Json(number);
}

Json list_of(const std::vector<NvtxRange>& ranges) {
  Json list = Json::array();
  for (const NvtxRange& range : ranges) list.push_back({{"domain", range.domain}, {"name", range.name}});
  return list;
}

Json list_of(const std::vector<CallFrame>& stack) {
  Json list = Json::array();
  for (const CallFrame& frame : stack) {
    list.push_back({{"function", text_or_null(frame.function)},
                    {"module", text_or_null(frame.module)},
                    {"file", text_or_null(frame.file)},
                    {"line", frame.line > 0 ? Json(frame.line) : Json()}});
  }
  return list;
}

void add_launch(Json& line, const Launch& launch) {
  line["demangled"] = launch.kernel.demangled;
  line["mangled"] = launch.kernel.mangled;
  line["grid"] = {launch.grid.x, launch.grid.y, launch.grid.z};
  line["block"] = {launch.block.x, launch.block.y, launch.block.z};
  line["shared_bytes"] = launch.shared_bytes;
  line["context"] = launch.context;
  line["stream"] = launch.stream;
  line["stream_name"] = or_null(launch.stream_name);
  line["context_name"] = or_null(launch.context_name);
  line["nvtx"] = list_of(launch.nvtx_stack);
  line["nvtx_start_end"] = list_of(launch.nvtx_open);
  line["native_stack"] = list_of(launch.native_stack);
  line["python_stack"] = list_of(launch.python_stack);
  line["nccl"] = Json::array();
  for (const NcclCall& call : launch.nccl_calls) {
    line["nccl"].push_back({{"operation", call.operation},
                            {"communicator", fmt::format("{:016x}", call.communicator)},
                            {"bytes", call.bytes},
                            {"peer", or_null(call.peer)}});
  }
}

void add_passes(Json& line, const Result& result) {
  line["workload"] = name_of(result.workload);
  line["replay_reason"] = text_or_null(result.replay_reason);
  line["passes_done"] = result.passes_done;
  line["passes_total"] = result.passes_total;
  line["duration_includes_launch_overhead"] = result.range_mode == RangeMode::kUser;
  line["stands_for"] = or_null(result.stands_for);
  line["launches"] = Json::array();
  for (const PassRecord& sample : result.samples) {
    line["launches"].push_back(
        {{"launch", sample.launch}, {"pass", sample.pass}, {"duration_ns", or_null(sample.duration_ns)}});
  }
  const auto variation = variation_of(result);
  line["duration_spread"] = variation ? Json(variation->spread) : Json();
  line["flagged_metrics"] = variation ? variation->flagged : std::vector<std::string>();
  line["note"] = text_or_null(result.note);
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

Json collective_of(const Result& result) {
  const auto traffic = traffic_of(result.launch.nccl_calls);
  if (!traffic) return nullptr;
  const auto rate = [duration_ns = duration_of(result).value_or(0)](const auto& bytes) {
    return bytes && duration_ns > 0 ? Json(1e9 * static_cast<double>(*bytes) / duration_ns) : Json();
  };
  return {{"operation", traffic->operation},
          {"bytes", or_null(traffic->bytes)},
          {"ranks", or_null(traffic->ranks)},
          {"algorithm", text_or_null(traffic->algorithm)},
          {"protocol", text_or_null(traffic->protocol)},
          {"algorithm_bandwidth", rate(traffic->bytes)},
          {"bus_bandwidth", rate(traffic->bus_bytes)}};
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
  SourceTexts texts(store, {});
  store.for_each([&](const Result& result) {
    Json line{{"rank", result.process.rank},
              {"kernel", result.launch.kernel.function},
              {"gate", or_null(result.gate)},
              {"status", name_of(result.status)},
              {"replay_mode", result.replay_mode},
              {"simulated", result.simulated},
              {"run", result.run},
              {"host", result.process.host},
              {"pid", result.process.pid},
              {"device", result.device.index},
              {"device_uuid", result.device.uuid}};
    add_launch(line, result.launch);
    line["collective"] = collective_of(result);
    add_passes(line, result);
    // These are filled by appending, as operator[] of an ordered object would search all its keys for each new one.
    Json::object_t values;
    Json::object_t units;
    Json::object_t sources;
    Json::object_t reasons;
    for (const Metric& metric : result.metrics) {
      values.emplace_back(metric.name, value_of(metric));
      units.emplace_back(metric.name, metric.unit);
      if (metric.rank) sources.emplace_back(metric.name, *metric.rank);
      if (!metric.measured()) reasons.emplace_back(metric.name, metric.why_unmeasured());
    }
    line["metrics"] = std::move(values);
    line["units"] = std::move(units);
    line["metric_ranks"] = std::move(sources);
    line["not_measured"] = std::move(reasons);
    line["timelines"] = map_of(result.timelines);
    line["instructions"] = list_of(view_source(result, store, texts));
    line["advice"] = Json::array();
    for (const Advice& advice : advice_on(result, style)) {
      line["advice"].push_back({{"rule", advice.rule},
                                {"type", name_of(advice.kind)},
                                {"evidence", advice.evidence},
                                {"remedy", text_or_null(advice.remedy)}});
    }
    out << line.dump(-1, ' ', true, Json::error_handler_t::replace) << '\n';
  });
}

}  // namespace prof
