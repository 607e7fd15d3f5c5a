// This file reads and writes the tables of arrivals and of the trace.

#include "report/store/store.h"

namespace prof {
namespace {

constexpr size_t kMostCachedNames = 65536;

// The column `meeting` holds ArrivalRecord::release_id.
#define PROF_ARRIVAL_COLUMNS                                                                                     \
  "run, meeting, rank, host, pid, device_uuid, kernel, gate, after, called_ns, ready_ns, started_ns, lined_up, " \
  "clock_error_ns"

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
  database_.run("INSERT OR IGNORE INTO tracks VALUES (NULL, ?, ?, ?, ?, ?, ?, ?, ?, '', NULL, NULL, '')", part.run,
                process, process.program, part.simulated, kind, number);
  return id = database_.value(
             "SELECT id FROM tracks WHERE run = ? AND rank = ? AND host = ? AND pid = ? AND kind = ? AND number = ?",
             part.run, process, kind, number);
}

void Store::add(const TracePart& part) {
  for (const Track& track : part.tracks) {
    database_.run("UPDATE tracks SET name = ?, device = ?, context = ?, context_name = ? WHERE id = ?", track.name,
                  track.device, track.context, track.context_name, track_id(part, track.kind, track.number));
  }
  if (event_name_ids_.size() > kMostCachedNames) event_name_ids_.clear();
  uint64_t sequence = part.first;
  for (const TraceEvent& event : part.events) {
    const int64_t track = track_id(part, event.track_kind(), event.track);
    const auto [name, new_name] = event_name_ids_.try_emplace({event.kind, event.name, event.detail});
    if (new_name) {
      database_.run("INSERT OR IGNORE INTO event_names VALUES (NULL, ?, ?, ?)", event.kind, event.name, event.detail);
      name->second = database_.value("SELECT id FROM event_names WHERE kind = ? AND name = ? AND detail = ?",
                                     event.kind, event.name, event.detail);
    }
    database_.run("INSERT OR IGNORE INTO events VALUES (?, ?, ?, ?, ?, ?)", track, sequence++, name->second,
                  event.start_ns, event.duration_ns, event.bytes);
  }
}

std::vector<std::pair<int64_t, TracePart>> Store::tracks() {
  std::vector<std::pair<int64_t, TracePart>> all;
  Query rows = database_.query(
      "SELECT id, run, rank, host, pid, program, simulated, kind, number, name, device, context, context_name "
      "FROM tracks ORDER BY rank, run, host, pid, kind DESC, number");
  TracePart part{.tracks = {Track()}};
  Track& track = part.tracks.front();
  for (int64_t id = 0; rows.next(id, part.run, part.process, part.process.program, part.simulated, track.kind,
                                 track.number, track.name, track.device, track.context, track.context_name);) {
    all.emplace_back(id, part);
  }
  return all;
}

void Store::for_each_event(int64_t track, const std::function<void(uint64_t, TraceEvent&)>& visit) {
  Query rows = database_.query(
      "SELECT sequence, kind, event_names.name, detail, start_ns, duration_ns, bytes FROM events "
      "JOIN event_names ON id = events.name WHERE track = ? ORDER BY start_ns, duration_ns DESC",
      track);
  uint64_t sequence = 0;
  TraceEvent event;
  while (rows.next(sequence, event.kind, event.name, event.detail, event.start_ns, event.duration_ns, event.bytes))
    visit(sequence, event);
}

std::vector<TraceTotal> Store::trace_totals() {
  Query rows = database_.query(R"(
      WITH by_rank AS (
        SELECT event_names.kind, event_names.name, rank, count(*) AS calls, total(duration_ns) AS time
        FROM events JOIN event_names ON event_names.id = events.name JOIN tracks ON tracks.id = track
        WHERE tracks.kind = 'stream' GROUP BY 1, 2, 3)
      SELECT kind, name, sum(calls), total(time), min(time), max(time), busiest
      FROM (SELECT *, first_value(rank) OVER (PARTITION BY kind, name ORDER BY time DESC, rank) AS busiest FROM by_rank)
      GROUP BY kind, name ORDER BY total(time) DESC, kind, name)");
  return rows.all(&TraceTotal::kind, &TraceTotal::name, &TraceTotal::calls, &TraceTotal::total_ns,
                  &TraceTotal::least_rank_ns, &TraceTotal::greatest_rank_ns, &TraceTotal::busiest_rank);
}

void Store::keep_trace_of(const std::function<bool(int)>& keep) {
  for (const auto& [id, part] : tracks()) {
    if (keep(part.process.rank)) continue;
    database_.run("DELETE FROM events WHERE track = ?", id);
    database_.run("DELETE FROM tracks WHERE id = ?", id);
  }
  track_ids_.clear();
}

void Store::add_times_of(Store& other) {
  other.for_each_release([&](const std::vector<ArrivalRecord>& arrivals) {
    for (const ArrivalRecord& arrival : arrivals) add(arrival);
  });
  for (auto& entry : other.tracks()) {
    TracePart& part = entry.second;
    add(part);
    const uint32_t number = part.tracks.front().number;
    part.tracks.clear();
    other.for_each_event(entry.first, [&](uint64_t sequence, TraceEvent& event) {
      event.track = number;
      part.first = sequence;
      part.events = {event};
      add(part);
    });
  }
}

}  // namespace prof
