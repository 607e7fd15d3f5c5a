#include "injection/select/kernel_cache.h"

#include "filter/syntax/kernel_name.h"

namespace prof {

const KernelName* KernelCache::look_up(CUfunction function, const char* symbol, const Selection& selection,
                                       FilterStatsCollector& filter_stats) {
  if (const uint64_t generation = generation_.load(std::memory_order_acquire); generation != seen_generation_) {
    entries_.clear();
    recent_ = {};
    seen_generation_ = generation;
  }
  const auto [entry, added] = entries_.try_emplace(function);
  if (added || entry->second.symbol != symbol) {
    auto name = std::make_unique<KernelName>(name_kernel(symbol != nullptr ? symbol : "(unnamed)"));
    filter_stats.note(*name);
    entry->second = {symbol, selection.passes(*name) ? std::move(name) : nullptr};
  }
  recent_[slot_of(function)] = {function, symbol, entry->second.name.get()};
  return entry->second.name.get();
}

}  // namespace prof
