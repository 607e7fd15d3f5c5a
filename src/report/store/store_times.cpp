// The tables of arrivals and of the trace.

#include <algorithm>

#include "report/store/store.h"

namespace prof {
namespace {

constexpr size_t kMostCachedNames = 65536;

#define PROF_ARRIVAL_COLUMNS                                                                                     \
  "run, meeting, rank, host, pid, device_uuid, kernel, gate, after, called_ns, ready_ns, started_ns, lined_up, " \
  "clock_error_ns"

template <class P>
auto arrival_fields(P& p) {
  return std::tie(p.run, p.release_id, p.process.rank, p.process.host, p.process.pid, p.device_uuid, p.kernel, p.gate,
                  p.after, p.called_ns, p.ready_ns, p.started_ns, p.lined_up, p.clock_error_ns);
}

void visit_meetings(Query rows, const Store::MeetingVisitor& visit) {
  std::vector<ArrivalRecord> group;
  while (rows.next()) {
    ArrivalRecord arrival_record;
    std::apply([&](auto&... fields) { rows.read(fields...); }, arrival_fields(arrival_record));
    if (!group.empty() &&
        (group.front().release_id != arrival_record.release_id || group.front().run != arrival_record.run)) {
      visit(group);
      group.clear();
    }
    group.push_back(std::move(arrival_record));
  }
  if (!group.empty()) visit(group);
}

template <class Kind, size_t Count>
Kind kind_named(const std::array<std::string_view, Count>& names, const std::string& name) {
  const auto* found = std::find(names.begin(), names.end(), name);
  if (found == names.end()) throw ReportError("it holds the unknown word '" + name + "'");
  return static_cast<Kind>(found - names.begin());
}

}  // namespace

bool Store::has_trace() { return database_.number("SELECT 1 FROM events LIMIT 1").has_value(); }

bool Store::has_several_ranks() {
  return database_.number(
             "SELECT min(rank) < max(rank) FROM (SELECT rank FROM results UNION SELECT rank FROM arrivals)") > 0;
}

void Store::add(const ArrivalRecord& arrival_record) {
  const auto insert = [&](const auto&... fields) {
    database_.run("INSERT OR IGNORE INTO arrivals (" PROF_ARRIVAL_COLUMNS ") VALUES (?,?,?,?,?,?,?,?,?,?,?,?,?,?)",
                  fields...);
  };
  std::apply(insert, arrival_fields(arrival_record));
}

void Store::for_each_meeting(const MeetingVisitor& visit) {
  visit_meetings(database_.query("SELECT " PROF_ARRIVAL_COLUMNS " FROM arrivals ORDER BY run, meeting, rank"), visit);
}

void Store::for_each_meeting(const std::string& run, uint64_t gate, const MeetingVisitor& visit) {
  visit_meetings(database_.query("SELECT " PROF_ARRIVAL_COLUMNS " FROM arrivals WHERE run = ?1 AND meeting IN (SELECT "
                                 "meeting FROM arrivals WHERE run = ?1 AND gate = ?2) ORDER BY meeting, rank",
                                 run, gate),
                 visit);
}

int64_t Store::track_id(const TracePart& part, Track::Kind kind, uint32_t number) {
  const Process& process = part.process;
  int64_t& id = track_ids_[{part.run, process.rank, process.host, process.pid, kind, number}];
  if (id != 0) return id;
  database_.run("INSERT OR IGNORE INTO tracks VALUES (NULL, ?, ?, ?, ?, ?, ?, ?, ?, '', NULL, NULL, '')", part.run,
                process.rank, process.host, process.pid, process.program, part.simulated, name_of(kind), number);
  return id = database_
                  .number(
                      "SELECT id FROM tracks WHERE run = ? AND rank = ? AND host = ? AND pid = ? AND kind = ? AND "
                      "number = ?",
                      part.run, process.rank, process.host, process.pid, name_of(kind), number)
                  .value();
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
      database_.run("INSERT OR IGNORE INTO event_names VALUES (NULL, ?, ?, ?)", name_of(event.kind), event.name,
                    event.detail);
      name->second = database_
                         .number("SELECT id FROM event_names WHERE kind = ? AND name = ? AND detail = ?",
                                 name_of(event.kind), event.name, event.detail)
                         .value();
    }
    database_.run("INSERT OR IGNORE INTO events VALUES (?, ?, ?, ?, ?, ?)", track, sequence++, name->second,
                  event.start_ns, event.duration_ns, event.bytes);
  }
}

std::vector<std::pair<int64_t, TracePart>> Store::tracks() {
  std::vector<std::pair<int64_t, TracePart>> all;
  for (Query rows =
           database_.query("SELECT id, run, rank, host, pid, program, simulated, kind, number, name, device, "
                           "context, context_name FROM tracks ORDER BY rank, run, host, pid, kind DESC, number");
       rows.next();) {
    auto& [id, part] = all.emplace_back();
    Track& track = part.tracks.emplace_back();
    std::string kind;
    rows.read(id, part.run, part.process.rank, part.process.host, part.process.pid, part.process.program,
              part.simulated, kind, track.number, track.name, track.device, track.context, track.context_name);
    track.kind = kind_named<Track::Kind>(kTrackKinds, kind);
  }
  return all;
}

void Store::for_each_event(int64_t track, const std::function<void(uint64_t, TraceEvent&)>& visit) {
  for (Query rows =
           database_.query("SELECT sequence, kind, event_names.name, detail, start_ns, duration_ns, bytes FROM "
                           "events JOIN event_names ON id = events.name WHERE track = ? ORDER BY start_ns, "
                           "duration_ns DESC",
                           track);
       rows.next();) {
    uint64_t sequence = 0;
    std::string kind;
    TraceEvent event;
    rows.read(sequence, kind, event.name, event.detail, event.start_ns, event.duration_ns, event.bytes);
    event.kind = kind_named<TraceEvent::Kind>(kEventKinds, kind);
    visit(sequence, event);
  }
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
  other.for_each_meeting([&](const std::vector<ArrivalRecord>& release_id) {
    for (const ArrivalRecord& arrival_record : release_id) add(arrival_record);
  });
  for (auto& entry : other.tracks()) {
    TracePart& part = entry.second;
    add(part);
    const uint32_t number = part.tracks.front().number;
    part.tracks.clear();
    other.for_each_event(entry.first, [&](uint64_t sequence, TraceEvent& event) {
      event.track = number;
      part.first = sequence;
      part.events = {std::move(event)};
      add(part);
    });
  }
}

}  // namespace prof
