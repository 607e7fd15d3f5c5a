#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <set>
#include <span>
#include <string>
#include <string_view>

#include "injection/nvtx/nvtx_payload.h"
#include "injection/support/mutex.h"

namespace prof {

/// What a process has told NVTX, apart from its ranges.
class NvtxRegistry {
 public:
  /// The handle of a domain or a registered string is the address of its text.
  const std::string* intern(std::string_view text);
  /// Null unless `intern` gave out that address.
  const std::string* interned(const void* handle) const;

  uint64_t add_schema(const std::string* domain, const nvtxPayloadSchemaAttr_t& attributes);
  PayloadFields read(const std::string* domain, std::span<const nvtxPayloadData_t> payloads) const;

  /// The names of streams and contexts, by their handles.
  void set_name(const void* resource, std::string_view name);
  void forget_name(const void* resource);
  std::optional<std::string> name_of(const void* resource) const;
  void set_thread_name(uint32_t thread, std::string_view name);
  std::optional<std::string> thread_name(uint32_t thread) const;

  void set_communicator_size(uint64_t communicator, int ranks);
  std::optional<int> communicator_size(uint64_t communicator) const;

 private:
  friend struct ProcessState;  // For its fork handlers.

  mutable Mutex mutex_{LockLevel::kLeaf};
  std::set<std::string, std::less<>> texts_;
  std::set<const void*> handles_;
  std::map<std::pair<const std::string*, uint64_t>, PayloadSchema> schemas_;
  std::map<const void*, std::string> names_;
  std::map<uint32_t, std::string> thread_names_;
  std::map<uint64_t, int> sizes_;
};

}  // namespace prof
