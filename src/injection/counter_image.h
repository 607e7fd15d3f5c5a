#pragma once

#include <cstdint>
#include <span>
#include <utility>
#include <vector>

namespace prof {

/// Memory that CUPTI adds a batch's counters to.
///
/// An image has to be sized before we know how long its batch will be, and takes about 1 MB a range. So images are
/// copied from a blank one page by page, leaving out the pages of zeros: unused room then costs no memory.
class CounterImage {
 public:
  explicit CounterImage(size_t size_bytes);
  CounterImage(CounterImage&& other) noexcept
      : bytes_(std::exchange(other.bytes_, {})), used_pages_(std::move(other.used_pages_)) {}
  CounterImage& operator=(CounterImage&& other) noexcept {
    std::swap(bytes_, other.bytes_);
    std::swap(used_pages_, other.used_pages_);
    return *this;
  }
  ~CounterImage();

  std::span<uint8_t> bytes() const { return bytes_; }

  /// Notes which pages hold data and gives the others back.
  void compact();
  /// As of the last `compact`.
  CounterImage clone() const;

 private:
  std::span<uint8_t> bytes_;
  std::vector<size_t> used_pages_;  ///< Their offsets.
};

}  // namespace prof
