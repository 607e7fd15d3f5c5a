#include "passes/work.h"

#include <algorithm>
#include <string>

#include "base/text.h"

namespace prof {
namespace {

void add(std::string& key, uint64_t number) { key.append(reinterpret_cast<const char*>(&number), sizeof number); }

void add(std::string& key, const std::string& text) {
  add(key, text.size());
  key += text;
}

}  // namespace

std::string without_digits(std::string name) {
  std::erase_if(name, [](char c) { return c >= '0' && c <= '9'; });
  return name;
}

uint64_t launch_signature(const Launch& launch) {
  std::string key;
  add(key, launch.kernel.mangled);
  add(key, launch.shape());
  for (const NcclCall& call : launch.nccl_calls) {
    add(key, call.operation);
    add(key, call.communicator);
    add(key, call.bytes);
    add(key, static_cast<uint64_t>(call.peer.value_or(-1)));
  }
  return stable_hash(key);
}

uint64_t range_key(const NvtxRange& range) {
  return hash_pair(stable_hash(range.domain), stable_hash(without_digits(range.name)));
}

uint64_t stack_signature(std::span<const NvtxRange> stack) {
  uint64_t signature = 0;
  for (const NvtxRange& range : stack) signature = hash_pair(signature, range_key(range));
  return signature;
}

void add_numbers(std::string_view name, std::vector<uint64_t>& numbers) {
  constexpr std::string_view kDigits = "0123456789";
  for (size_t from = 0; (from = name.find_first_of(kDigits, from)) != std::string_view::npos;) {
    const size_t to = std::min(name.find_first_not_of(kDigits, from), name.size());
    numbers.push_back(stable_hash(name.substr(from, to - from)));
    from = to;
  }
}

uint64_t match_key_of(const Launch& launch, int device, AppMatch match) {
  std::string key;
  add(key, launch.kernel.mangled);
  add(key, static_cast<uint64_t>(device));
  if (match != AppMatch::kName) add(key, Launch{.grid = launch.grid, .block = launch.block}.shape());
  if (match == AppMatch::kAll) add(key, uint64_t{launch.context} << 32 | launch.stream);
  return stable_hash(key);
}

}  // namespace prof
