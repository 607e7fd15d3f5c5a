#pragma once

#include <nvtx3/nvToolsExtPayload.h>

#include <cstdint>
#include <optional>
#include <span>
#include <vector>

namespace prof {

/// The entries of NVTX payloads that the agent has a use for.
struct PayloadFields {
  std::optional<int64_t> communicator;
  std::optional<int64_t> bytes;
  std::optional<int64_t> peer;
  std::optional<int64_t> ranks;
  std::optional<int64_t> rank;
  std::optional<int64_t> registered_string;
};

/// Where a payload schema keeps those entries. NCCL's layouts change between releases, but its entry names do not.
class PayloadSchema {
 public:
  explicit PayloadSchema(const nvtxPayloadSchemaAttr_t& attributes);

  void read(const nvtxPayloadData_t& data, PayloadFields& fields) const;

 private:
  struct Entry {
    std::optional<int64_t> PayloadFields::*field;
    size_t offset;
    size_t size;
  };

  std::vector<Entry> entries_;
};

}  // namespace prof
