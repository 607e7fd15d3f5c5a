#include "injection/nvtx/nvtx_registry.h"

#include "model/limits.h"

namespace prof {

const std::string* NvtxRegistry::intern(std::string_view text) {
  const std::lock_guard lock(mutex_);
  const std::string* handle = &*texts_.emplace(text.substr(0, limits::kNvtxNameBytes)).first;
  handles_.insert(handle);
  return handle;
}

const std::string* NvtxRegistry::interned(const void* handle) const {
  const std::lock_guard lock(mutex_);
  return handles_.contains(handle) ? static_cast<const std::string*>(handle) : nullptr;
}

uint64_t NvtxRegistry::add_schema(const std::string* domain, const nvtxPayloadSchemaAttr_t& attributes) {
  const std::lock_guard lock(mutex_);
  const bool has_id =
      (attributes.fieldMask & NVTX_PAYLOAD_SCHEMA_ATTR_FIELD_SCHEMA_ID) != 0 && attributes.schemaId != 0;
  const uint64_t id = has_id ? attributes.schemaId : NVTX_PAYLOAD_SCHEMA_ID_DYNAMIC_START + schemas_.size();
  schemas_.insert_or_assign({domain, id}, PayloadSchema(attributes));
  return id;
}

PayloadFields NvtxRegistry::read(const std::string* domain, std::span<const nvtxPayloadData_t> payloads) const {
  PayloadFields fields;
  if (payloads.empty()) return fields;
  const std::lock_guard lock(mutex_);
  for (const nvtxPayloadData_t& payload : payloads) {
    const auto schema = schemas_.find({domain, payload.schemaId});
    if (schema != schemas_.end()) schema->second.read(payload, fields);
  }
  return fields;
}

void NvtxRegistry::set_name(const void* resource, std::string_view name) {
  const std::lock_guard lock(mutex_);
  names_[resource] = name.substr(0, limits::kNvtxNameBytes);
}

void NvtxRegistry::forget_name(const void* resource) {
  const std::lock_guard lock(mutex_);
  names_.erase(resource);
}

std::optional<std::string> NvtxRegistry::name_of(const void* resource) const {
  const std::lock_guard lock(mutex_);
  return names_.contains(resource) ? std::optional(names_.at(resource)) : std::nullopt;
}

void NvtxRegistry::set_thread_name(uint32_t thread, std::string_view name) {
  const std::lock_guard lock(mutex_);
  thread_names_[thread] = name.substr(0, limits::kNvtxNameBytes);
}

std::optional<std::string> NvtxRegistry::thread_name(uint32_t thread) const {
  const std::lock_guard lock(mutex_);
  return thread_names_.contains(thread) ? std::optional(thread_names_.at(thread)) : std::nullopt;
}

void NvtxRegistry::set_communicator_size(uint64_t communicator, int ranks) {
  const std::lock_guard lock(mutex_);
  sizes_[communicator] = ranks;
}

std::optional<int> NvtxRegistry::communicator_size(uint64_t communicator) const {
  const std::lock_guard lock(mutex_);
  return sizes_.contains(communicator) ? std::optional(sizes_.at(communicator)) : std::nullopt;
}

}  // namespace prof
