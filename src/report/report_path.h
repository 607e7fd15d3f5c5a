#pragma once

#include <string>
#include <string_view>

#include "model/launcher.h"

namespace prof {

/// The value of -o with its macros expanded, and the file that it stands for.
class ReportPath {
 public:
  static constexpr std::string_view kExtension = ".prof-rep";

  /// Throws std::invalid_argument for a malformed macro or an unset variable.
  ReportPath(std::string_view pattern, bool force, const Environment& environment, const std::string& host, int pid);

  /// The ending of an ncu report, if the name has one. Ours takes its place.
  static std::string_view ncu_extension(std::string_view name);

  /// Equal on ranks that mean the same file. %i is still in it.
  std::string name() const { return before_ + (numbered_ ? "%i" : "") + after_ + std::string(kExtension); }
  /// The same, with text added ahead of the extension.
  ReportPath with_suffix(const std::string& suffix) const;

  /// Why the report could not be written now; empty if it could. Leaves nothing behind.
  std::string problem() const;
  /// Makes the empty file and returns its path. If another process has taken the name since `problem`, picks a
  /// free one beside it. Throws ReportError.
  std::string claim() const;

 private:
  std::string candidate(int attempt) const;
  void remove_old_report() const;

  std::string before_;  ///< Ahead of %i.
  std::string after_;
  bool numbered_ = false;
  bool force_ = false;
  std::string old_report_;  ///< Identifies the file that had the name at the start.
};

}  // namespace prof
