#pragma once

#include <atomic>
#include <utility>

namespace prof {

/// Lets the program's threads reach an object that lasts only as long as a capture, with no lock. Its owner publishes
/// it, later withdraws it, and destroys it once it is unused.
template <class T>
class Published {
 public:
  /// Keeps the object alive. It is null if none was published.
  class Use {
   public:
    Use() = default;
    Use(Use&& other) noexcept : object_(other.object_), users_(std::exchange(other.users_, nullptr)) {}
    Use& operator=(Use other) noexcept {
      std::swap(object_, other.object_);
      std::swap(users_, other.users_);
      return *this;
    }
    ~Use() {
      if (users_ != nullptr) --*users_;
    }

    explicit operator bool() const { return object_ != nullptr; }
    T* operator->() const { return object_; }
    T& operator*() const { return *object_; }
    /// Extends this use beyond its scope, until a later callback takes it over with `resume`.
    void suspend() { users_ = nullptr; }

   private:
    friend class Published;
    Use(T* object, std::atomic<int>* users) : object_(object), users_(users) {}

    T* object_ = nullptr;
    std::atomic<int>* users_ = nullptr;
  };

  Use use() {
    if (T* lasting = lasting_.load(std::memory_order_acquire)) return {lasting, nullptr};
    if (object_.load(std::memory_order_relaxed) == nullptr) return {};
    // Either `withdraw` comes before the second look, or `is_unused` sees the count.
    ++users_;
    return {object_.load(), &users_};
  }
  /// The result is null if the object has been withdrawn meanwhile, but keeps it alive all the same.
  Use resume() { return lasting_.load(std::memory_order_acquire) != nullptr ? use() : Use(object_.load(), &users_); }

  /// An object that is never destroyed spares its users the counting.
  void publish_for_good(T* object) { lasting_ = object; }
  void publish(T* object) { object_ = object; }
  void withdraw() { lasting_ = object_ = nullptr; }
  bool is_unused() const { return users_ == 0; }

 private:
  std::atomic<T*> lasting_ = nullptr;
  std::atomic<T*> object_ = nullptr;
  std::atomic<int> users_ = 0;
};

}  // namespace prof
