#include "report/export/hdf5_export.h"

#include <dlfcn.h>
#include <fmt/format.h>

#include <cerrno>
#include <cmath>
#include <cstring>
#include <deque>
#include <utility>

namespace prof {
namespace {

template <class T>
Hdf5Column read_column(Query rows, const T& missing) {
  std::vector<T> values;
  for (std::optional<T> value; rows.next(); values.push_back(value.value_or(missing))) rows.read(value);
  return values;
}

}  // namespace

Hdf5Export::Hdf5Export(const std::string& library) {
  void* handle = dlopen(library.c_str(), RTLD_NOW);
  if (handle != nullptr) add_ = reinterpret_cast<decltype(add_)>(dlsym(handle, "prof_add_hdf5_column"));
  if (add_ == nullptr)
    throw std::runtime_error(std::string("--export-hdf5 needs the HDF5 library: ") + dlerror() + ".");
}

void Hdf5Export::write(Store& store, const std::string& path) const {
  // The statements are prepared by their addresses, so they have to outlive the copy. Its names are all our own.
  std::deque<std::string> statements;
  Store copy = Store::temporary();
  copy.add(store);
  bool is_new = true;
  for (Query columns = copy.database().query("SELECT t.name, c.name, c.type, c.[notnull] OR c.pk FROM sqlite_master t, "
                                             "pragma_table_info(t.name) c WHERE t.type = 'table'");
       columns.next();) {
    std::string table;
    std::string name;
    std::string type;
    bool is_full = false;
    columns.read(table, name, type, is_full);
    const auto add = [&](const std::string& as, const std::string& expression, const auto& missing) {
      // Out of an index, a column would come in another order than the others.
      statements.push_back(fmt::format("SELECT {} FROM {} NOT INDEXED", expression, table));
      const Hdf5Column column = read_column(copy.database().query(statements.back().c_str()), missing);
      errno = EIO;
      if (!add_(path.c_str(), std::exchange(is_new, false), table.c_str(), as.c_str(), &column))
        throw ReportError(std::strerror(errno));
    };
    if (type == "TEXT") {
      add(name, name, std::string());
    } else if (type == "INTEGER" && is_full) {
      add(name, name, int64_t{0});
    } else {
      add(name, fmt::format("iif(typeof({0}) = 'text', NULL, {0})", name), double{NAN});
    }
    if (type.empty()) add(name + "_text", fmt::format("iif(typeof({0}) = 'text', {0}, NULL)", name), std::string());
  }
}

}  // namespace prof
