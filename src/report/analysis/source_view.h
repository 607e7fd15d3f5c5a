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
    std::string waits;  ///< For a long-scoreboard stall: what for, and why.
  };

  /// The sums over the instructions of one source line.
  struct Line {
    std::string file;
    uint32_t line = 0;
    std::optional<std::string> text;
    InstructionCounts counts;
  };

  std::vector<Row> rows;    ///< By function, the busiest first, and offset.
  std::vector<Line> lines;  ///< By file and line. Only those that have counts.
  uint64_t samples = 0;
  uint64_t stray_samples = 0;  ///< At no instruction that CUPTI could name.
  bool has_samples = false;
  bool has_executed = false;
};

/// Finds the text of source files: those of --resolve-source-file, then in the report, then where they were built.
class SourceTexts {
 public:
  SourceTexts(Store& store, std::vector<std::string> stand_ins) : store_(store), stand_ins_(std::move(stand_ins)) {}

  std::optional<std::string> line(const std::string& run, const std::string& path, uint32_t number);

 private:
  Store& store_;
  std::vector<std::string> stand_ins_;
  std::map<std::pair<std::string, std::string>, std::vector<std::string>> files_;
};

/// It points into the result.
SourceView view_source(const Result& result, Store& store, SourceTexts& texts);

/// Nothing unless it is a regular file, of a size that a source may have.
std::optional<std::string> read_source_file(const std::string& path);

/// The largest reasons, as "long_scoreboard 93%, wait 5%".
std::string describe_stalls(const InstructionCounts& counts);

}  // namespace prof
