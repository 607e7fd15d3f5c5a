#pragma once

#include <cstdint>
#include <span>
#include <utility>

#include "communicator/descriptor.h"

namespace prof {

/// Memory that CUPTI adds a batch's counters to.
///
/// An image has to be sized before we know how long its batch will be, and takes about 1 MB a range. So images are
/// copy-on-write views of one blank: room that a batch does not use costs neither memory nor time.
class CounterImage {
 public:
  /// Makes a blank image, for CUPTI to initialise. It must not change once it has views.
  explicit CounterImage(size_t size_bytes);
  CounterImage(CounterImage&& other) noexcept
      : file_(std::move(other.file_)), bytes_(std::exchange(other.bytes_, {})) {}
  CounterImage& operator=(CounterImage&&) = delete;
  ~CounterImage();

  std::span<uint8_t> bytes() const { return bytes_; }
  CounterImage view() const { return CounterImage(map(bytes_.size(), false)); }

 private:
  explicit CounterImage(std::span<uint8_t> bytes) : bytes_(bytes) {}
  std::span<uint8_t> map(size_t size_bytes, bool shared) const;

  Descriptor file_;
  std::span<uint8_t> bytes_;
};

}  // namespace prof
