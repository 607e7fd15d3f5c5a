#pragma once

#include <cstdint>
#include <string>
#include <variant>
#include <vector>

// What lies between prof and libprof_hdf5.so, which keeps HDF5 and its many libraries out of prof itself.
namespace prof {

using Hdf5Column = std::variant<std::vector<int64_t>, std::vector<double>, std::vector<std::string>>;

/// Adds a dataset to the group of that name in the file, and makes both if need be. False if that fails.
extern "C" [[gnu::visibility("default")]] bool prof_add_hdf5_column(const char* path, bool is_new, const char* table,
                                                                    const char* name, const Hdf5Column* column);

}  // namespace prof
