#include "report/export/hdf5_export.h"

#include <dlfcn.h>

#include <cerrno>
#include <cstring>
#include <utility>

namespace prof {

Hdf5Export::Hdf5Export(const std::string& library) {
  void* handle = dlopen(library.c_str(), RTLD_NOW);
  if (handle != nullptr) add_ = reinterpret_cast<decltype(add_)>(dlsym(handle, "prof_add_hdf5_column"));
  if (add_ == nullptr)
    throw std::runtime_error(std::string("--export-hdf5 needs the HDF5 library: ") + dlerror() + ".");
}

void Hdf5Export::write(Store& store, const std::string& path) const {
  bool is_new = true;
  store.for_each_column([&](const std::string& table, const std::string& name, const Hdf5Column& column) {
    errno = EIO;
    if (!add_(path.c_str(), std::exchange(is_new, false), table.c_str(), name.c_str(), &column))
      throw ReportError(std::strerror(errno));
  });
}

}  // namespace prof
