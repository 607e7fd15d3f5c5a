#pragma once

#include <string>

#include "report/export/hdf5_writer.h"
#include "report/store/store.h"

namespace prof {

class Hdf5Export {
 public:
  /// Throws std::runtime_error if the library cannot be loaded.
  explicit Hdf5Export(const std::string& library);

  /// Writes every table as a group, with a dataset for each column. Throws ReportError.
  void write(Store& store, const std::string& path) const;

 private:
  decltype(&prof_add_hdf5_column) add_ = nullptr;
};

}  // namespace prof
