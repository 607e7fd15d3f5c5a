#pragma once

#include <optional>

#include "orchestrator/console.h"
#include "orchestrator/options.h"
#include "report/hdf5_export.h"

namespace prof {

/// --html, --export-trace and --export-hdf5.
class Exports {
 public:
  /// Throws std::runtime_error if a file could not be written, so that no run is wasted.
  explicit Exports(const Options& options);

  /// `suffix` goes before each extension. A file that fails is an error, and the others are still written.
  void write(Store& store, const std::string& suffix, Console& console) const;

 private:
  struct File {
    std::string option;
    std::string path;
  };

  bool write_file(Store& store, const std::string& option, const std::string& path) const;

  const Options& options_;
  std::vector<File> files_;
  std::optional<Hdf5Export> hdf5_;
};

}  // namespace prof
