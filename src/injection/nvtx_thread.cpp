#include "injection/nvtx_thread.h"

#include "injection/nvtx_registry.h"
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

int NvtxThread::push(const std::string* domain, std::string_view name, const PayloadFields& payload) {
  if (frames_.size() >= limits::kNvtxDepth) return static_cast<int>(frames_.size() + overflow_++);
  const size_t outer = innermost(domain);
  frames_.push_back({domain, outer < frames_.size() ? frames_[outer].depth + 1 : 0});
  stack_.push_back({domain != nullptr ? *domain : "", std::string(name.substr(0, limits::kNvtxNameBytes))});
  ++changes_;
  if (is_nccl(domain)) nccl_.push(name, payload);
  return frames_.back().depth;
}

int NvtxThread::pop(const std::string* domain, const PayloadFields& payload) {
  if (overflow_ > 0) return static_cast<int>(frames_.size() + --overflow_);
  const size_t index = innermost(domain);
  if (index == frames_.size()) return -1;
  const int depth = frames_[index].depth;
  if (is_nccl(domain)) nccl_.pop(stack_[index].name, payload);
  frames_.erase(frames_.begin() + static_cast<ptrdiff_t>(index));
  stack_.erase(stack_.begin() + static_cast<ptrdiff_t>(index));
  ++changes_;
  return depth;
}

NvtxView NvtxThread::view() {
  const NvtxRegistry& registry = NvtxRegistry::instance();
  if (const uint64_t version = registry.version(); version != open_version_) {
    open_ = registry.open_ranges();
    open_version_ = version;
  }
  return {stack_, open_};
}

uint64_t NvtxThread::version() const { return changes_ + NvtxRegistry::instance().version(); }

uint32_t NvtxThread::next_position(uint64_t signature) {
  if (frames_.empty()) return 0;
  auto& launches = frames_.back().launches;
  if (launches.size() > limits::kOpenResults) launches.clear();
  return launches[signature]++;
}

}  // namespace prof
