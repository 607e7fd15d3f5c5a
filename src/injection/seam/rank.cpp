#include "injection/seam/rank.h"

namespace prof {

void Rank::tell(Notice::Level level, const std::string& text) {
  if (const std::lock_guard lock(mutex_); !told_.insert(text).second) return;
  send(Notice{level, text});
}

void Rank::request_yield(uint32_t context) {
  const std::lock_guard lock(mutex_);
  yield_requests_.insert(context);
}

bool Rank::take_yield_request(uint32_t context) {
  const std::lock_guard lock(mutex_);
  return yield_requests_.erase(context) > 0;
}

}  // namespace prof
