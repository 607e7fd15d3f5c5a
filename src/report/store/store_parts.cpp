// The tables that hang from a row of `results`.

#include "model/traffic.h"
#include "report/store/store.h"

namespace prof {
namespace {

#define PROF_CHOICE_COLUMNS "communicator, operation, bytes, algorithm, protocol"

std::vector<NcclChoice> read_choices(Query rows) {
  std::vector<NcclChoice> choices;
  while (rows.next()) {
    NcclChoice& choice = choices.emplace_back();
    rows.read(choice.communicator, choice.operation, choice.bytes, choice.algorithm, choice.protocol);
  }
  return choices;
}

}  // namespace

void Store::add(const NcclChoice& choice) {
  database_.run("INSERT OR IGNORE INTO nccl_choices (" PROF_CHOICE_COLUMNS ") VALUES (?, ?, ?, ?, ?)",
                choice.communicator, choice.operation, choice.bytes, choice.algorithm, choice.protocol);
}

void Store::add_choices_of(Store& other) {
  for (const NcclChoice& choice :
       read_choices(other.database_.query("SELECT " PROF_CHOICE_COLUMNS " FROM nccl_choices")))
    add(choice);
}

int64_t Store::metric_id(const Metric& metric) {
  const auto [entry, added] = metric_ids_.try_emplace({metric.name, metric.unit});
  if (added) {
    database_.run("INSERT OR IGNORE INTO metrics (name, unit) VALUES (?, ?)", metric.name, metric.unit);
    entry->second =
        database_.number("SELECT id FROM metrics WHERE name = ? AND unit = ?", metric.name, metric.unit).value();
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
  database_.run("INSERT INTO replays VALUES (?, ?, ?)", id, name_of(result.workload), result.replay_reason);
  size_t position = 0;
  for (const PassRecord& sample : result.samples) {
    database_.run("INSERT INTO samples VALUES (?, ?, ?, ?, ?)", id, position++, sample.launch, sample.pass,
                  sample.duration_ns);
  }
  add_launch_parts(id, result.launch);
  add_probed_parts(id, result);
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
  for (const NvtxRange& range : launch.nvtx_open) {
    database_.run("INSERT INTO nvtx_open_ranges VALUES (?, ?, ?, ?)", id, position++, range.domain, range.name);
  }
  position = 0;
  for (const NvtxRange& range : launch.nvtx_stack) {
    database_.run("INSERT INTO nvtx_ranges VALUES (?, ?, ?, ?)", id, position++, range.domain, range.name);
  }
  position = 0;
  for (const NcclCall& call : launch.nccl_calls) {
    database_.run("INSERT INTO nccl_calls VALUES (?, ?, ?, ?, ?, ?)", id, position++, call.operation, call.communicator,
                  call.bytes, call.peer);
    if (call.ranks) database_.run("INSERT OR IGNORE INTO communicators VALUES (?, ?)", call.communicator, call.ranks);
  }
}

void Store::read_parts(int64_t id, Result& result) {
  for (Query rows = database_.query(
           "SELECT name, unit, value, reason, rank FROM metric_values JOIN metrics ON id = metric_values.metric "
           "LEFT JOIN metric_sources USING (result, metric) WHERE result = ? ORDER BY name",
           id);
       rows.next();) {
    Metric& metric = result.metrics.emplace_back();
    rows.read(metric.name, metric.unit, metric.value, metric.reason, metric.rank);
  }
  for (Query rows =
           database_.query("SELECT launch, pass, duration_ns FROM samples WHERE result = ? ORDER BY position", id);
       rows.next();) {
    PassRecord& sample = result.samples.emplace_back();
    rows.read(sample.launch, sample.pass, sample.duration_ns);
  }
  read_launch_parts(id, result.launch);
  read_probed_parts(id, result);
}

void Store::read_launch_parts(int64_t id, Launch& launch) {
  if (Query site = database_.query("SELECT thread, context_name FROM launch_sites WHERE result = ?", id); site.next()) {
    site.read(launch.thread, launch.context_name);
  }
  for (Query rows = database_.query(
           "SELECT kind, module, file, line, function FROM call_frames WHERE result = ? ORDER BY kind, position", id);
       rows.next();) {
    std::string kind;
    rows.read(kind);
    CallFrame& frame = (kind == "python" ? launch.python_stack : launch.native_stack).emplace_back();
    rows.read(frame.module, frame.file, frame.line, frame.function);
  }
  for (Query rows = database_.query("SELECT domain, name FROM nvtx_open_ranges WHERE result = ? ORDER BY position", id);
       rows.next();) {
    NvtxRange& range = launch.nvtx_open.emplace_back();
    rows.read(range.domain, range.name);
  }
  for (Query rows = database_.query("SELECT domain, name FROM nvtx_ranges WHERE result = ? ORDER BY position", id);
       rows.next();) {
    NvtxRange& range = launch.nvtx_stack.emplace_back();
    rows.read(range.domain, range.name);
  }
  for (Query rows = database_.query("SELECT operation, communicator, bytes, peer, ranks FROM nccl_calls LEFT JOIN "
                                    "communicators USING (communicator) WHERE result = ? ORDER BY position",
                                    id);
       rows.next();) {
    NcclCall& call = launch.nccl_calls.emplace_back();
    rows.read(call.operation, call.communicator, call.bytes, call.peer, call.ranks);
    const auto choices = read_choices(database_.query(
        "SELECT " PROF_CHOICE_COLUMNS " FROM nccl_choices WHERE communicator = ? AND operation = ? AND bytes = ?",
        call.communicator, call.operation, call.bytes));
    apply_choices(choices, launch.kernel.function, call);
  }
}

}  // namespace prof
