#include "report/export/hdf5_writer.h"

#include <hdf5.h>

namespace prof {
namespace {

/// Owns an HDF5 id. A failed call gives a negative one, which HDF5 refuses, so the failure shows at the next call.
class Handle {
 public:
  explicit Handle(hid_t id) : id_(id) {}
  Handle(const Handle&) = delete;
  Handle& operator=(const Handle&) = delete;
  ~Handle() { H5Idec_ref(id_); }

  hid_t operator*() const { return id_; }

 private:
  hid_t id_;
};

template <class T>
bool write_values(hid_t group, const char* name, hid_t type, const std::vector<T>& values) {
  const hsize_t size = values.size();
  const Handle space(H5Screate_simple(1, &size, nullptr));
  const Handle dataset(H5Dcreate2(group, name, type, *space, H5P_DEFAULT, H5P_DEFAULT, H5P_DEFAULT));
  return *dataset >= 0 && (size == 0 || H5Dwrite(*dataset, type, H5S_ALL, H5S_ALL, H5P_DEFAULT, values.data()) >= 0);
}

bool write_column(hid_t group, const char* name, const Hdf5Column& column) {
  if (const auto* whole = std::get_if<std::vector<int64_t>>(&column))
    return write_values(group, name, H5T_NATIVE_INT64, *whole);
  if (const auto* real = std::get_if<std::vector<double>>(&column))
    return write_values(group, name, H5T_NATIVE_DOUBLE, *real);
  std::vector<const char*> texts;
  for (const std::string& text : std::get<std::vector<std::string>>(column)) texts.push_back(text.c_str());
  const Handle type(H5Tcopy(H5T_C_S1));
  H5Tset_size(*type, H5T_VARIABLE);
  H5Tset_cset(*type, H5T_CSET_UTF8);
  return write_values(group, name, *type, texts);
}

}  // namespace

bool prof_add_hdf5_column(const char* path, bool is_new, const char* table, const char* name,
                          const Hdf5Column* column) {
  H5dont_atexit();  // After a failed write, the library crashes as it tries to close the file once more.
  H5Eset_auto2(H5E_DEFAULT, nullptr, nullptr);
  const Handle file(is_new ? H5Fcreate(path, H5F_ACC_TRUNC, H5P_DEFAULT, H5P_DEFAULT)
                           : H5Fopen(path, H5F_ACC_RDWR, H5P_DEFAULT));
  const Handle group(H5Lexists(*file, table, H5P_DEFAULT) > 0
                         ? H5Gopen2(*file, table, H5P_DEFAULT)
                         : H5Gcreate2(*file, table, H5P_DEFAULT, H5P_DEFAULT, H5P_DEFAULT));
  return write_column(*group, name, *column) && H5Fflush(*file, H5F_SCOPE_LOCAL) >= 0;
}

}  // namespace prof
