#pragma once

#include <map>
#include <optional>
#include <string>
#include <vector>

#include "report/store/store.h"

namespace prof {

/// A result's counts, joined with its code.
struct SourceView {
  struct Row {
    const std::string* function = nullptr;
    Instruction instruction;
    InstructionCounts counts;
    std::string waits;  ///< For a long-scoreboard stall, this names the memory instruction that it waits for.
  };

  /// The sums over the instructions of one source line.
  struct Line {
    std::string file;
    uint32_t line = 0;
    std::optional<std::string> text;
    InstructionCounts counts;
  };

  std::vector<Row> rows;    ///< They are sorted by function, the busiest first, and then by offset.
  std::vector<Line> lines;  ///< These are the lines that have counts, sorted by file and line.
  uint64_t samples = 0;
  uint64_t stray_samples = 0;  ///< CUPTI could not attribute these samples to an instruction.
  bool has_samples = false;
  bool has_executed = false;
};

/// Finds a source file's text: in --resolve-source-file, else in the report, else at the path where it was compiled.
class SourceTexts {
 public:
  SourceTexts(Store& store, std::vector<std::string> stand_ins) : store_(store), stand_ins_(std::move(stand_ins)) {}

  std::optional<std::string> line(const std::string& run, const std::string& path, uint32_t number);

 private:
  Store& store_;
  std::vector<std::string> stand_ins_;
  std::map<std::pair<std::string, std::string>, std::vector<std::string>> files_;
};

/// The view points into the result, which has to outlive it.
SourceView view_source(const Result& result, Store& store, SourceTexts& texts);

/// Returns nothing unless the path is a regular file of at most limits::kSourceFileBytes.
std::optional<std::string> read_source_file(const std::string& path);

/// Returns the most frequent stall reasons, as "long_scoreboard 93%, wait 5%".
std::string describe_stalls(const InstructionCounts& counts);

}  // namespace prof
