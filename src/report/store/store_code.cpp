// This file reads and writes the tables of code, of what was measured for each instruction, and of counter timelines.

#include <cmath>

#include "report/store/store.h"

namespace prof {

int64_t Store::function_id(const FunctionId& function) {
  database_.run("INSERT OR IGNORE INTO functions (module, name) VALUES (?, ?)", function.module, function.name);
  return database_.value("SELECT id FROM functions WHERE module = ? AND name = ?", function.module, function.name);
}

// An instruction with text replaces one without, so a rank whose node has nvdisasm makes up for those that lack it.
void Store::add(const Disassembly& code) {
  const int64_t id = function_id(code.function);
  for (const Instruction& each : code.instructions) {
    database_.run(each.text.empty() ? "INSERT OR IGNORE INTO instructions VALUES (?, ?, ?, ?, ?, ?)"
                                    : "INSERT OR REPLACE INTO instructions VALUES (?, ?, ?, ?, ?, ?)",
                  id, each.offset, each.text, each.file, each.line, each.scoreboards);
  }
}

void Store::add(const std::string& run, const SourceFile& file) {
  database_.run("INSERT OR IGNORE INTO source_files VALUES (?, ?, ?)", run, file.path, file.text);
}

void Store::add_code_of(Store& other) {
  Query functions = other.database_.query("SELECT module, name FROM functions");
  for (FunctionId function; functions.next(function.module, function.name);)
    add(Disassembly{function, other.instructions_of(function)});
  Query files = other.database_.query("SELECT run, path, text FROM source_files");
  for (std::string run, path, text; files.next(run, path, text);) add(run, SourceFile{path, text});
}

std::vector<Instruction> Store::instructions_of(const FunctionId& function) {
  Query rows = database_.query(
      "SELECT offset, text, file, line, scoreboards FROM instructions JOIN functions ON id = function "
      "WHERE module = ? AND name = ? ORDER BY offset",
      function.module, function.name);
  return rows.all(&Instruction::offset, &Instruction::text, &Instruction::file, &Instruction::line,
                  &Instruction::scoreboards);
}

std::optional<std::string> Store::source_text(const std::string& run, const std::string& path) {
  return database_.value<std::optional<std::string>>("SELECT text FROM source_files WHERE run = ? AND path = ?", run,
                                                     path);
}

std::vector<std::string> Store::stall_reasons() {
  std::vector<std::string> reasons;
  Query rows = database_.query("SELECT DISTINCT reason FROM instruction_stalls ORDER BY reason");
  for (std::string reason; rows.next(reason);) reasons.push_back(reason);
  return reasons;
}

void Store::add_sampler_parts(int64_t id, const Result& result) {
  for (const auto& [function, instructions] : result.code) {
    const int64_t owner = function_id(function);
    for (const InstructionCounts& counts : instructions) {
      database_.run("INSERT OR REPLACE INTO instruction_counts VALUES (?, ?, ?, ?, ?)", id, owner, counts.offset,
                    counts.executed, counts.threads);
      for (const Stall& stall : counts.stalls) {
        database_.run("INSERT OR REPLACE INTO instruction_stalls VALUES (?, ?, ?, ?, ?, ?)", id, owner, counts.offset,
                      stall.reason, stall.samples, stall.not_issued);
      }
    }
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

void Store::read_sampler_parts(int64_t id, Result& result) {
  Query stalls = database_.query(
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
  Query points = database_.query(
      "SELECT name, start_ns, duration_ns, value FROM timelines JOIN metrics ON id = metric "
      "WHERE result = ? ORDER BY name, start_ns",
      id);
  std::string metric;
  for (Timeline::Point point; points.next(metric, point.start_ns, point.duration_ns, point.value);) {
    if (result.timelines.empty() || result.timelines.back().metric != metric) result.timelines.push_back({metric});
    result.timelines.back().points.push_back(point);
  }
}

}  // namespace prof
