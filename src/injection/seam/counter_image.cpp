#include "injection/seam/counter_image.h"

#include <sys/mman.h>

namespace prof {

CounterImage::CounterImage(size_t size_bytes) : file_(memfd_create("prof-counters", MFD_CLOEXEC)) {
  if (!file_ || ftruncate(file_.get(), static_cast<off_t>(size_bytes)) != 0) throw_errno("cannot make a counter image");
  bytes_ = map(size_bytes, true);
}

CounterImage::~CounterImage() {
  if (!bytes_.empty()) munmap(bytes_.data(), bytes_.size());
}

std::span<uint8_t> CounterImage::map(size_t size_bytes, bool shared) const {
  const int flags = shared ? MAP_SHARED | MAP_POPULATE : MAP_PRIVATE | MAP_NORESERVE;
  void* memory = mmap(nullptr, size_bytes, PROT_READ | PROT_WRITE, flags, file_.get(), 0);
  if (memory == MAP_FAILED) throw_errno("cannot map a counter image");
  return {static_cast<uint8_t*>(memory), size_bytes};
}

}  // namespace prof
