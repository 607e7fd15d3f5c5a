#pragma once

#include <cstdint>
#include <string>
#include <variant>
#include <vector>

// This is the interface of libprof_hdf5.so, which is loaded on demand to keep HDF5's many libraries out of `prof`.
namespace prof {

using Hdf5Column = std::variant<std::vector<int64_t>, std::vector<double>, std::vector<std::string>>;

/// Adds a column to the table's group, first making the file and the group if need be. Returns false on failure.
extern "C" [[gnu::visibility("default")]] bool prof_add_hdf5_column(const char* path, bool is_new, const char* table,
                                                                    const char* name, const Hdf5Column* column);

}  // namespace prof
