#include "injection/support/mutex.h"

#include <cstdio>
#include <cstdlib>
#include <utility>

namespace prof {
namespace {

thread_local LockOrderCheck* newest_held = nullptr;

}  // namespace

void LockOrderCheck::before_wait() const {
  for (const LockOrderCheck* held = newest_held; held != nullptr; held = held->held_before_) {
    if (held->level_ < level_) continue;
    std::fprintf(stderr, "prof broke its lock order: it waits for the mutex of %s:%d while it holds that of %s:%d\n",
                 file_, line_, held->file_, held->line_);
    std::abort();
  }
}

void LockOrderCheck::locked() { held_before_ = std::exchange(newest_held, this); }

void LockOrderCheck::unlocking() {
  LockOrderCheck** link = &newest_held;
  while (*link != this) link = &(*link)->held_before_;
  *link = held_before_;
}

}  // namespace prof
