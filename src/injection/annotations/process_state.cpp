#include "injection/annotations/process_state.h"

#include <pthread.h>

#include <array>

#include "launcher/launcher.h"

namespace prof {

ProcessState::ProcessState() : range_log(process_variable(kTraceVariable).has_value()) {
  // A forked worker goes on using NVTX, and must not inherit a lock that another thread held.
  static const std::array mutexes{&registry.mutex_, &ranges.mutex_, &range_log.mutex_, &nccl_choices.mutex_};
  static constexpr auto kLock = [] {
    for (Mutex* mutex : mutexes) mutex->unchecked().lock();
  };
  static constexpr auto kUnlock = [] {
    for (Mutex* mutex : mutexes) mutex->unchecked().unlock();
  };
  pthread_atfork(kLock, kUnlock, [] {
    kUnlock();
    process_state().range_log.is_on_ = false;  // Nobody would read the child's log.
  });
}

void ProcessState::announce(const CommunicatorJoined& joined) {
  registry.set_communicator_size(joined.communicator, joined.size);
  if (AnnotationListener* current = listener) current->on_communicator(joined);
}

}  // namespace prof
