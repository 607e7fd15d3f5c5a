#pragma once

#include "orchestrator/cli/options.h"
#include "orchestrator/console/console.h"
#include "report/export/hdf5_writer.h"
#include "report/store/store.h"

namespace prof {

/// Writes the files of --html, --export-trace and --export-hdf5.
class Exports {
 public:
  /// Expands the files' names. Throws if two are equal, or if an export is not available.
  explicit Exports(const Options& options);
  /// Throws if a file cannot be written, so that no run is wasted on it.
  void check() const;

  /// Writes each file, with `suffix` before its extension. Returns false if one failed; the others are still written.
  /// A `filtered_baseline` stands in for the one that the options name.
  bool write(Store& store, const std::string& suffix, Console& console, Store* filtered_baseline = nullptr) const;

 private:
  /// Returns why the file may not be written, or an empty text.
  std::string obstacle_to(const std::string& path) const;
  /// Writes a draft and renames it, so that an old file survives a failure. Returns the failure, or an empty text.
  std::string replace(Store& store, Store* filtered_baseline, const std::string& option, const std::string& path) const;

  const Options& options_;
  std::vector<std::pair<std::string, std::string>> files_;  ///< Each option, with the path that it names.
  decltype(&prof_add_hdf5_column) add_hdf5_column_ = nullptr;
};

}  // namespace prof
