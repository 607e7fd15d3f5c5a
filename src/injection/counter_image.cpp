#include "injection/counter_image.h"

#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>
#include <cstring>
#include <new>

namespace prof {
namespace {

size_t page_bytes() { return static_cast<size_t>(sysconf(_SC_PAGESIZE)); }

}  // namespace

CounterImage::CounterImage(size_t size_bytes) {
  void* memory = mmap(nullptr, size_bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
  if (memory == MAP_FAILED) throw std::bad_alloc();
  madvise(memory, size_bytes, MADV_NOHUGEPAGE);
  bytes_ = {static_cast<uint8_t*>(memory), size_bytes};
}

CounterImage::~CounterImage() {
  if (!bytes_.empty()) munmap(bytes_.data(), bytes_.size());
}

void CounterImage::compact() {
  const size_t page = page_bytes();
  const std::vector<uint8_t> zeros(page);
  used_pages_.clear();
  size_t unused_from = 0;
  for (size_t offset = 0; offset < bytes_.size(); offset += page) {
    if (std::memcmp(bytes_.data() + offset, zeros.data(), page) == 0) continue;
    if (offset > unused_from) madvise(bytes_.data() + unused_from, offset - unused_from, MADV_DONTNEED);
    used_pages_.push_back(offset);
    unused_from = offset + page;
  }
  if (bytes_.size() > unused_from) madvise(bytes_.data() + unused_from, bytes_.size() - unused_from, MADV_DONTNEED);
}

CounterImage CounterImage::clone() const {
  CounterImage copy(bytes_.size());
  const size_t page = page_bytes();
  for (const size_t offset : used_pages_) std::memcpy(copy.bytes_.data() + offset, bytes_.data() + offset, page);
  return copy;
}

}  // namespace prof
