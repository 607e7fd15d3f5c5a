#include "protocol/codec.h"

#include <msgpack/pack.hpp>
#include <msgpack/unpack.hpp>

#include <bit>
#include <span>
#include <stdexcept>
#include <tuple>
#include <utility>

#include "model/limits.h"

namespace prof {
namespace {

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
PROF_LAYOUT(PassRecord, m.launch, m.pass, m.duration_ns);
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
            m.replay_reason, m.code, m.timelines, m.slot, m.contents, m.progress, m.stands_for, m.time_sliced,
            m.announced);
PROF_LAYOUT(Coverage::Count, m.sequence, m.launches);
PROF_LAYOUT(Coverage, m.run, m.process, m.step_launches, m.launches, m.counts);
PROF_LAYOUT(Expressions, m.include, m.exclude);
PROF_LAYOUT(Settings, m.kernel_name, m.kernel_id, m.name_base, m.ranks, m.devices, m.nvtx, m.lockstep_nvtx,
            m.process_wide_stack, m.range_filter, m.profile_from_start, m.ignore_start_stop, m.native_stack,
            m.python_stack, m.native, m.python, m.skip_before_match, m.launch_skip, m.launch_count, m.filter_mode,
            m.section_metrics, m.named_metrics, m.metric_groups, m.sampling, m.replay, m.spread_because, m.flush_caches,
            m.whole_graphs, m.app_match, m.app_pairing, m.lockstep, m.kill, m.lockstep_timeout_s,
            m.communicator_timeout_s, m.collectives, m.collective_min_bytes, m.trace, m.once_per_work);
PROF_LAYOUT(Hello, m.pid, m.program, m.host, m.rank, m.launch, m.siblings);
PROF_LAYOUT(CommunicatorJoined, m.communicator, m.size, m.comm_rank);
PROF_LAYOUT(MemoryExported, m.handle);
PROF_LAYOUT(MemoryImported, m.handle);
PROF_LAYOUT(MemoryReleased, m.handle);
PROF_LAYOUT(ReplayCapability, m.kind, m.obstacle, m.one_pass);
PROF_LAYOUT(Group, m.kind, m.communicator, m.comm_ranks, m.handles);
PROF_LAYOUT(Arrival, m.ticket, m.kernel, m.group, m.firm, m.intent, m.ready, m.device, m.context, m.sync_only,
            m.capability, m.replay, m.barrier, m.wants_start_barrier, m.can_wait_at_exit, m.lead_ns, m.launches,
            m.mid_step, m.keeps_counters, m.retakes);
PROF_LAYOUT(ResumeQuery, m.ticket, m.match_key, m.description, m.chip);
PROF_LAYOUT(SavedCounters, m.slot, m.passes, m.image);
PROF_LAYOUT(ResumeState, m.ticket, m.slot, m.result, m.counters);
PROF_LAYOUT(RunEnded, m.unfinished, m.advanced);
PROF_LAYOUT(NextRun, m.again);
PROF_LAYOUT(Yielded, m.device, m.context);
PROF_LAYOUT(Launched);
PROF_LAYOUT(Finished);
PROF_LAYOUT(AgentExit, m.started_mpi);
PROF_LAYOUT(AgentConfig, m.rank, m.settings, m.now_ns, m.launcher_pid);
PROF_LAYOUT(Release, m.ticket, m.gate, m.open, m.collect, m.complete, m.replay, m.together, m.obstacle, m.release_id,
            m.barrier, m.exit_barrier, m.at_ns, m.lead_ns, m.idle, m.shares_gpu);
PROF_LAYOUT(YieldRequest, m.context, m.ticket);
PROF_LAYOUT(StopProfiling);
PROF_LAYOUT(PeerHello, m.host, m.rank, m.peers, m.settings, m.report, m.report_problem, m.launch, m.has_launcher,
            m.command);
PROF_LAYOUT(JobStart, m.run, m.peer, m.merged, m.name_taken, m.epoch_ns);
PROF_LAYOUT(ClockQuery, m.asked_ns, m.head_ns, m.error_ns);
PROF_LAYOUT(UploadPending, m.size_bytes);
PROF_LAYOUT(ChunkRequest);
PROF_LAYOUT(UploadChunk, m.bytes, m.left_bytes);
PROF_LAYOUT(NodeArrival::Caller, m.peer, m.process, m.device, m.context);
PROF_LAYOUT(NodeArrival, m.arrival, m.tickets, m.callers);
PROF_LAYOUT(NodeRelease::Recipient, m.peer, m.process, m.ticket, m.collect);
PROF_LAYOUT(NodeRelease, m.release, m.recipients);
PROF_LAYOUT(NodeHeartbeat, m.peers);
PROF_LAYOUT(Bundle::Part, m.link, m.bytes);
PROF_LAYOUT(Bundle, m.parts);
PROF_LAYOUT(ArrivalRecord, m.run, m.release_id, m.process, m.device_uuid, m.kernel, m.gate, m.after, m.called_ns,
            m.ready_ns, m.started_ns, m.lined_up, m.clock_error_ns);
PROF_LAYOUT(Track, m.kind, m.number, m.name, m.device, m.context, m.context_name);
PROF_LAYOUT(TraceEvent, m.kind, m.track, m.name, m.detail, m.start_ns, m.duration_ns, m.bytes);
PROF_LAYOUT(TracePart, m.run, m.process, m.simulated, m.first, m.tracks, m.events);
PROF_LAYOUT(JoinRejected, m.reason, m.for_now);
PROF_LAYOUT(ProcessGone, m.silent, m.expected);
PROF_LAYOUT(PeerDone, m.failed);
PROF_LAYOUT(Stored, m.records);
PROF_LAYOUT(JobDoneAck, m.records_stored, m.degraded, m.failed_rank, m.job_is_over);
PROF_LAYOUT(EndJob, m.reason);
PROF_LAYOUT(Notice, m.level, m.text);
PROF_LAYOUT(RunningKernel, m.kernel, m.seconds);
PROF_LAYOUT(Heartbeat, m.measured, m.communicating, m.busy);
PROF_LAYOUT(SeenRange, m.range, m.pushed);
PROF_LAYOUT(FilterStats, m.stopped, m.kernels, m.ranges, m.matched_on_other_thread);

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
constexpr ReplayCapability::Kind last(ReplayCapability::Kind) { return ReplayCapability::Kind::kTogether; }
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

struct Sink {
  std::string& bytes;

  void write(const char* data, size_t size) { bytes.append(data, size); }
};

template <class T>
void pack(msgpack::packer<Sink>& out, const T& value) {
  if constexpr (std::is_same_v<T, bool>) {
    value ? out.pack_true() : out.pack_false();
  } else if constexpr (std::is_floating_point_v<T>) {
    // Some releases of the library turn whole numbers into integers, by a cast that is undefined for large ones.
    out.pack_fix_uint64(std::bit_cast<uint64_t>(value));
  } else if constexpr (std::is_signed_v<T>) {
    out.pack_int64(value);
  } else if constexpr (std::is_unsigned_v<T> || std::is_enum_v<T>) {
    out.pack_uint64(static_cast<uint64_t>(value));
  } else if constexpr (std::is_same_v<T, std::string>) {
    const auto size = static_cast<uint32_t>(value.size());
    out.pack_str(size).pack_str_body(value.data(), size);
  } else if constexpr (kIs<T, std::optional>) {
    value ? pack(out, *value) : static_cast<void>(out.pack_nil());
  } else if constexpr (kIs<T, std::vector>) {
    out.pack_array(static_cast<uint32_t>(value.size()));
    for (const auto& item : value) pack(out, item);
  } else if constexpr (kIs<T, std::variant>) {
    out.pack_array(2).pack_uint64(value.index());
    std::visit([&](const auto& held) { pack(out, held); }, value);
  } else {
    std::apply(
        [&](const auto&... field) {
          out.pack_array(sizeof...(field));
          (pack(out, field), ...);
        },
        Layout<T>::fields(value));
  }
}

std::span<const msgpack::object> items_of(const msgpack::object& in, std::optional<size_t> count = std::nullopt) {
  require(in.type == msgpack::type::ARRAY && in.via.array.size == count.value_or(in.via.array.size));
  return {in.via.array.ptr, in.via.array.size};
}

template <class Integer>
Integer integer_of(const msgpack::object& in) {
  const bool negative = in.type == msgpack::type::NEGATIVE_INTEGER;
  require(negative ? std::in_range<Integer>(in.via.i64)
                   : in.type == msgpack::type::POSITIVE_INTEGER && std::in_range<Integer>(in.via.u64));
  return negative ? static_cast<Integer>(in.via.i64) : static_cast<Integer>(in.via.u64);
}

template <class T>
void unpack(const msgpack::object& in, T& value);

template <class Variant, size_t... Index>
void unpack_variant(const msgpack::object& in, Variant& value, std::index_sequence<Index...> /*alternatives*/) {
  const auto items = items_of(in, 2);
  const auto index = integer_of<size_t>(items[0]);
  require(((index == Index && (unpack(items[1], value.template emplace<Index>()), true)) || ...));
}

template <class T>
void unpack(const msgpack::object& in, T& value) {
  if constexpr (std::is_same_v<T, bool>) {
    require(in.type == msgpack::type::BOOLEAN);
    value = in.via.boolean;
  } else if constexpr (std::is_floating_point_v<T>) {
    value = std::bit_cast<T>(integer_of<uint64_t>(in));
  } else if constexpr (std::is_integral_v<T>) {
    value = integer_of<T>(in);
  } else if constexpr (std::is_enum_v<T>) {
    value = static_cast<T>(integer_of<uint8_t>(in));
    require(value <= last(value));
  } else if constexpr (std::is_same_v<T, std::string>) {
    require(in.type == msgpack::type::STR);
    if (in.via.str.size > 0) value.assign(in.via.str.ptr, in.via.str.size);
  } else if constexpr (kIs<T, std::optional>) {
    if (!in.is_nil()) unpack(in, value.emplace());
  } else if constexpr (kIs<T, std::vector>) {
    for (const auto& item : items_of(in)) unpack(item, value.emplace_back());
  } else if constexpr (kIs<T, std::variant>) {
    unpack_variant(in, value, std::make_index_sequence<std::variant_size_v<T>>());
  } else {
    std::apply(
        [&](auto&... field) {
          [[maybe_unused]] auto item = items_of(in, sizeof...(field)).begin();
          (unpack(*item++, field), ...);
        },
        Layout<T>::fields(value));
  }
}

}  // namespace

std::string encode(const Envelope& envelope) {
  constexpr size_t kUsualBytes = 256;
  std::string bytes;
  bytes.reserve(kUsualBytes);
  bytes += static_cast<char>(kProtocolVersion);
  Sink sink{bytes};
  msgpack::packer out(sink);
  pack(out, envelope);
  return bytes;
}

std::optional<Envelope> decode(std::string_view bytes) {
  if (bytes.empty() || bytes.size() > limits::kMessageBytes || is_other_version(bytes)) return std::nullopt;
  constexpr size_t kMostDepth = 16;
  constexpr size_t kZoneBytes = 960;  // Enough for a gate's messages, and from malloc's quickest pool.
  const msgpack::unpack_limit limit(bytes.size(), 0, bytes.size(), 0, 0, kMostDepth);
  const auto in_place = [](msgpack::type::object_type, size_t, void*) { return true; };
  std::optional<Envelope> envelope(std::in_place);
  try {
    msgpack::zone zone(kZoneBytes);
    size_t offset = 1;
    unpack(msgpack::unpack(zone, bytes.data(), bytes.size(), offset, in_place, nullptr, limit), *envelope);
    require(offset == bytes.size());
  } catch (const std::exception&) {
    envelope.reset();
  }
  return envelope;
}

bool is_other_version(std::string_view bytes) {
  return !bytes.empty() && static_cast<uint8_t>(bytes.front()) != kProtocolVersion;
}

}  // namespace prof
