#pragma once

#include <optional>

#include "orchestrator/cli/options.h"
#include "orchestrator/console/console.h"
#include "report/export/hdf5_export.h"

namespace prof {

/// --html, --export-trace and --export-hdf5.
class Exports {
 public:
  /// These two throw, so that no run is wasted on a file that cannot be written.
  explicit Exports(const Options& options);
  void check() const;

  /// `suffix` goes before each extension. A file that fails is an error, and the others are still written.
  bool write(Store& store, const std::string& suffix, Console& console) const;

 private:
  struct File {
    std::string option;
    std::string path;
  };

  /// Both return why not, or nothing.
  std::string obstacle_to(const std::string& path) const;
  std::string replace(Store& store, const std::string& option, const std::string& path) const;
  bool write_file(Store& store, const std::string& option, const std::string& path) const;

  const Options& options_;
  std::vector<File> files_;
  std::optional<Hdf5Export> hdf5_;
};

}  // namespace prof
