#include "injection/nvtx/nvtx_payload.h"

#include <cstring>
#include <string_view>

namespace prof {
namespace {

size_t size_of(uint64_t type) {
  switch (type) {
    case NVTX_PAYLOAD_ENTRY_TYPE_INT:
    case NVTX_PAYLOAD_ENTRY_TYPE_INT32:
      return sizeof(int32_t);
    case NVTX_PAYLOAD_ENTRY_TYPE_INT64:
    case NVTX_PAYLOAD_ENTRY_TYPE_UINT64:
    case NVTX_PAYLOAD_ENTRY_TYPE_SIZE:
    case NVTX_PAYLOAD_ENTRY_TYPE_NVTX_REGISTERED_STRING_HANDLE:
      return sizeof(int64_t);
    default:
      return 0;
  }
}

std::optional<int64_t> PayloadFields::*field_of(const nvtxPayloadSchemaEntry_t& entry) {
  if (entry.type == NVTX_PAYLOAD_ENTRY_TYPE_NVTX_REGISTERED_STRING_HANDLE) return &PayloadFields::registered_string;
  const std::string_view name = entry.name != nullptr ? entry.name : "";
  if (name == "NCCL communicator ID") return &PayloadFields::communicator;
  if (name == "Message size [bytes]") return &PayloadFields::bytes;
  if (name == "Peer rank") return &PayloadFields::peer;
  if (name == "No. of ranks" || name == "No. of devices") return &PayloadFields::ranks;
  if (name == "Rank") return &PayloadFields::rank;
  return nullptr;
}

}  // namespace

PayloadSchema::PayloadSchema(const nvtxPayloadSchemaAttr_t& attributes) {
  if (attributes.entries == nullptr || attributes.type != NVTX_PAYLOAD_SCHEMA_TYPE_STATIC) return;
  const bool counted = (attributes.fieldMask & NVTX_PAYLOAD_SCHEMA_ATTR_FIELD_NUM_ENTRIES) != 0;
  size_t end = 0;  // Of the previous entry, or SIZE_MAX after one whose size we do not know.
  for (size_t i = 0; counted ? i < attributes.numEntries : attributes.entries[i].type != 0; ++i) {
    const nvtxPayloadSchemaEntry_t& entry = attributes.entries[i];
    const size_t size = entry.arrayOrUnionDetail == 0 ? size_of(entry.type) : 0;
    // An offset of 0 on a later entry means that it follows the previous one.
    const bool placed = size > 0 && (entry.offset != 0 || end != SIZE_MAX);
    if (!placed) {
      end = SIZE_MAX;
      continue;
    }
    const size_t offset = entry.offset != 0 ? entry.offset : (end + size - 1) / size * size;
    end = offset + size;
    if (const auto field = field_of(entry)) entries_.push_back({field, offset, size});
  }
}

void PayloadSchema::read(const nvtxPayloadData_t& data, PayloadFields& fields) const {
  for (const Entry& entry : entries_) {
    if (data.payload == nullptr || entry.offset + entry.size > data.size) continue;
    const char* source = static_cast<const char*>(data.payload) + entry.offset;
    int32_t narrow = 0;
    int64_t wide = 0;
    std::memcpy(entry.size == sizeof narrow ? static_cast<void*>(&narrow) : &wide, source, entry.size);
    fields.*entry.field = entry.size == sizeof narrow ? narrow : wide;
  }
}

}  // namespace prof
