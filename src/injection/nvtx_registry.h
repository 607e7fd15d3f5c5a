#pragma once

#include <atomic>
#include <cstdint>
#include <map>
#include <mutex>
#include <optional>
#include <set>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "injection/nvtx_payload.h"
#include "model/launch.h"

namespace prof {

/// What a process has told NVTX, apart from the ranges that belong to one thread.
class NvtxRegistry {
 public:
  static NvtxRegistry& instance();

  /// The handle of a domain or a registered string is the address of its text.
  const std::string* intern(std::string_view text);
  /// Null unless `intern` gave out that address.
  const std::string* interned(const void* handle) const;

  uint64_t add_schema(const std::string* domain, const nvtxPayloadSchemaAttr_t& attributes);
  PayloadFields read(const std::string* domain, std::span<const nvtxPayloadData_t> payloads) const;

  uint64_t start_range(NvtxRange range);
  void end_range(uint64_t id);
  /// Changes whenever the start/end ranges do.
  uint64_t version() const { return version_.load(std::memory_order_acquire); }
  std::vector<NvtxRange> open_ranges() const;

  void name_stream(const void* stream, std::string_view name);
  void forget_stream(const void* stream);
  std::optional<std::string> stream_name(const void* stream) const;

 private:
  NvtxRegistry();

  mutable std::mutex mutex_;
  std::set<std::string, std::less<>> texts_;
  std::set<const void*> handles_;
  std::map<std::pair<const std::string*, uint64_t>, PayloadSchema> schemas_;
  std::map<uint64_t, NvtxRange> open_;
  std::atomic<uint64_t> version_ = 0;
  std::map<const void*, std::string> stream_names_;
};

}  // namespace prof
