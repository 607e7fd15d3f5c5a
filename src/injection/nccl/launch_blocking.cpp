#include "injection/nccl/launch_blocking.h"

#include <pthread.h>
#include <unistd.h>

#include <atomic>
#include <string>
#include <string_view>

#include "injection/support/mutex.h"
#include "model/settings.h"

namespace prof::launch_blocking {
namespace {

constexpr std::string_view kPrefix = "CUDA_LAUNCH_BLOCKING=";
char entry[] = "CUDA_LAUNCH_BLOCKING=1";

Mutex mutex{LockLevel::kLeaf};
char* displaced = nullptr;  // What the slot held before `entry`. It is null while the variable is hidden.
int callers = 0;            // Threads inside NCCL.
thread_local bool is_caller = false;
bool in_doubt = false;              // Some NCCL call may have looked while the variable was hidden.
std::atomic<bool> settled = false;  // NCCL has made a communicator, so it will not look again.
std::atomic<bool> seen = false;

char** find_slot(std::string_view prefix) {
  for (char** slot = environ; slot != nullptr && *slot != nullptr; ++slot) {
    if (std::string_view(*slot).starts_with(prefix)) return slot;
  }
  return nullptr;
}

void show() {
  if (displaced != nullptr) return;
  char** own = find_slot(kPrefix);
  const std::string_view value = own != nullptr ? std::string_view(*own).substr(kPrefix.size()) : "";
  if (!value.empty() && value != "0") return;
  char** reserved = find_slot(std::string(kNcclSlotVariable) + "=");
  in_doubt = in_doubt || reserved == nullptr;
  if (reserved != nullptr) displaced = std::atomic_ref(own != nullptr ? *own : *reserved).exchange(entry);
}

void restore() {
  // Another thread's setenv may have moved the array.
  char** slot = displaced != nullptr ? find_slot(kPrefix) : nullptr;
  if (slot != nullptr && *slot == entry) std::atomic_ref(*slot).store(displaced);
  displaced = nullptr;
}

}  // namespace

void enter_nccl() {
  if (settled) return;
  [[maybe_unused]] static const int fork_handlers =
      pthread_atfork([] { mutex.unchecked().lock(); }, [] { mutex.unchecked().unlock(); },
                     [] {
                       restore();
                       mutex.unchecked().unlock();
                     });
  const std::lock_guard lock(mutex);
  is_caller = true;
  ++callers;
  show();
}

void leave_nccl(bool made_communicator) {
  if (!is_caller) return;
  const std::lock_guard lock(mutex);
  is_caller = false;
  if (made_communicator && !settled.exchange(true)) seen = !in_doubt;
  if (--callers == 0 || settled) restore();
}

void hide() {
  const std::lock_guard lock(mutex);
  // NCCL reads the variable before its own first CUDA call, so only another thread can take it away too soon.
  in_doubt = in_doubt || (displaced != nullptr && !is_caller);
  restore();
}

bool seen_by_nccl() { return seen; }

}  // namespace prof::launch_blocking
