#include "injection/annotations/nvtx_thread.h"

#include "injection/nvtx/range_log.h"
#include "model/limits.h"

namespace prof {
namespace {

bool is_nccl(const std::string* domain) { return domain != nullptr && *domain == "NCCL"; }

}  // namespace

size_t NvtxThread::innermost(const std::string* domain) const {
  for (size_t i = frames_.size(); i-- > 0;) {
    if (frames_[i].domain == domain) return i;
  }
  return frames_.size();
}

void NvtxThread::erase(size_t index) {
  if (frames_[index].logged != 0) RangeLog::instance()->close(frames_[index].logged);
  frames_.erase(frames_.begin() + static_cast<ptrdiff_t>(index));
  stack_.erase(stack_.begin() + static_cast<ptrdiff_t>(index));
  ++changes_;
}

void NvtxThread::drop_popped_elsewhere() {
  const NvtxRanges& everyone = NvtxRanges::instance();
  if (!everyone.stack_is_shared()) return;
  for (size_t i = frames_.size(); i-- > 0;) {
    if (frames_[i].id != NvtxRanges::kUntracked && !everyone.is_pushed(frames_[i].id)) erase(i);
  }
}

int NvtxThread::push(const std::string* domain, std::string_view name, const PayloadFields& payload) {
  drop_popped_elsewhere();
  if (frames_.size() >= limits::kNvtxDepth) return static_cast<int>(frames_.size() + overflow_++);
  const size_t outer = innermost(domain);
  frames_.push_back({domain, outer < frames_.size() ? frames_[outer].depth + 1 : 0});
  stack_.push_back({domain != nullptr ? *domain : "", std::string(name.substr(0, limits::kNvtxNameBytes))});
  frames_.back().id = NvtxRanges::instance().push(stack_);
  if (RangeLog* log = RangeLog::instance())
    frames_.back().logged = log->open(TraceEvent::Kind::kPushPop, stack_.back());
  ++changes_;
  if (is_nccl(domain)) nccl_.push(name, payload);
  return frames_.back().depth;
}

int NvtxThread::pop(const std::string* domain, const PayloadFields& payload) {
  if (overflow_ > 0) return static_cast<int>(frames_.size() + --overflow_);
  drop_popped_elsewhere();
  NvtxRanges& everyone = NvtxRanges::instance();
  const size_t index = innermost(domain);
  if (index == frames_.size())
    return everyone.stack_is_shared() && everyone.pop_any(domain != nullptr ? *domain : "") ? 0 : -1;
  const int depth = frames_[index].depth;
  if (is_nccl(domain)) nccl_.pop(stack_[index].name, payload);
  everyone.pop(frames_[index].id);
  erase(index);
  return depth;
}

NvtxView NvtxThread::view() {
  const NvtxRanges& everyone = NvtxRanges::instance();
  if (const uint64_t version = everyone.open_version(); version != open_version_) {
    open_ = everyone.open();
    open_version_ = version;
  }
  if (!everyone.stack_is_shared()) return {stack_, open_};
  if (const uint64_t version = everyone.stack_version(); version != shared_version_) {
    shared_ = everyone.stack();
    shared_version_ = version;
  }
  return {shared_, open_};
}

uint64_t NvtxThread::version() const {
  const NvtxRanges& everyone = NvtxRanges::instance();
  return everyone.open_version() + (everyone.stack_is_shared() ? everyone.stack_version() : changes_);
}

uint32_t NvtxThread::next_position(uint64_t signature) {
  if (frames_.empty() || frames_.back().is_loop) return 0;
  Frame& frame = frames_.back();
  if (frame.launches.size() > limits::kOpenResults) frame.launches.clear();
  Repeats& repeats = frame.launches.try_emplace(signature, Repeats{0, synchronisations_}).first->second;
  frame.is_loop = repeats.synchronisations != synchronisations_ || repeats.launches >= limits::kBatchLaunches;
  return frame.is_loop ? 0 : repeats.launches++;
}

}  // namespace prof
