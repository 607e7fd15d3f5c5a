// This file reads and writes the results: their launches, metrics and instructions.

#include <cmath>

#include "model/launch_metrics.h"
#include "model/traffic.h"
#include "report/store/store.h"

namespace prof {
namespace {

#define PROF_RESULT_COLUMNS                                                                                        \
  "run, rank, host, pid, program, sequence, revision, device, device_uuid, device_name, compute_capability, "      \
  "kernel, demangled, mangled, grid_x, grid_y, grid_z, block_x, block_y, block_z, shared_bytes, context, stream, " \
  "stream_name, position, gate, replay_mode, passes_done, passes_total, simulated, note, status, range_mode"

/// Ties a result's fields to the columns above.
auto result_fields(auto& r) {
  auto& l = r.launch;
  return std::tie(r.run, r.process, r.process.program, r.sequence, r.revision, r.device.index, r.device.uuid,
                  r.device.name, r.device.compute_capability, l.kernel.function, l.kernel.demangled, l.kernel.mangled,
                  l.grid.x, l.grid.y, l.grid.z, l.block.x, l.block.y, l.block.z, l.shared_bytes, l.context, l.stream,
                  l.stream_name, l.position, r.gate, r.replay_mode, r.passes_done, r.passes_total, r.simulated, r.note,
                  r.status, r.range_mode);
}

#define PROF_CHOICE_COLUMNS "communicator, operation, bytes, algorithm, protocol"

std::vector<NcclChoice> read_choices(Query rows) {
  return rows.all(&NcclChoice::communicator, &NcclChoice::operation, &NcclChoice::bytes, &NcclChoice::algorithm,
                  &NcclChoice::protocol);
}

int64_t function_id(Database& database, const FunctionId& function) {
  database.run("INSERT OR IGNORE INTO functions (module, name) VALUES (?, ?)", function.module, function.name);
  return database.value("SELECT id FROM functions WHERE module = ? AND name = ?", function.module, function.name);
}

void add_launch_parts(Database& database, int64_t id, const Launch& launch) {
  database.run("INSERT INTO launch_sites VALUES (?, ?, ?)", id, launch.thread, launch.context_name);
  size_t position = 0;
  for (const auto& [kind, stack] : {std::pair{"native", &launch.native_stack}, {"python", &launch.python_stack}}) {
    for (const CallFrame& frame : *stack) {
      database.run("INSERT INTO call_frames VALUES (?, ?, ?, ?, ?, ?, ?)", id, kind, position++, frame.module,
                   frame.file, frame.line, frame.function);
    }
    position = 0;
  }
  for (const NvtxRange& range : launch.nvtx_open)
    database.run("INSERT INTO nvtx_open_ranges VALUES (?, ?, ?, ?)", id, position++, range.domain, range.name);
  position = 0;
  for (const NvtxRange& range : launch.nvtx_stack)
    database.run("INSERT INTO nvtx_ranges VALUES (?, ?, ?, ?)", id, position++, range.domain, range.name);
  position = 0;
  for (const NcclCall& call : launch.nccl_calls) {
    database.run("INSERT INTO nccl_calls VALUES (?, ?, ?, ?, ?, ?)", id, position++, call.operation, call.communicator,
                 call.bytes, call.peer);
    if (call.ranks) database.run("INSERT OR IGNORE INTO communicators VALUES (?, ?)", call.communicator, call.ranks);
  }
}

void add_instruction_counts(Database& database, int64_t id, const Result& result) {
  for (const auto& [function, instructions] : result.code) {
    const int64_t owner = function_id(database, function);
    for (const InstructionCounts& counts : instructions) {
      database.run("INSERT OR REPLACE INTO instruction_counts VALUES (?, ?, ?, ?, ?)", id, owner, counts.offset,
                   counts.executed, counts.threads);
      for (const Stall& stall : counts.stalls) {
        database.run("INSERT OR REPLACE INTO instruction_stalls VALUES (?, ?, ?, ?, ?, ?)", id, owner, counts.offset,
                     stall.reason, stall.samples, stall.not_issued);
      }
    }
  }
}

void read_launch_parts(Database& database, int64_t id, Launch& launch) {
  database.query("SELECT thread, context_name FROM launch_sites WHERE result = ?", id)
      .next(launch.thread, launch.context_name);
  Query frames = database.query(
      "SELECT kind, module, file, line, function FROM call_frames WHERE result = ? ORDER BY kind, position", id);
  std::string kind;
  for (CallFrame frame; frames.next(kind, frame.module, frame.file, frame.line, frame.function);)
    (kind == "python" ? launch.python_stack : launch.native_stack).push_back(frame);
  const auto ranges = [&](const char* sql) {
    return database.query(sql, id).all(&NvtxRange::domain, &NvtxRange::name);
  };
  launch.nvtx_open = ranges("SELECT domain, name FROM nvtx_open_ranges WHERE result = ? ORDER BY position");
  launch.nvtx_stack = ranges("SELECT domain, name FROM nvtx_ranges WHERE result = ? ORDER BY position");
  Query calls = database.query(
      "SELECT operation, communicator, bytes, peer, ranks FROM nccl_calls LEFT JOIN communicators USING (communicator) "
      "WHERE result = ? ORDER BY position",
      id);
  launch.nccl_calls =
      calls.all(&NcclCall::operation, &NcclCall::communicator, &NcclCall::bytes, &NcclCall::peer, &NcclCall::ranks);
  for (NcclCall& call : launch.nccl_calls) {
    const auto choices = read_choices(database.query(
        "SELECT " PROF_CHOICE_COLUMNS " FROM nccl_choices WHERE communicator = ? AND operation = ? AND bytes = ?",
        call.communicator, call.operation, call.bytes));
    apply_choices(choices, launch.kernel.function, call);
  }
}

void read_sampler_parts(Database& database, int64_t id, Result& result) {
  Query stalls = database.query(
      "SELECT module, name, offset, executed, threads, reason, samples, not_issued FROM instruction_counts "
      "JOIN functions ON id = instruction_counts.function LEFT JOIN instruction_stalls USING (result, function, "
      "offset) "
      "WHERE result = ? ORDER BY module, name, offset, reason",
      id);
  FunctionId function;
  InstructionCounts counts;
  for (Stall stall; stalls.next(function.module, function.name, counts.offset, counts.executed, counts.threads,
                                stall.reason, stall.samples, stall.not_issued);) {
    if (result.code.empty() || result.code.back().function != function) result.code.push_back({function});
    auto& instructions = result.code.back().instructions;
    if (instructions.empty() || instructions.back().offset != counts.offset) instructions.push_back(counts);
    if (!stall.reason.empty()) instructions.back().stalls.push_back(stall);
  }
  Query points = database.query(
      "SELECT name, start_ns, duration_ns, value FROM timelines JOIN metrics ON id = metric "
      "WHERE result = ? ORDER BY name, start_ns",
      id);
  std::string metric;
  for (Timeline::Point point; points.next(metric, point.start_ns, point.duration_ns, point.value);) {
    if (result.timelines.empty() || result.timelines.back().metric != metric) result.timelines.push_back({metric});
    result.timelines.back().points.push_back(point);
  }
}

std::optional<Result> next_result(Database& database, Query& rows) {
  Result result;
  int64_t id = 0;
  if (!std::apply([&](auto&... fields) { return rows.next(id, fields...); }, result_fields(result)))
    return std::nullopt;
  Query metrics = database.query(
      "SELECT name, unit, value, reason, rank FROM metric_values JOIN metrics ON id = metric_values.metric "
      "LEFT JOIN metric_sources USING (result, metric) WHERE result = ? ORDER BY name",
      id);
  result.metrics = metrics.all(&Metric::name, &Metric::unit, &Metric::value, &Metric::reason, &Metric::rank);
  result.pass_records =
      database.query("SELECT launch, pass, duration_ns FROM samples WHERE result = ? ORDER BY position", id)
          .all(&PassRecord::launch, &PassRecord::pass, &PassRecord::duration_ns);
  database.query("SELECT workload, reason FROM replays WHERE result = ?", id)
      .next(result.workload, result.replay_reason);
  result.stands_for = database.value<std::optional<uint64_t>>(
      "SELECT launches FROM launch_counts WHERE run = ? AND rank = ? AND host = ? AND pid = ? AND sequence = ?",
      result.run, result.process, result.sequence);
  read_launch_parts(database, id, result.launch);
  read_sampler_parts(database, id, result);
  return result;
}

}  // namespace

int64_t Store::metric_id(const Metric& metric) {
  const auto [entry, added] = metric_ids_.try_emplace({metric.name, metric.unit});
  if (added) {
    database_.run("INSERT OR IGNORE INTO metrics (name, unit) VALUES (?, ?)", metric.name, metric.unit);
    entry->second = database_.value("SELECT id FROM metrics WHERE name = ? AND unit = ?", metric.name, metric.unit);
  }
  return entry->second;
}

void Store::add_metrics(int64_t id, const Result& result) {
  for (const Metric& metric : result.metrics) {
    database_.run("INSERT OR REPLACE INTO metric_values VALUES (?, ?, ?, NULLIF(?, ''))", id, metric_id(metric),
                  metric.value, metric.reason);
    if (metric.rank)
      database_.run("INSERT OR REPLACE INTO metric_sources VALUES (?, ?, ?)", id, metric_id(metric), metric.rank);
  }
  for (const auto& [name, points] : result.timelines) {
    const Metric* metric = result.find(name);
    if (metric == nullptr) continue;
    for (const Timeline::Point& point : points) {
      if (!std::isfinite(point.start_ns) || !std::isfinite(point.duration_ns) || !std::isfinite(point.value)) continue;
      database_.run("INSERT OR REPLACE INTO timelines VALUES (?, ?, ?, ?, ?)", id, metric_id(*metric), point.start_ns,
                    point.duration_ns, point.value);
    }
  }
}

void Store::add(const Result& result) {
  std::optional<int64_t> id;
  uint32_t revision = 0;
  database_
      .query("SELECT id, revision FROM results WHERE run = ? AND rank = ? AND host = ? AND pid = ? AND sequence = ?",
             result.run, result.process, result.sequence)
      .next(id, revision);
  if (id && revision >= result.revision) return;
  if (id) database_.run("DELETE FROM results WHERE id = ?", id);
  const auto insert = [&](const auto&... fields) {
    database_.run("INSERT INTO results (id, " PROF_RESULT_COLUMNS
                  ") VALUES (?,?,?,?,?,?,?,?,?,?,?,?,?,?,?,?,?,?,?,?,?,?,?,?,?,?,?,?,?,?,?,?,?,?)",
                  id, fields...);
  };
  std::apply(insert, result_fields(result));
  id = database_.last_row_id();

  database_.run("INSERT INTO replays VALUES (?, ?, ?)", id, result.workload, result.replay_reason);
  size_t position = 0;
  for (const auto& [launch, pass, duration_ns] : result.pass_records)
    database_.run("INSERT INTO samples VALUES (?, ?, ?, ?, ?)", id, position++, launch, pass, duration_ns);
  if (result.stands_for) {
    database_.run("INSERT OR IGNORE INTO launch_counts VALUES (?, ?, ?, ?, ?, ?)", result.run, result.process,
                  result.sequence, result.stands_for);
  }
  add_launch_parts(database_, *id, result.launch);
  add_metrics(*id, result);
  add_instruction_counts(database_, *id, result);
}

uint64_t Store::count_lacking(std::string_view reason) {
  return database_.value<uint64_t>(
      "SELECT count(DISTINCT id) FROM metric_values JOIN results ON id = result "
      "WHERE reason = ? AND status = 'complete'",
      reason);
}

std::vector<Metric> Store::largest_values() {
  Query rows = database_.query(
      "SELECT name, max(unit), max(abs(value * 1.0)) FROM metrics JOIN metric_values ON id = metric "
      "GROUP BY name ORDER BY name");
  return rows.all(&Metric::name, &Metric::unit, &Metric::value);
}

void Store::for_each(const std::function<void(Result&)>& visit, bool unfinished_only) {
  Query rows = database_.query("SELECT id, " PROF_RESULT_COLUMNS
                               " FROM results WHERE NOT ? OR status = 'partial' "
                               "ORDER BY rank, run, host, pid, sequence",
                               unfinished_only);
  while (auto result = next_result(database_, rows)) visit(*result);
}

void Store::for_each_gate(const std::function<void(std::vector<Result>&)>& visit, bool communicating_only) {
  const auto key = [](const Result& result) {
    return std::tuple(result.gate ? result.run : "", result.gate, result.gate ? 0 : result.sequence,
                      result.launch.kernel.function);
  };
  std::vector<Result> group;
  Query rows =
      database_.query("SELECT id, " PROF_RESULT_COLUMNS
                      " FROM results WHERE NOT ? OR kernel GLOB 'nccl*' OR id IN (SELECT result FROM nccl_calls) "
                      "OR EXISTS (SELECT 1 FROM metric_values WHERE result = results.id AND value = 1 AND "
                      "metric IN (SELECT id FROM metrics WHERE name = ?)) ORDER BY gate IS NULL, "
                      "iif(gate IS NULL, '', run), coalesce(gate, sequence), kernel, rank",
                      communicating_only, kCommunicatesMetric);
  while (auto result = next_result(database_, rows)) {
    if (!group.empty() && key(group.front()) != key(*result)) {
      visit(group);
      group.clear();
    }
    group.push_back(std::move(*result));
  }
  if (!group.empty()) visit(group);
}

void Store::add(const NcclChoice& choice) {
  database_.run("INSERT OR IGNORE INTO nccl_choices VALUES (?, ?, ?, ?, ?)", choice.communicator, choice.operation,
                choice.bytes, choice.algorithm, choice.protocol);
}

void Store::add_choices_of(Store& other) {
  Query rows = other.database_.query("SELECT " PROF_CHOICE_COLUMNS " FROM nccl_choices");
  for (const NcclChoice& choice : read_choices(std::move(rows))) add(choice);
}

// An instruction with text replaces one without, so a rank whose node has nvdisasm makes up for those that lack it.
void Store::add(const Disassembly& code) {
  const int64_t id = function_id(database_, code.function);
  for (const Instruction& each : code.instructions) {
    database_.run(each.text.empty() ? "INSERT OR IGNORE INTO instructions VALUES (?, ?, ?, ?, ?, ?)"
                                    : "INSERT OR REPLACE INTO instructions VALUES (?, ?, ?, ?, ?, ?)",
                  id, each.offset, each.text, each.file, each.line, each.scoreboards);
  }
}

std::vector<Instruction> Store::instructions_of(const FunctionId& function) {
  Query rows = database_.query(
      "SELECT offset, text, file, line, scoreboards FROM instructions JOIN functions ON id = function "
      "WHERE module = ? AND name = ? ORDER BY offset",
      function.module, function.name);
  return rows.all(&Instruction::offset, &Instruction::text, &Instruction::file, &Instruction::line,
                  &Instruction::scoreboards);
}

std::vector<std::string> Store::stall_reasons() {
  std::vector<std::string> reasons;
  Query rows = database_.query("SELECT DISTINCT reason FROM instruction_stalls ORDER BY reason");
  for (std::string reason; rows.next(reason);) reasons.push_back(reason);
  return reasons;
}

}  // namespace prof
