#include "model/codec.h"

#include <nlohmann/json.hpp>

#include <stdexcept>
#include <tuple>

#include "model/limits.h"

namespace prof {
namespace {

using Json = nlohmann::json;

// A struct travels as an array of the fields listed here.
template <class T>
struct Layout;

#define PROF_LAYOUT(Type, ...)                                                     \
  template <>                                                                      \
  struct Layout<Type> {                                                            \
    static auto fields([[maybe_unused]] auto& m) { return std::tie(__VA_ARGS__); } \
  }

template <class T, size_t Count>
struct Layout<std::array<T, Count>> {
  static auto& fields(auto& items) { return items; }
};

PROF_LAYOUT(Dim3, m.x, m.y, m.z);
PROF_LAYOUT(KernelName, m.mangled, m.demangled, m.function);
PROF_LAYOUT(NvtxRange, m.domain, m.name);
PROF_LAYOUT(CallFrame, m.module, m.file, m.line, m.function);
PROF_LAYOUT(NcclCall, m.operation, m.communicator, m.bytes, m.peer, m.ranks);
PROF_LAYOUT(NcclChoice, m.communicator, m.operation, m.bytes, m.algorithm, m.protocol);
PROF_LAYOUT(Launch, m.kernel, m.grid, m.block, m.shared_bytes, m.context, m.stream, m.stream_name, m.nvtx_stack,
            m.position, m.nccl_calls, m.context_name, m.thread, m.nvtx_open, m.native_stack, m.python_stack);
PROF_LAYOUT(std::monostate);
PROF_LAYOUT(Metric, m.name, m.unit, m.value, m.reason, m.rank);
PROF_LAYOUT(Device, m.index, m.uuid, m.name, m.compute_capability);
PROF_LAYOUT(Process, m.rank, m.pid, m.program, m.host);
PROF_LAYOUT(Sample, m.launch, m.pass, m.duration_ns);
PROF_LAYOUT(FunctionId, m.module, m.name);
PROF_LAYOUT(Stall, m.reason, m.samples, m.not_issued);
PROF_LAYOUT(InstructionCounts, m.offset, m.executed, m.threads, m.stalls);
PROF_LAYOUT(FunctionCounts, m.function, m.instructions);
PROF_LAYOUT(Instruction, m.offset, m.text, m.file, m.line, m.scoreboards);
PROF_LAYOUT(Disassembly, m.function, m.instructions);
PROF_LAYOUT(SourceFile, m.path, m.text);
PROF_LAYOUT(CubinPart, m.module, m.offset, m.bytes);
PROF_LAYOUT(PassFault, m.text, m.metrics);
PROF_LAYOUT(Timeline::Point, m.start_ns, m.duration_ns, m.value);
PROF_LAYOUT(Timeline, m.metric, m.points);
PROF_LAYOUT(Progress, m.counter_passes, m.probes, m.span_ns, m.failed_pass);
PROF_LAYOUT(Sampling, m.warp_interval, m.warp_buffer_bytes, m.pm_interval_ns, m.pm_buffer_bytes, m.pm_most_passes);
PROF_LAYOUT(Result, m.run, m.process, m.sequence, m.revision, m.device, m.launch, m.gate, m.status, m.replay_mode,
            m.range_mode, m.passes_done, m.passes_total, m.simulated, m.note, m.samples, m.metrics, m.workload,
            m.replay_reason, m.code, m.timelines, m.slot, m.contents, m.progress);
PROF_LAYOUT(Expressions, m.include, m.exclude);
PROF_LAYOUT(Settings, m.kernel_name, m.kernel_id, m.name_base, m.ranks, m.devices, m.nvtx, m.lockstep_nvtx,
            m.process_wide_stack, m.range_filter, m.profile_from_start, m.ignore_start_stop, m.native_stack,
            m.python_stack, m.native, m.python, m.skip_before_match, m.launch_skip, m.launch_count, m.filter_mode,
            m.section_metrics, m.named_metrics, m.metric_groups, m.sampling, m.replay, m.spread_because, m.flush_caches,
            m.whole_graphs, m.app_match, m.app_pairing, m.lockstep, m.kill, m.lockstep_timeout_s,
            m.communicator_timeout_s, m.collectives, m.collective_min_bytes, m.trace);
PROF_LAYOUT(Hello, m.pid, m.program, m.host, m.rank, m.launch, m.siblings);
PROF_LAYOUT(CommunicatorJoined, m.communicator, m.size, m.seat);
PROF_LAYOUT(MemoryExported, m.handle);
PROF_LAYOUT(MemoryImported, m.handle);
PROF_LAYOUT(Stance, m.kind, m.obstacle, m.one_pass);
PROF_LAYOUT(Group, m.kind, m.communicator, m.seats, m.handles);
PROF_LAYOUT(Arrival, m.ticket, m.kernel, m.group, m.firm, m.intent, m.ready, m.device, m.context, m.bystander, m.stance,
            m.replay, m.lineup, m.lines_up, m.parts, m.lead_ns);
PROF_LAYOUT(Recall, m.ticket, m.likeness, m.description, m.chip);
PROF_LAYOUT(Parked, m.slot, m.passes, m.image);
PROF_LAYOUT(Recalled, m.ticket, m.slot, m.result, m.counters);
PROF_LAYOUT(RunEnded, m.unfinished, m.advanced);
PROF_LAYOUT(NextRun, m.again);
PROF_LAYOUT(Yielded, m.device, m.context);
PROF_LAYOUT(Launched);
PROF_LAYOUT(Finished);
PROF_LAYOUT(Goodbye, m.started_mpi);
PROF_LAYOUT(Welcome, m.rank, m.settings, m.now_ns);
PROF_LAYOUT(Release, m.ticket, m.gate, m.open, m.collect, m.complete, m.replay, m.together, m.obstacle, m.meeting,
            m.lineup, m.parting, m.at_ns, m.lead_ns);
PROF_LAYOUT(YieldRequest, m.context, m.ticket);
PROF_LAYOUT(StandDown);
PROF_LAYOUT(PeerHello, m.host, m.rank, m.peers, m.settings, m.report, m.report_problem);
PROF_LAYOUT(JobStart, m.run, m.peer, m.merged, m.name_taken, m.epoch_ns);
PROF_LAYOUT(ClockQuery, m.asked_ns, m.head_ns);
PROF_LAYOUT(Passage, m.run, m.meeting, m.process, m.device_uuid, m.kernel, m.gate, m.after, m.called_ns, m.ready_ns,
            m.started_ns, m.lined_up, m.clock_error_ns);
PROF_LAYOUT(Track, m.kind, m.number, m.name, m.device, m.context, m.context_name);
PROF_LAYOUT(TraceEvent, m.kind, m.track, m.name, m.detail, m.start_ns, m.duration_ns, m.bytes);
PROF_LAYOUT(TracePart, m.run, m.process, m.simulated, m.first, m.tracks, m.events);
PROF_LAYOUT(Refusal, m.reason, m.for_now);
PROF_LAYOUT(ProcessGone, m.silent, m.expected);
PROF_LAYOUT(PeerDone, m.failed);
PROF_LAYOUT(Farewell, m.results_stored, m.degraded, m.lost_rank);
PROF_LAYOUT(EndJob, m.reason);
PROF_LAYOUT(Notice, m.level, m.text);
PROF_LAYOUT(RunningKernel, m.kernel, m.seconds);
PROF_LAYOUT(Heartbeat, m.measured, m.communicating, m.busy);
PROF_LAYOUT(SeenRange, m.range, m.pushed);
PROF_LAYOUT(Census, m.stopped, m.kernels, m.ranges, m.matched_on_other_thread);

template <>
struct Layout<Envelope> {
  static auto fields(Envelope& m) { return std::tie(m.process, static_cast<AnyMessage&>(m.message)); }
  static auto fields(const Envelope& m) { return std::tie(m.process, static_cast<const AnyMessage&>(m.message)); }
};

constexpr NameBase last(NameBase) { return NameBase::kMangled; }
constexpr FilterMode last(FilterMode) { return FilterMode::kPerLaunchConfig; }
constexpr ReplayMode last(ReplayMode) { return ReplayMode::kAppRange; }
constexpr AppMatch last(AppMatch) { return AppMatch::kAll; }
constexpr AppPairing last(AppPairing) { return AppPairing::kRelaxed; }
constexpr Workload last(Workload) { return Workload::kRange; }
constexpr Stance::Kind last(Stance::Kind) { return Stance::Kind::kTogether; }
constexpr Status last(Status) { return Status::kFailed; }
constexpr RangeMode last(RangeMode) { return RangeMode::kUser; }
constexpr Group::Kind last(Group::Kind) { return Group::Kind::kPeerMemory; }
constexpr Track::Kind last(Track::Kind) { return Track::Kind::kThread; }
constexpr TraceEvent::Kind last(TraceEvent::Kind) { return TraceEvent::Kind::kStartEnd; }
constexpr Intent last(Intent) { return Intent::kContinue; }
constexpr Notice::Level last(Notice::Level) { return Notice::Level::kError; }

template <class T, template <class...> class Template>
constexpr bool kIs = false;
template <template <class...> class Template, class... Arguments>
constexpr bool kIs<Template<Arguments...>, Template> = true;

void require(bool condition) {
  if (!condition) throw std::invalid_argument("malformed message");
}

template <class T>
Json pack(const T& value) {
  if constexpr (std::is_arithmetic_v<T> || std::is_same_v<T, std::string>) {
    return value;
  } else if constexpr (std::is_enum_v<T>) {
    return static_cast<unsigned>(value);
  } else if constexpr (kIs<T, std::optional>) {
    return value ? pack(*value) : Json();
  } else {
    Json::array_t items;
    if constexpr (kIs<T, std::vector>) {
      for (const auto& item : value) items.push_back(pack(item));
    } else if constexpr (kIs<T, std::variant>) {
      items.emplace_back(value.index());
      items.push_back(std::visit([](const auto& held) { return pack(held); }, value));
    } else {
      std::apply([&](const auto&... field) { (items.push_back(pack(field)), ...); }, Layout<T>::fields(value));
    }
    return items;
  }
}

template <class T>
void unpack(const Json& json, T& value);

template <class Variant, size_t... Index>
void unpack_variant(const Json& json, Variant& value, std::index_sequence<Index...> /*alternatives*/) {
  size_t index = 0;
  unpack(json.at(0), index);
  require(((index == Index && (unpack(json.at(1), value.template emplace<Index>()), true)) || ...));
}

template <class T>
void unpack(const Json& json, T& value) {
  if constexpr (std::is_integral_v<T> && !std::is_same_v<T, bool>) {
    require(json.is_number_unsigned() ? std::in_range<T>(json.get<uint64_t>())
                                      : json.is_number_integer() && std::in_range<T>(json.get<int64_t>()));
    json.get_to(value);
  } else if constexpr (std::is_arithmetic_v<T> || std::is_same_v<T, std::string>) {
    json.get_to(value);
  } else if constexpr (std::is_enum_v<T>) {
    uint8_t number = 0;
    unpack(json, number);
    value = static_cast<T>(number);
    require(value <= last(value));
  } else if constexpr (kIs<T, std::optional>) {
    if (!json.is_null()) unpack(json, value.emplace());
  } else if constexpr (kIs<T, std::vector>) {
    require(json.is_array());
    for (const auto& item : json) unpack(item, value.emplace_back());
  } else if constexpr (kIs<T, std::variant>) {
    unpack_variant(json, value, std::make_index_sequence<std::variant_size_v<T>>());
  } else {
    [[maybe_unused]] size_t index = 0;
    std::apply([&](auto&... field) { (unpack(json.at(index++), field), ...); }, Layout<T>::fields(value));
  }
}

/// The MessagePack reader recurses, so nesting has to be refused before it overflows the stack.
class DepthCheck : public nlohmann::json_sax<Json> {
 public:
  bool start_array(size_t /*size*/) override { return ++depth_ <= kMaxDepth; }
  bool end_array() override { return depth_-- > 0; }
  bool null() override { return true; }
  bool boolean(bool /*value*/) override { return true; }
  bool number_integer(int64_t /*value*/) override { return true; }
  bool number_unsigned(uint64_t /*value*/) override { return true; }
  bool number_float(double /*value*/, const std::string& /*text*/) override { return true; }
  bool string(std::string& /*value*/) override { return true; }
  bool binary(binary_t& /*value*/) override { return false; }
  bool start_object(size_t /*size*/) override { return false; }
  bool key(std::string& /*name*/) override { return false; }
  bool end_object() override { return false; }
  bool parse_error(size_t /*at*/, const std::string& /*token*/, const Json::exception& /*error*/) override {
    return false;
  }

 private:
  static constexpr int kMaxDepth = 16;
  int depth_ = 0;
};

}  // namespace

std::string encode(const Envelope& envelope) {
  std::string bytes(1, static_cast<char>(kProtocolVersion));
  Json::to_msgpack(pack(envelope), bytes);
  return bytes;
}

std::optional<Envelope> decode(std::string_view bytes) {
  if (bytes.empty() || bytes.size() > limits::kMessageBytes || is_other_version(bytes)) return std::nullopt;
  bytes.remove_prefix(1);
  try {
    DepthCheck check;
    require(Json::sax_parse(bytes, &check, Json::input_format_t::msgpack));
    Envelope envelope;
    unpack(Json::from_msgpack(bytes), envelope);
    return envelope;
  } catch (const std::exception&) {
    return std::nullopt;
  }
}

bool is_other_version(std::string_view bytes) {
  return !bytes.empty() && static_cast<uint8_t>(bytes.front()) != kProtocolVersion;
}

}  // namespace prof
