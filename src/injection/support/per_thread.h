#pragma once

#include <pthread.h>

#include <atomic>
#include <cstdint>
#include <optional>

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

/// Counts the captures of a job on standby. It is raised while no thread is inside one.
inline std::atomic<uint64_t> capture_number = 0;

/// Returns the calling thread's own T, which starts afresh with each capture. It is for whatever remembers a capture's
/// settings, or points to its objects.
template <class T>
T& per_thread_and_capture() {
  struct Numbered {
    uint64_t capture = UINT64_MAX;
    std::optional<T> value;
  };
  Numbered& own = per_thread<Numbered>();
  if (const uint64_t capture = capture_number.load(std::memory_order_relaxed); own.capture != capture) [[unlikely]] {
    own.capture = capture;
    own.value.emplace();
  }
  return *own.value;  // NOLINT(bugprone-unchecked-optional-access): no capture has the initial number.
}

}  // namespace prof
