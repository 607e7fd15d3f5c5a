#pragma once

#include <sys/types.h>

#include <memory>
#include <optional>
#include <string>
#include <string_view>

#include "launcher/launcher.h"

namespace prof {

/// One of a job's `prof`s that have no communicator. They cannot tell whether all were given one name, so each marks
/// its report as its own, and leaves those of the others alone.
class LoneWriter {
 public:
  explicit LoneWriter(const Placement& placement);

  /// A run id that names the job and the rank.
  std::string mark(const std::string& run) const;
  /// Whether another rank of this very job may have written the report with that run id.
  bool is_siblings(const std::string& run) const;
  std::string suffix() const { return ".rank" + std::to_string(rank_); }

 private:
  std::string job_;
  int rank_;
  int ranks_;
};

/// The value of -o with its macros expanded, and the file that it stands for.
class ReportPath {
 public:
  static constexpr std::string_view kExtension = ".prof-rep";

  /// Throws std::invalid_argument for a malformed macro or an unset variable.
  ReportPath(std::string_view pattern, bool force, const Environment& environment, const std::string& host, int pid);

  /// For results that have no other place: a file in $TMPDIR that only its owner may read.
  static ReportPath spare();

  /// The ending of an ncu report, if the name has one. Ours takes its place.
  static std::string_view ncu_extension(std::string_view name);

  /// Equal on ranks that mean the same file. %i is still in it.
  std::string name() const { return before_ + (numbered_ ? "%i" : "") + after_ + std::string(kExtension); }
  /// The same, with text added ahead of the extension.
  ReportPath with_suffix(const std::string& suffix) const;

  /// The same, or with the writer's suffix if a sibling has that name or takes it first.
  ReportPath for_writer(const LoneWriter& writer) const;
  /// Whether `claim` would replace that file.
  bool replaces(const std::string& file) const;

  /// Why the report could not be written now; empty if it could. Leaves nothing behind.
  std::string problem() const;
  /// Makes the empty file and returns its path. If another process has taken the name since `problem`, picks a
  /// free one beside it. Throws ReportError.
  std::string claim() const;

 private:
  std::string candidate(int attempt) const;
  /// With the parts that other ranks of its job wrote.
  void remove_old_report() const;

  std::string before_;  ///< Ahead of %i.
  std::string after_;
  bool numbered_ = false;
  bool force_ = false;
  std::string old_report_;  ///< Identifies the file that had the name at the start.
  mode_t mode_ = 0666;
  std::optional<LoneWriter> writer_;
  std::shared_ptr<const ReportPath> own_part_;  ///< With the writer's suffix.
};

}  // namespace prof
