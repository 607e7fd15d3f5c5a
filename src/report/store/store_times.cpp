// This file reads and writes the tables of arrivals and of the trace.

#include <set>

#include "report/store/store.h"

namespace prof {
namespace {

constexpr size_t kMostCachedNames = 65536;

// The column `meeting` holds ArrivalRecord::release_id.
#define PROF_ARRIVAL_COLUMNS                                                                                     \
  "run, meeting, rank, host, pid, device_uuid, kernel, gate, after, called_ns, ready_ns, started_ns, lined_up, " \
  "clock_error_ns"

#define PROF_EVENT_ROWS                                                                                             \
  "SELECT track, sequence, kind, event_names.name, detail, start_ns, duration_ns, bytes, queued_ns, symbol, hash, " \
  "calls FROM events JOIN event_names ON event_names.id = events.name "                                             \
  "LEFT JOIN range_sets ON range_sets.id = range_set "

auto arrival_fields(auto& a) {
  return std::tie(a.run, a.release_id, a.process, a.device_uuid, a.kernel, a.gate, a.after, a.called_ns, a.ready_ns,
                  a.started_ns, a.had_start_barrier, a.clock_error_ns);
}

void visit_releases(Query rows, const Store::ReleaseVisitor& visit) {
  std::vector<ArrivalRecord> group;
  const auto read = [&](auto&... fields) { return rows.next(fields...); };
  for (ArrivalRecord arrival; std::apply(read, arrival_fields(arrival)); group.push_back(arrival)) {
    if (group.empty() || (group.front().release_id == arrival.release_id && group.front().run == arrival.run)) continue;
    visit(group);
    group.clear();
  }
  if (!group.empty()) visit(group);
}

}  // namespace

bool Store::has_several_ranks() {
  return database_.value<bool>(
      "SELECT min(rank) < max(rank) FROM (SELECT rank FROM results UNION SELECT rank FROM arrivals)");
}

std::vector<RankHost> Store::rank_hosts() {
  return database_
      .query(
          "SELECT run, rank, host FROM results UNION SELECT run, rank, host FROM arrivals UNION "
          "SELECT run, rank, host FROM tracks UNION SELECT run, rank, host FROM processes ORDER BY rank")
      .all(&RankHost::run, &RankHost::rank, &RankHost::host);
}

void Store::add(const ArrivalRecord& arrival) {
  const char* sql = "INSERT OR IGNORE INTO arrivals (" PROF_ARRIVAL_COLUMNS ") VALUES (?,?,?,?,?,?,?,?,?,?,?,?,?,?)";
  std::apply([&](const auto&... fields) { database_.run(sql, fields...); }, arrival_fields(arrival));
}

void Store::for_each_release(const ReleaseVisitor& visit) {
  visit_releases(database_.query("SELECT " PROF_ARRIVAL_COLUMNS " FROM arrivals ORDER BY run, meeting, rank"), visit);
}

void Store::for_each_release(const std::string& run, uint64_t gate, const ReleaseVisitor& visit) {
  const char* sql = "SELECT " PROF_ARRIVAL_COLUMNS
                    " FROM arrivals WHERE run = ?1 AND meeting IN "
                    "(SELECT meeting FROM arrivals WHERE run = ?1 AND gate = ?2) ORDER BY meeting, rank";
  visit_releases(database_.query(sql, run, gate), visit);
}

int64_t Store::track_id(const TracePart& part, Track::Kind kind, uint32_t number) {
  const Process& process = part.process;
  int64_t& id = track_ids_[{part.run, process.rank, process.host, process.pid, kind, number}];
  if (id != 0) return id;
  database_.run("INSERT OR IGNORE INTO tracks VALUES (NULL, ?, ?, ?, ?, ?, ?, ?, ?, '', NULL, NULL, '', '')", part.run,
                process, process.program, part.simulated, kind, number);
  return id = database_.value(
             "SELECT id FROM tracks WHERE run = ? AND rank = ? AND host = ? AND pid = ? AND kind = ? AND number = ?",
             part.run, process, kind, number);
}

int64_t Store::event_name_id(const TraceEvent& event) {
  const auto key = std::tie(event.kind, event.name, event.detail, event.symbol);
  if (const auto known = event_name_ids_.find(key); known != event_name_ids_.end()) return known->second;
  if (event_name_ids_.size() >= kMostCachedNames) event_name_ids_.clear();
  database_.run("INSERT OR IGNORE INTO event_names VALUES (NULL, ?, ?, ?, ?)", event.kind, event.name, event.detail,
                event.symbol);
  const int64_t id =
      database_.value("SELECT id FROM event_names WHERE kind = ? AND name = ? AND detail = ? AND symbol = ?",
                      event.kind, event.name, event.detail, event.symbol);
  return event_name_ids_[key] = id;
}

// An event holds a small id in place of the hash, which would take eight bytes of its thirty.
int64_t Store::range_set_id(uint64_t hash) {
  if (const auto known = range_set_ids_.find(hash); known != range_set_ids_.end()) return known->second;
  if (range_set_ids_.size() >= kMostCachedNames) range_set_ids_.clear();
  database_.run("INSERT OR IGNORE INTO range_sets VALUES (NULL, ?)", hash);
  const int64_t id = database_.value("SELECT id FROM range_sets WHERE hash = ?", hash);
  return range_set_ids_[hash] = id;
}

void Store::add(const KernelName& kernel) {
  database_.run("INSERT OR IGNORE INTO kernel_names VALUES (?, ?, ?, ?)", symbol_id(kernel.mangled), kernel.function,
                kernel.demangled, kernel.mangled);
}

void Store::add(const LaunchRanges& ranges) {
  const int64_t id = range_set_id(ranges.id);
  const auto add_all = [&](TraceEvent::Kind kind, const std::vector<NvtxRange>& members) {
    for (size_t position = 0; position < members.size(); ++position) {
      database_.run("INSERT OR IGNORE INTO range_set_members VALUES (?, ?, ?, ?, ?)", id, kind, position,
                    members[position].domain, members[position].name);
    }
  };
  add_all(TraceEvent::Kind::kPushPop, ranges.stack);
  add_all(TraceEvent::Kind::kStartEnd, ranges.open);
}

void Store::add_event(int64_t track, uint64_t sequence, const TraceEvent& event) {
  const int64_t name = event_name_id(event);
  const int64_t range_set = event.ranges != 0 ? range_set_id(event.ranges) : 0;
  database_.run("INSERT OR IGNORE INTO events VALUES (?, ?, ?, ?, ?, ?, ?, nullif(?, 0), ?)", track, sequence, name,
                event.start_ns, event.duration_ns, event.bytes, event.queued_ns, range_set, event.calls.size());
  size_t position = 0;
  for (const NcclCall& call : event.calls) {
    database_.run("INSERT OR IGNORE INTO event_calls VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?)", track, sequence,
                  position++, call.operation, call.communicator, call.ranks, call.comm_rank, call.peer, call.bytes,
                  call.number);
  }
}

void Store::add(const TracePart& part) {
  for (const Track& track : part.tracks) {
    database_.run("UPDATE tracks SET name = ?, device = ?, context = ?, context_name = ?, device_uuid = ? WHERE id = ?",
                  track.name, track.device, track.context, track.context_name, track.device_uuid,
                  track_id(part, track.kind, track.number));
  }
  for (const KernelName& kernel : part.kernels) add(kernel);
  for (const LaunchRanges& ranges : part.ranges) add(ranges);
  add_samples(part);
  uint64_t sequence = part.first;
  for (const TraceEvent& event : part.events)
    add_event(track_id(part, event.track_kind(), event.track), sequence++, event);
}

std::optional<KernelName> Store::kernel_name(uint64_t symbol) {
  KernelName name;
  Query row = database_.query("SELECT function, demangled, mangled FROM kernel_names WHERE symbol = ?", symbol);
  return row.next(name.function, name.demangled, name.mangled) ? std::optional(name) : std::nullopt;
}

LaunchRanges Store::launch_ranges(uint64_t id) {
  Query rows = database_.query(
      "SELECT kind, domain, name FROM range_set_members JOIN range_sets ON id = range_set WHERE hash = ? "
      "ORDER BY kind, position",
      id);
  LaunchRanges ranges{id};
  TraceEvent::Kind kind{};
  for (NvtxRange range; rows.next(kind, range.domain, range.name);)
    (kind == TraceEvent::Kind::kPushPop ? ranges.stack : ranges.open).push_back(range);
  return ranges;
}

std::vector<std::pair<int64_t, TracePart>> Store::tracks() {
  std::vector<std::pair<int64_t, TracePart>> all;
  Query rows = database_.query(
      "SELECT id, run, rank, host, pid, program, simulated, kind, number, name, device, context, context_name, "
      "device_uuid FROM tracks ORDER BY rank, run, host, pid, kind DESC, number");
  TracePart part{.tracks = {Track()}};
  Track& track = part.tracks.front();
  for (int64_t id = 0;
       rows.next(id, part.run, part.process, part.process.program, part.simulated, track.kind, track.number, track.name,
                 track.device, track.context, track.context_name, track.device_uuid);) {
    all.emplace_back(id, part);
  }
  return all;
}

void Store::for_each_event(int64_t track, const std::function<void(uint64_t, TraceEvent&)>& visit) {
  visit_events(database_.query(PROF_EVENT_ROWS "WHERE track = ? ORDER BY start_ns, duration_ns DESC", track),
               [&](int64_t /*track*/, uint64_t sequence, TraceEvent& event) { visit(sequence, event); });
}

void Store::visit_events(Query rows, const std::function<void(int64_t, uint64_t, TraceEvent&)>& visit) {
  const char* calls_sql =
      "SELECT operation, communicator, ranks, comm_rank, peer, bytes, number FROM event_calls "
      "WHERE track = ? AND sequence = ? ORDER BY position";
  int64_t track = 0;
  uint64_t sequence = 0;
  bool has_calls = false;
  for (TraceEvent event;
       rows.next(track, sequence, event.kind, event.name, event.detail, event.start_ns, event.duration_ns, event.bytes,
                 event.queued_ns, event.symbol, event.ranges, has_calls);) {
    event.calls.clear();
    if (has_calls) {
      event.calls = database_.query(calls_sql, track, sequence)
                        .all(&NcclCall::operation, &NcclCall::communicator, &NcclCall::ranks, &NcclCall::comm_rank,
                             &NcclCall::peer, &NcclCall::bytes, &NcclCall::number);
    }
    visit(track, sequence, event);
  }
}

std::vector<TraceTotal> Store::trace_totals(std::optional<NameBase> base) {
  Query rows = database_.query(R"(
      WITH by_name AS (SELECT track, name, count(*) AS calls, total(duration_ns) AS time FROM events GROUP BY 1, 2),
      by_rank AS (
        SELECT event_names.kind,
               coalesce(CASE ? WHEN 0 THEN function WHEN 1 THEN demangled WHEN 2 THEN mangled END, event_names.name) AS name,
               rank, sum(calls) AS calls, total(time) AS time
        FROM by_name JOIN event_names ON event_names.id = by_name.name JOIN tracks ON tracks.id = track
        LEFT JOIN kernel_names USING (symbol)
        WHERE tracks.kind = 'stream' GROUP BY 1, 2, 3)
      SELECT kind, name, sum(calls), total(time), min(time), max(time), busiest
      FROM (SELECT *, first_value(rank) OVER (PARTITION BY kind, name ORDER BY time DESC, rank) AS busiest FROM by_rank)
      GROUP BY kind, name ORDER BY total(time) DESC, kind, name)",
                               base ? static_cast<int>(*base) : -1);
  return rows.all(&TraceTotal::kind, &TraceTotal::name, &TraceTotal::calls, &TraceTotal::total_ns,
                  &TraceTotal::least_rank_ns, &TraceTotal::greatest_rank_ns, &TraceTotal::busiest_rank);
}

void Store::keep_trace_of(const std::function<bool(int)>& keep) {
  keep_samples_of(keep);
  for (const auto& [id, part] : tracks()) {
    if (keep(part.process.rank)) continue;
    database_.run("DELETE FROM event_calls WHERE track = ?", id);
    database_.run("DELETE FROM events WHERE track = ?", id);
    database_.run("DELETE FROM tracks WHERE id = ?", id);
  }
  track_ids_.clear();
}

void Store::add_times_of(Store& other, const EventTest& keep_event) {
  other.for_each_release([&](const std::vector<ArrivalRecord>& arrivals) {
    for (const ArrivalRecord& arrival : arrivals) add(arrival);
  });
  add_samples_of(other);
  Query kernels = other.database_.query("SELECT function, demangled, mangled FROM kernel_names");
  for (KernelName kernel; kernels.next(kernel.function, kernel.demangled, kernel.mangled);) add(kernel);
  Query range_sets = other.database_.query("SELECT hash FROM range_sets");
  for (uint64_t hash = 0; range_sets.next(hash);) add(other.launch_ranges(hash));
  if (keep_event) return add_events_of(other, keep_event);
  for (const auto& [id, part] : other.tracks()) {
    add(part);
    const int64_t track = track_id(part, part.tracks.front().kind, part.tracks.front().number);
    other.for_each_event(id, [&](uint64_t sequence, const TraceEvent& event) { add_event(track, sequence, event); });
  }
}

void Store::add_events_of(Store& other, const EventTest& keep_event) {
  const char* sql = PROF_EVENT_ROWS
      "WHERE track IN (SELECT id FROM tracks WHERE run = ? AND rank = ? AND host = ? AND pid = ? AND kind = ?) "
      "ORDER BY start_ns - coalesce(queued_ns, 0), start_ns, sequence";
  const auto listed = other.tracks();
  const std::map<int64_t, TracePart> tracks(listed.begin(), listed.end());
  std::map<int64_t, int64_t> own_ids;
  const auto copy = [&](int64_t id, uint64_t sequence, const TraceEvent& event) {
    const TracePart& part = tracks.at(id);
    if (!keep_event(part, event)) return;
    int64_t& own_id = own_ids[id];
    if (own_id == 0) {
      add(part);
      own_id = track_id(part, part.tracks.front().kind, part.tracks.front().number);
    }
    add_event(own_id, sequence, event);
  };
  std::set<std::tuple<std::string, int, std::string, int>> done;
  for (const auto& [id, part] : listed) {
    if (!done.emplace(part.run, part.process.rank, part.process.host, part.process.pid).second) continue;
    for (const Track::Kind kind : {Track::Kind::kStream, Track::Kind::kThread})
      other.visit_events(other.database_.query(sql, part.run, part.process, kind), copy);
  }
}

}  // namespace prof
