#include "injection/nvtx/nvtx_ranges.h"

#include <algorithm>
#include <utility>

#include "base/text.h"
#include "model/limits.h"
#include "passes/work.h"

namespace prof {

void NvtxRanges::configure(const Settings& settings, Window& window) {
  const std::lock_guard lock(mutex_);
  stack_is_shared_ = settings.process_wide_stack;
  tracks_pushes_ = settings.process_wide_stack || !settings.nvtx.empty() || settings.is_capture();
  if (!window.counts_ranges()) return;
  window.begin_inside({stack_, list_open()});
  window_ = &window;
}

void NvtxRanges::stand_by() {
  const std::lock_guard lock(mutex_);
  stack_is_shared_ = false;
  window_ = nullptr;
  seen_keys_.clear();
  newly_seen_.clear();
}

void NvtxRanges::note_seen(const NvtxRange& range, bool pushed) {
  if (seen_keys_.size() >= limits::kFilterStatsRanges || range.name.empty()) return;
  // Half of the room is kept for new kinds of name, so that "step 1" to "step 9999" cannot take it all.
  const bool roomy = seen_keys_.size() < limits::kFilterStatsRanges / 2;
  const uint64_t key = range_key(range) + (roomy ? stable_hash(range.name) : 0) + (pushed ? 1 : 0);
  if (seen_keys_.insert(key).second) newly_seen_.push_back({range, pushed});
}

std::vector<SeenRange> NvtxRanges::take_seen() {
  const std::lock_guard lock(mutex_);
  return std::exchange(newly_seen_, {});
}

NvtxRanges::Id NvtxRanges::start(NvtxRange range) {
  const std::lock_guard lock(mutex_);
  const Id id = ++open_version_;
  if (open_.size() >= limits::kOpenNvtxRanges) return id;
  range.name.resize(std::min(range.name.size(), limits::kNvtxNameBytes));
  note_seen(range, false);
  NvtxRange& opened = open_[id] = std::move(range);
  if (window_ != nullptr) opened.instance = window_->count(list_open(), false);
  return id;
}

void NvtxRanges::end(Id id) {
  const std::lock_guard lock(mutex_);
  open_.erase(id);
  ++open_version_;
}

std::vector<NvtxRange> NvtxRanges::list_open() const {
  std::vector<NvtxRange> ranges;
  ranges.reserve(open_.size());
  for (const auto& [id, range] : open_) ranges.push_back(range);
  return ranges;
}

std::vector<NvtxRange> NvtxRanges::open() const {
  const std::lock_guard lock(mutex_);
  return list_open();
}

NvtxRanges::Id NvtxRanges::push(std::span<NvtxRange> own_stack) {
  if (!tracks_pushes_.load(std::memory_order_relaxed)) return kUntracked;
  const std::lock_guard lock(mutex_);
  NvtxRange& range = own_stack.back();
  note_seen(range, true);
  if (window_ != nullptr && !stack_is_shared_) range.instance = window_->count(own_stack, true);
  if (stack_.size() >= limits::kNvtxDepth) return kUntracked;
  stack_.push_back(range);
  if (window_ != nullptr && stack_is_shared_) stack_.back().instance = window_->count(stack_, true);
  return stack_ids_.emplace_back(++stack_version_);
}

void NvtxRanges::erase_pushed(size_t index) {
  stack_.erase(stack_.begin() + static_cast<ptrdiff_t>(index));
  stack_ids_.erase(stack_ids_.begin() + static_cast<ptrdiff_t>(index));
  ++stack_version_;
}

void NvtxRanges::pop(Id id) {
  if (id == kUntracked) return;
  const std::lock_guard lock(mutex_);
  const auto found = std::ranges::lower_bound(stack_ids_, id);
  if (found != stack_ids_.end() && *found == id) erase_pushed(static_cast<size_t>(found - stack_ids_.begin()));
}

bool NvtxRanges::pop_any(const std::string& domain) {
  const std::lock_guard lock(mutex_);
  for (size_t i = stack_.size(); i-- > 0;) {
    if (stack_[i].domain != domain) continue;
    erase_pushed(i);
    return true;
  }
  return false;
}

bool NvtxRanges::is_pushed(Id id) const {
  const std::lock_guard lock(mutex_);
  return std::ranges::binary_search(stack_ids_, id);
}

std::vector<NvtxRange> NvtxRanges::stack() const {
  const std::lock_guard lock(mutex_);
  return stack_;
}

bool NvtxRanges::passes(const NvtxFilter& filter, std::span<const NvtxRange> open) const {
  const std::lock_guard lock(mutex_);
  return filter.passes(NvtxView{stack_, open});
}

}  // namespace prof
