#pragma once

#include <pthread.h>

namespace prof {

/// Returns the calling thread's own T. Unlike a thread_local object it outlives exit(), whose handlers may still launch
/// kernels and push ranges.
template <class T>
T& per_thread() {
  static thread_local T* instance = nullptr;
  if (instance != nullptr) [[likely]] {
    return *instance;
  }
  static const pthread_key_t key = [] {
    pthread_key_t made{};
    pthread_key_create(&made, [](void* owned) {
      delete static_cast<T*>(owned);
      instance = nullptr;
    });
    return made;
  }();
  instance = new T();
  pthread_setspecific(key, instance);
  return *instance;
}

}  // namespace prof
