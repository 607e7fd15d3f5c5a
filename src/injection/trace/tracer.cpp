#include "injection/trace/tracer.h"

#include <fmt/format.h>
#include <unistd.h>

#include <numeric>

#include "base/log.h"
#include "base/processes.h"
#include "base/text.h"
#include "filter/syntax/kernel_name.h"
#include "injection/annotations/process_state.h"
#include "injection/cuda/api.h"
#include "injection/support/published.h"
#include "model/limits.h"
#include "model/traffic.h"

namespace prof {
namespace {

constexpr size_t kTraceBufferBytes = size_t{1} << 20;
/// A part is sent once it has this many events or bytes. So it fits a message, even if the last event is the largest.
constexpr size_t kEventsPerPart = 1024;
constexpr size_t kBytesPerPart = size_t{1} << 20;
constexpr size_t kMostLabels = 65536;

Published<Tracer> connected_tracer;

const char* copy_name(uint8_t kind) {
  switch (kind) {
    case CUPTI_ACTIVITY_MEMCPY_KIND_HTOD:
    case CUPTI_ACTIVITY_MEMCPY_KIND_HTOA:
      return "copy to device";
    case CUPTI_ACTIVITY_MEMCPY_KIND_DTOH:
    case CUPTI_ACTIVITY_MEMCPY_KIND_ATOH:
      return "copy to host";
    case CUPTI_ACTIVITY_MEMCPY_KIND_PTOP:
      return "copy to peer";
    case CUPTI_ACTIVITY_MEMCPY_KIND_HTOH:
      return "copy on host";
    default:
      return "copy on device";
  }
}

std::string name_of_thread(uint32_t thread) {
  if (auto name = process_state().registry.thread_name(thread); name && !name->empty()) return *name;
  return std::string(trimmed(read_proc_file(getpid(), fmt::format("task/{}/comm", thread).c_str())));
}

}  // namespace

void Tracer::start() {
  connected_tracer.publish(this);
  const auto pass_on = [](const CUpti_Activity* record) {
    if (const auto tracer = connected_tracer.use()) tracer->keep(record);
  };
  check(receive_activity(kTraceBufferBytes, pass_on), "cuptiActivityRegisterCallbacks");
  if (window_.tests_ranges()) process_state().range_log.filter(logs_range_);
  if (takes_all(Clock::now())) activity_.turn_on();
  follow_cupti_clock();
}

void Tracer::follow_start() {
  window_.begin_at(rank_.settings(), rank_.job_began());
  process_state().range_log.turn_on();
}

bool Tracer::disconnect() {
  connected_tracer.withdraw();
  return process_state().range_log.reset() && connected_tracer.is_unused();
}

void Tracer::follow_marks() {
  window_.follow_marks();
  if (window_.marks().started()) has_heard_start_ = true;
  if (takes_all(Clock::now())) activity_.turn_on();
}

// Newer versions of CUPTI's record types only append fields, so these casts suit any release.
void Tracer::keep(const void* raw) {
  if (raw == nullptr) {
    has_other_client_ = true;
    return;
  }
  const auto& activity = *static_cast<const CUpti_Activity*>(raw);
  const std::lock_guard lock(mutex_);
  const auto add = [&](const auto& record, TraceEvent&& event, std::shared_ptr<const KernelName> kernel = {}) {
    const auto launch = launches_.find(record.correlationId);
    if (launch ? !launch->is_wanted() : precedes_capture(record.correlationId)) return;
    if (launch) activity_.note_record(Instant(std::chrono::nanoseconds(launch->at_ns)));
    event.track = record.streamId;
    event.start_ns = static_cast<int64_t>(record.start);
    event.duration_ns = static_cast<int64_t>(record.end - record.start);
    if (record.start == 0 || record.end < record.start) {
      ++unfinished_;
    } else if (records_.size() >= limits::kWaitingTraceEvents) {
      ++dropped_;
    } else {
      records_.push_back({std::move(event), record.deviceId, record.contextId, record.correlationId, record.graphNodeId,
                          std::move(kernel), launch});
    }
  };
  if (activity.kind == CUPTI_ACTIVITY_KIND_CONCURRENT_KERNEL) {
    const auto& kernel = reinterpret_cast<const CUpti_ActivityKernel9&>(activity);
    // A step repeats few names and shapes, and the program may be waiting, so each is put into words only once.
    if (symbols_.size() >= kMostLabels) symbols_.clear();
    if (shapes_.size() >= kMostLabels) shapes_.clear();
    const std::string_view mangled = kernel.name != nullptr ? kernel.name : "";
    Symbol& symbol = symbols_[std::hash<std::string_view>()(mangled)];
    if (!symbol.name) {
      symbol.name = std::make_shared<const KernelName>(name_kernel(mangled));
      symbol.id = symbol_id(symbol.name->mangled);
      symbol.short_name = short_kernel_name(*symbol.name);
    }
    const std::array sizes{kernel.gridX, kernel.gridY, kernel.gridZ, kernel.blockX, kernel.blockY, kernel.blockZ};
    std::string& shape = shapes_[std::accumulate(sizes.begin(), sizes.end(), uint64_t{0}, hash_pair)];
    if (shape.empty())
      shape = fmt::format("({}, {}, {})x({}, {}, {})", sizes[0], sizes[1], sizes[2], sizes[3], sizes[4], sizes[5]);
    add(kernel, {.name = symbol.short_name, .detail = shape, .symbol = symbol.id}, symbol.name);
  } else if (activity.kind == CUPTI_ACTIVITY_KIND_MEMCPY) {
    const auto& copy = reinterpret_cast<const CUpti_ActivityMemcpy5&>(activity);
    add(copy, {.kind = TraceEvent::Kind::kCopy, .name = copy_name(copy.copyKind), .bytes = uint64_t{copy.bytes}});
  } else if (activity.kind == CUPTI_ACTIVITY_KIND_MEMCPY2) {
    const auto& copy = reinterpret_cast<const CUpti_ActivityMemcpyPtoP4&>(activity);
    add(copy, {.kind = TraceEvent::Kind::kCopy, .name = copy_name(copy.copyKind), .bytes = uint64_t{copy.bytes}});
  } else if (activity.kind == CUPTI_ACTIVITY_KIND_MEMSET) {
    const auto& fill = reinterpret_cast<const CUpti_ActivityMemset4&>(activity);
    add(fill, {.kind = TraceEvent::Kind::kFill, .name = "fill", .bytes = uint64_t{fill.bytes}});
  }
}

std::optional<RejectReason> Tracer::note_call(const DriverCall& call, bool is_graph) {
  static thread_local uint32_t known_context = 0;
  if (std::exchange(known_context, call.context_id) != call.context_id) [[unlikely]] {
    labels_.tracks.note_context(call);
  }
  if (first_call_.load(std::memory_order_relaxed) == 0) first_call_ = call.correlation_id;
  Instant now = Clock::now();
  const auto rejected = window_.reject_reason(now);
  note_verdict(rejected);
  // A graph's nodes may pass by the ranges of their capture, which only their records tell.
  const bool may_pass = is_graph && rejected == RejectReason::kNvtx && labels_.has_captured_ranges;
  if (rejected && !may_pass) {
    launches_.add(call.correlation_id, {});
    return rejected;
  }
  if (activity_.before_launch(now)) now = Clock::now();
  launches_.add(call.correlation_id, {to_nanoseconds(now), labels_.range_sets.current()});
  return rejected;
}

void Tracer::note_verdict(std::optional<RejectReason> rejected) {
  if (rejected) {
    std::atomic<Course>& course = rejected == RejectReason::kStopped ? by_marks_ : by_filters_;
    if (course.load(std::memory_order_relaxed) == Course::kTracing) course = Course::kPaused;
  } else {
    for (std::atomic<Course>* course : {&by_marks_, &by_filters_}) {
      const Course before = course->load(std::memory_order_relaxed);
      if (before == Course::kNoneTraced) *course = Course::kTracing;
      if (before == Course::kPaused) *course = Course::kGap;
    }
  }
  if (rejected == RejectReason::kStopped && !has_left_out_after_stop_.load(std::memory_order_relaxed))
    has_left_out_after_stop_ = true;
}

bool Tracer::precedes_capture(uint32_t correlation_id) const {
  const uint32_t first = first_call_;
  // The ids of a long job wrap around. A node inside a conditional one has none.
  const bool is_earlier = correlation_id != 0 && static_cast<int32_t>(correlation_id - first) < 0;
  return rank_.settings().is_capture() && (first == 0 || is_earlier);
}

bool Tracer::is_wanted(const DriverCall& call) const {
  const auto launch = launches_.find(call.correlation_id);
  return launch && launch->is_wanted();
}

void Tracer::note_nccl_calls(const DriverCall& call, NumberedCalls calls) {
  if ((calls.of_kernel.empty() && !calls.of_graph) || !is_wanted(call)) return;
  const auto keep = [&](auto& by_launch, auto& value) {
    if (by_launch.size() >= kMostLabels) by_launch.erase(by_launch.begin());
    by_launch[call.correlation_id] = std::move(value);
  };
  const std::lock_guard lock(mutex_);
  calls.of_graph ? keep(graph_numbers_, *calls.of_graph) : keep(nccl_calls_, calls.of_kernel);
}

bool Tracer::label_node(Record& record) {
  TraceEvent& event = record.event;
  GraphLabels::Label label = labels_.graphs.find(record.node, record.correlation_id);
  if (record.kernel && !label.calls.empty()) {
    event.calls = std::move(label.calls);
    const auto numbers = graph_numbers_.find(record.correlation_id);
    numbers != graph_numbers_.end() ? numbers->second.number(event.calls) : GraphNumbers().number(event.calls);
  }
  if (!label.ranges && !window_.tests_ranges()) return true;
  const auto [both, is_new] = node_ranges_.try_emplace({event.ranges, label.ranges ? label.ranges->id : 0});
  if (is_new) {
    const uint64_t id = labels_.range_sets.of_node(event.ranges, label.ranges);
    const auto ranges = labels_.range_sets.find(id);
    if (window_.admits(ranges ? *ranges : LaunchRanges())) both->second = id;
  }
  if (window_.tests_ranges()) note_verdict(both->second ? std::nullopt : std::optional(RejectReason::kNvtx));
  event.ranges = both->second.value_or(0);
  return both->second.has_value();
}

bool Tracer::label(Record& record) {
  TraceEvent& event = record.event;
  const int64_t start_ns = event.start_ns - rank_.clock_offset_ns();
  if (record.launch) {
    // Work cannot start before its launch, but the GPU's clock and the host's agree only to about a microsecond.
    event.queued_ns = std::max<int64_t>(start_ns - record.launch->at_ns, 0);
    event.ranges = record.launch->ranges;
  } else if (window_.tests_ranges() || !window_.was_open(start_ns)) {
    return false;  // The driver has made the call itself, or its note has been overwritten.
  }
  if (record.node != 0 && !label_node(record)) return false;
  if (!record.kernel) return true;
  std::vector<NcclCall>& calls = event.calls;
  if (auto noted = nccl_calls_.extract(record.correlation_id)) calls = std::move(noted.mapped());
  if (is_nccl_kernel(*record.kernel)) {
    if (const char* gap = describe_gap(calls, record.node != 0)) rank_.tell(Notice::Level::kWarning, gap);
  }
  for (NcclCall& call : calls) apply_choices(process_state().nccl_choices.find(call), event.name, call);
  if (const auto traffic = traffic_of(calls)) {
    event.detail = traffic->describe();
    event.bytes = traffic->bytes;
  }
  return true;
}

void Tracer::send_part(TracePart& part) {
  if (part.events.empty() && part.tracks.empty() && part.kernels.empty() && part.ranges.empty()) return;
  part.first = std::exchange(sent_, sent_ + part.events.size());
  part_bytes_ = 0;
  part.process = rank_.process();
  part.simulated = api().simulated;
  rank_.send(std::exchange(part, {}));
}

void Tracer::send_if_full(TracePart& part) {
  if (part.events.size() + part.tracks.size() >= kEventsPerPart || part_bytes_ >= kBytesPerPart) send_part(part);
}

void Tracer::introduce(const Record& record, TracePart& part) {
  if (introduced_.size() >= kMostLabels) introduced_.clear();
  if (record.kernel && introduced_.insert(record.event.symbol).second)
    part_bytes_ += part.kernels.emplace_back(*record.kernel).size_bytes();
  if (record.event.ranges == 0 || !introduced_.insert(record.event.ranges).second) return;
  const auto ranges = labels_.range_sets.find(record.event.ranges);
  if (!ranges) return;
  part.ranges.push_back(*ranges);
  for (const auto* members : {&ranges->stack, &ranges->open}) {
    for (const NvtxRange& range : *members) part_bytes_ += sizeof range + range.domain.size() + range.name.size();
  }
  send_if_full(part);
}

void Tracer::add(TraceEvent&& event, const Track& track, TracePart& part) {
  if (tracks_.try_emplace({track.kind, track.number}, track).second) part.tracks.push_back(track);
  if (part.events.empty()) part.events.reserve(std::min(taken_.size(), kEventsPerPart));
  part_bytes_ += event.name.size() + event.detail.size() + event.calls.size() * sizeof(NcclCall);
  part.events.push_back(std::move(event));
  send_if_full(part);
}

// Finds the offset from CUPTI's clock to `prof`'s. It keeps the old offset until that is proved wrong, as a stream's
// events could overlap where it changes.
void Tracer::follow_cupti_clock() {
  constexpr int kTries = 10;
  constexpr int64_t kSharpNs = 2000;
  bool is_wrong = false;
  for (int tries = 0; tries < kTries; ++tries) {
    uint64_t cupti_ns = 0;
    const int64_t before_ns = rank_.now_ns();
    PROF_CALL(cuptiGetTimestamp, &cupti_ns);
    const int64_t least_ns = before_ns - static_cast<int64_t>(cupti_ns);
    const int64_t most_ns = rank_.now_ns() - static_cast<int64_t>(cupti_ns);
    // A new offset comes from the sharp reading, or it would soon be proved wrong again.
    is_wrong = is_wrong || cupti_offset_ns_ < least_ns - kSharpNs || cupti_offset_ns_ > most_ns + kSharpNs;
    if (is_wrong) cupti_offset_ns_ = std::midpoint(least_ns, most_ns);
    if (most_ns - least_ns <= kSharpNs) return;
  }
}

void Tracer::name_tracks(TracePart& part) {
  auto [streams, contexts, uuids] = labels_.tracks.now();
  for (auto& [key, track] : tracks_) {
    const Track before = track;
    if (track.kind == Track::Kind::kStream) {
      track.name = streams[track.number];
      track.context_name = contexts[track.context.value_or(0)];
      track.device_uuid = uuids[track.context.value_or(0)];
    } else if (std::string name = name_of_thread(track.number); !name.empty()) {
      track.name = std::move(name);
    }
    if (track != before) part.tracks.push_back(track);
    send_if_full(part);
  }
}

void Tracer::send(Occasion occasion) {
  const bool last = occasion == Occasion::kExit;
  const Instant called = Clock::now();
  const std::lock_guard sending(sending_);
  const Instant locked = Clock::now();
  api().cuptiActivityFlushAll(last ? CUPTI_ACTIVITY_FLAG_FLUSH_FORCED : 0);
  const Instant flushed = Clock::now();
  size_t lost = 0;
  api().cuptiActivityGetNumDroppedRecords(nullptr, 0, &lost);
  follow_cupti_clock();

  taken_.clear();
  std::unique_lock lock(mutex_);
  taken_.swap(records_);
  for (Record& record : taken_) {
    record.event.start_ns += cupti_offset_ns_;
    record.is_wanted = label(record);
  }
  node_ranges_.clear();  // RangeSets may forget what it names.
  lock.unlock();

  const size_t known_tracks = tracks_.size();
  TracePart part;
  for (Record& record : taken_) {
    if (!record.is_wanted) continue;
    if (listener_ && record.kernel) listener_(record.context, record.correlation_id, record.event);
    introduce(record, part);
    const Track track{.number = record.event.track, .device = record.device, .context = record.context};
    add(std::move(record.event), track, part);
  }
  RangeLog& ranges = process_state().range_log;
  for (TraceEvent& range : ranges.take(last)) {
    if (!window_.clip(range)) continue;
    range.start_ns += rank_.clock_offset_ns();
    const Track track{.kind = Track::Kind::kThread, .number = range.track};
    add(std::move(range), track, part);
  }
  if (occasion != Occasion::kWait || tracks_.size() > known_tracks) name_tracks(part);
  send_part(part);
  if (occasion == Occasion::kWait && !taken_.empty()) {
    PROF_DEBUG("traced {} records after a wait: {} ns for the lock, {} to flush, {} to send", taken_.size(),
               to_nanoseconds(locked - called), to_nanoseconds(flushed - locked),
               to_nanoseconds(Clock::now() - flushed));
  }
  dropped_ += lost;
  tell_gaps(last);
}

void Tracer::after_wait() {
  if (const Instant now = Clock::now(); takes_all(now) || activity_.awaits_records(now)) send(Occasion::kWait);
}

void Tracer::send_last() {
  // This is asked first, as a forced flush also brings the records of work that has not ended.
  const bool is_stuck = activity_.lacks_last_record();
  send(Occasion::kExit);
  if (!is_stuck) return;
  rank_.tell(
      Notice::Level::kWarning,
      fmt::format("The trace lacks some ranks' last launches, which have not ended in {:g} s. The job may hang{}.",
                  to_seconds(kLongestRecordWait),
                  rank_.settings().is_capture() ? ", and prof --status says where" : ""));
}

void Tracer::tick() {
  if (is_finished_) return;
  send(Occasion::kTimer);
  const Instant now = Clock::now();
  if (!takes_all(now)) activity_.turn_off_if_idle(now);
  if (!window_.is_over(now) || !activity_.is_idle(now)) return;
  send_last();
  process_state().range_log.turn_off();
  is_finished_ = true;
}

bool Tracer::try_to_end() {
  window_.close();
  if (activity_.is_capturing() || activity_.awaits_records(Clock::now())) return false;
  send_last();
  if (!activity_.retire()) return false;
  api().cuptiActivityFlushAll(CUPTI_ACTIVITY_FLAG_FLUSH_FORCED);  // This drops the records of later launches.
  process_state().range_log.turn_off();
  is_finished_ = true;
  return true;
}

void Tracer::tell_gaps(bool last) {
  const std::string who = rank_.name_and_host();
  if (last && !rank_.settings().profile_from_start && !has_heard_start_ && !rank_.settings().ignore_start_stop) {
    rank_.tell(
        Notice::Level::kWarning,
        "Some processes never called cudaProfilerStart, and so have no trace. SGLang calls it only for its first "
        "GPU, and Megatron only on its --profile-ranks. --delay and --duration give all ranks one window.");
  }
  if (last && rank_.settings().profile_from_start && has_left_out_after_stop_) {
    rank_.tell(
        Notice::Level::kInfo,
        "The trace leaves out what was launched after cudaProfilerStop. --disable-profiler-start-stop keeps it.");
  }
  if (last && by_marks_ == Course::kGap) rank_.tell(Notice::Level::kWarning, kPausedTraceNotice);
  if (last && by_filters_ == Course::kGap) rank_.tell(Notice::Level::kWarning, kFilteredTraceNotice);
  if (const uint64_t all = dropped_ + process_state().range_log.dropped(); last && all > 0) {
    rank_.tell(Notice::Level::kDegraded, fmt::format("{}: the trace lacks {} that came faster than they could be sent.",
                                                     who, counted(all, "event", "events")));
  }
  if (last && unfinished_ > 0)
    rank_.tell(Notice::Level::kWarning,
               fmt::format("{}: the trace lacks {} that had not ended.", who, counted(unfinished_, "event", "events")));
  if (has_other_client_)
    rank_.tell(Notice::Level::kWarning, who + " collects CUPTI activity records itself, and now loses them.");
}

}  // namespace prof
