// This file reads and writes the tables that describe a result further: its metrics, launch and launch count.

#include "model/traffic.h"
#include "report/store/store.h"

namespace prof {
namespace {

#define PROF_CHOICE_COLUMNS "communicator, operation, bytes, algorithm, protocol"

std::vector<NcclChoice> read_choices(Query rows) {
  return rows.all(&NcclChoice::communicator, &NcclChoice::operation, &NcclChoice::bytes, &NcclChoice::algorithm,
                  &NcclChoice::protocol);
}

}  // namespace

void Store::add(const NcclChoice& choice) {
  database_.run("INSERT OR IGNORE INTO nccl_choices (" PROF_CHOICE_COLUMNS ") VALUES (?, ?, ?, ?, ?)",
                choice.communicator, choice.operation, choice.bytes, choice.algorithm, choice.protocol);
}

void Store::add_choices_of(Store& other) {
  Query rows = other.database_.query("SELECT " PROF_CHOICE_COLUMNS " FROM nccl_choices");
  for (const NcclChoice& choice : read_choices(std::move(rows))) add(choice);
}

// A launch count goes on growing after its result is complete, so the counts have a table of their own.
void Store::add(const Coverage& coverage) {
  const auto& [run, process, step_launches, launches, counts] = coverage;
  database_.run("INSERT OR REPLACE INTO coverage VALUES (?, ?, ?, ?, ?, ?)", run, process, step_launches, launches);
  for (const auto& [sequence, count] : counts)
    database_.run("INSERT OR REPLACE INTO launch_counts VALUES (?, ?, ?, ?, ?, ?)", run, process, sequence, count);
}

std::vector<Coverage> Store::coverages() {
  return database_.query("SELECT run, rank, host, pid, step_launches, launches FROM coverage ORDER BY rank")
      .all(&Coverage::run, &Coverage::process, &Coverage::step_launches, &Coverage::launches);
}

uint64_t Store::covered_launches() {
  return database_.value<uint64_t>(
      "SELECT sum(launches) FROM launch_counts JOIN results USING (run, rank, host, pid, sequence) "
      "WHERE status = 'complete'");
}

int64_t Store::metric_id(const Metric& metric) {
  const auto [entry, added] = metric_ids_.try_emplace({metric.name, metric.unit});
  if (added) {
    database_.run("INSERT OR IGNORE INTO metrics (name, unit) VALUES (?, ?)", metric.name, metric.unit);
    entry->second = database_.value("SELECT id FROM metrics WHERE name = ? AND unit = ?", metric.name, metric.unit);
  }
  return entry->second;
}

void Store::add_parts(int64_t id, const Result& result) {
  for (const Metric& metric : result.metrics) {
    database_.run("INSERT OR REPLACE INTO metric_values VALUES (?, ?, ?, NULLIF(?, ''))", id, metric_id(metric),
                  metric.value, metric.reason);
    if (metric.rank)
      database_.run("INSERT OR REPLACE INTO metric_sources VALUES (?, ?, ?)", id, metric_id(metric), metric.rank);
  }
  database_.run("INSERT INTO replays VALUES (?, ?, ?)", id, result.workload, result.replay_reason);
  size_t position = 0;
  for (const auto& [launch, pass, duration_ns] : result.samples)
    database_.run("INSERT INTO samples VALUES (?, ?, ?, ?, ?)", id, position++, launch, pass, duration_ns);
  if (result.stands_for) {
    database_.run("INSERT OR IGNORE INTO launch_counts VALUES (?, ?, ?, ?, ?, ?)", result.run, result.process,
                  result.sequence, result.stands_for);
  }
  add_launch_parts(id, result.launch);
  add_sampler_parts(id, result);
}

void Store::add_launch_parts(int64_t id, const Launch& launch) {
  database_.run("INSERT INTO launch_sites VALUES (?, ?, ?)", id, launch.thread, launch.context_name);
  size_t position = 0;
  for (const auto& [kind, stack] : {std::pair{"native", &launch.native_stack}, {"python", &launch.python_stack}}) {
    for (const CallFrame& frame : *stack) {
      database_.run("INSERT INTO call_frames VALUES (?, ?, ?, ?, ?, ?, ?)", id, kind, position++, frame.module,
                    frame.file, frame.line, frame.function);
    }
    position = 0;
  }
  for (const NvtxRange& range : launch.nvtx_open)
    database_.run("INSERT INTO nvtx_open_ranges VALUES (?, ?, ?, ?)", id, position++, range.domain, range.name);
  position = 0;
  for (const NvtxRange& range : launch.nvtx_stack)
    database_.run("INSERT INTO nvtx_ranges VALUES (?, ?, ?, ?)", id, position++, range.domain, range.name);
  position = 0;
  for (const NcclCall& call : launch.nccl_calls) {
    database_.run("INSERT INTO nccl_calls VALUES (?, ?, ?, ?, ?, ?)", id, position++, call.operation, call.communicator,
                  call.bytes, call.peer);
    if (call.ranks) database_.run("INSERT OR IGNORE INTO communicators VALUES (?, ?)", call.communicator, call.ranks);
  }
}

void Store::read_parts(int64_t id, Result& result) {
  Query metrics = database_.query(
      "SELECT name, unit, value, reason, rank FROM metric_values JOIN metrics ON id = metric_values.metric "
      "LEFT JOIN metric_sources USING (result, metric) WHERE result = ? ORDER BY name",
      id);
  result.metrics = metrics.all(&Metric::name, &Metric::unit, &Metric::value, &Metric::reason, &Metric::rank);
  result.samples =
      database_.query("SELECT launch, pass, duration_ns FROM samples WHERE result = ? ORDER BY position", id)
          .all(&PassRecord::launch, &PassRecord::pass, &PassRecord::duration_ns);
  database_.query("SELECT workload, reason FROM replays WHERE result = ?", id)
      .next(result.workload, result.replay_reason);
  result.stands_for = database_.value<std::optional<uint64_t>>(
      "SELECT launches FROM launch_counts WHERE run = ? AND rank = ? AND host = ? AND pid = ? AND sequence = ?",
      result.run, result.process, result.sequence);
  read_launch_parts(id, result.launch);
  read_sampler_parts(id, result);
}

void Store::read_launch_parts(int64_t id, Launch& launch) {
  database_.query("SELECT thread, context_name FROM launch_sites WHERE result = ?", id)
      .next(launch.thread, launch.context_name);
  Query frames = database_.query(
      "SELECT kind, module, file, line, function FROM call_frames WHERE result = ? ORDER BY kind, position", id);
  std::string kind;
  for (CallFrame frame; frames.next(kind, frame.module, frame.file, frame.line, frame.function);)
    (kind == "python" ? launch.python_stack : launch.native_stack).push_back(frame);
  const auto ranges = [&](const char* sql) {
    return database_.query(sql, id).all(&NvtxRange::domain, &NvtxRange::name);
  };
  launch.nvtx_open = ranges("SELECT domain, name FROM nvtx_open_ranges WHERE result = ? ORDER BY position");
  launch.nvtx_stack = ranges("SELECT domain, name FROM nvtx_ranges WHERE result = ? ORDER BY position");
  Query calls = database_.query(
      "SELECT operation, communicator, bytes, peer, ranks FROM nccl_calls LEFT JOIN communicators USING (communicator) "
      "WHERE result = ? ORDER BY position",
      id);
  launch.nccl_calls =
      calls.all(&NcclCall::operation, &NcclCall::communicator, &NcclCall::bytes, &NcclCall::peer, &NcclCall::ranks);
  for (NcclCall& call : launch.nccl_calls) {
    const auto choices = read_choices(database_.query(
        "SELECT " PROF_CHOICE_COLUMNS " FROM nccl_choices WHERE communicator = ? AND operation = ? AND bytes = ?",
        call.communicator, call.operation, call.bytes));
    apply_choices(choices, launch.kernel.function, call);
  }
}

}  // namespace prof
