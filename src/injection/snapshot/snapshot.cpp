#include "injection/snapshot/snapshot.h"

#include <algorithm>
#include <numeric>

#include "injection/cuda/api.h"
#include "injection/support/host_memory.h"

namespace prof {
namespace {

constexpr size_t kAlignment = 256;
/// This much is left free, on the GPU and on the host, for the program, CUPTI and other ranks that may be saving too.
constexpr uint64_t kReserveBytes = uint64_t{4} << 30;
/// Copying this much to the host takes about a second.
constexpr uint64_t kCheapHostBytes = uint64_t{1} << 30;
constexpr size_t kChunksBetweenChecks = 256;
/// Extents this small often hold counters and flags, which a kernel may find without an argument.
constexpr size_t kSmallExtentBytes = size_t{2} << 20;

/// Returns how much of the free memory a snapshot may take: all but the reserve, and at least half.
uint64_t usable_bytes(uint64_t free) { return std::max(free / 2, free - std::min(free, kReserveBytes)); }

size_t aligned(size_t size) { return (size + kAlignment - 1) / kAlignment * kAlignment; }

/// Merges consecutive copies into one, where both their sources and their targets are adjacent.
class Copier {
 public:
  explicit Copier(CUstream stream) : stream_(stream) {}

  void add(CUdeviceptr target, CUdeviceptr source, size_t size, bool same_allocation) {
    if (!same_allocation || target != target_ + size_ || source != source_ + size_) {
      flush();
      target_ = target;
      source_ = source;
    }
    size_ += size;
  }

  void flush() {
    if (size_ > 0) PROF_CALL(cuMemcpyAsync, target_, source_, std::exchange(size_, 0), stream_);
  }

 private:
  CUstream stream_;
  CUdeviceptr target_ = 0;
  CUdeviceptr source_ = 0;
  size_t size_ = 0;
};

uint64_t bytes_of(std::span<const DeviceHasher::Chunk> chunks) {
  return std::accumulate(chunks.begin(), chunks.end(), uint64_t{0},
                         [](uint64_t sum, const auto& chunk) { return sum + aligned(chunk.size); });
}

}  // namespace

void Snapshot::save(Request request) {
  request_ = std::move(request);
  starts_.clear();
  for (const Extent& extent : request_.kept) starts_.insert(extent.base);
  kept_ = hasher_.scan(request_.kept);
  watched_ = hasher_.scan(request_.watched);
  on_device_.clear();

  size_t device_free = 0;
  size_t device_total = 0;
  PROF_CALL(cuMemGetInfo, &device_free, &device_total);
  const size_t device_room = usable_bytes(device_free);
  std::vector<Chunk> wanted = kept_;
  if (bytes_of(wanted) > device_room) {
    const uint64_t host_room = usable_bytes(host_room_bytes()) + on_host_.size() * DeviceHasher::kChunkBytes;
    const bool all = request_.spares_nothing && bytes_of(distinct(wanted)) <= device_room + host_room;
    if (!all) choose(wanted, device_room + std::min(host_room, kCheapHostBytes));
  }
  wanted = distinct(wanted);
  auto earlier = std::exchange(on_host_, {});
  std::erase_if(wanted,
                [&](const Chunk& chunk) { return on_host_.insert(earlier.extract(content_of(chunk))).inserted; });
  earlier.clear();
  keep_on_host(keep_on_device(wanted, device_room));
  PROF_CALL(cuStreamSynchronize, hasher_.stream());
}

std::vector<Snapshot::Chunk> Snapshot::distinct(std::vector<Chunk> chunks) {
  std::set<Content> seen;
  std::erase_if(chunks, [&](const Chunk& chunk) { return !seen.insert(content_of(chunk)).second; });
  return chunks;
}

void Snapshot::choose(std::vector<Chunk>& chunks, uint64_t room_bytes) const {
  const std::set<CUdeviceptr>& arguments = request_.arguments;
  std::set<CUdeviceptr> small;
  for (const Extent& extent : request_.kept) {
    if (extent.size <= kSmallExtentBytes) small.insert({extent.base, extent.base + DeviceHasher::kChunkBytes});
  }
  const auto distance = [&](const Chunk& chunk) -> uint64_t {
    const auto next = arguments.lower_bound(chunk.base + chunk.size);
    if (small.contains(chunk.base)) return DeviceHasher::kChunkBytes;
    return next == arguments.begin() ? UINT64_MAX : chunk.base - std::min(chunk.base, *std::prev(next));
  };
  std::multimap<uint64_t, Chunk> by_distance;
  for (const Chunk& chunk : chunks) by_distance.emplace(distance(chunk), chunk);
  chunks.clear();
  for (const auto& [gap, chunk] : by_distance) {
    if (aligned(chunk.size) > room_bytes) break;
    room_bytes -= aligned(chunk.size);
    chunks.push_back(chunk);
  }
  std::ranges::sort(chunks, {}, &Chunk::base);
}

std::span<const Snapshot::Chunk> Snapshot::keep_on_device(std::span<const Chunk> chunks, size_t room_bytes) {
  size_t size = 0;
  size_t count = 0;
  while (count < chunks.size() && size + aligned(chunks[count].size) <= room_bytes)
    size += aligned(chunks[count++].size);
  if (!arena_.reserve(size)) return keep_on_device(chunks, size / 4);  // Another process took the room.

  Copier copier(hasher_.stream());
  CUdeviceptr next = arena_.address();
  for (const Chunk& chunk : chunks.first(count)) {
    on_device_[content_of(chunk)] = next;
    copier.add(next, chunk.base, chunk.size, !starts_.contains(chunk.base));
    next += aligned(chunk.size);
  }
  copier.flush();
  return chunks.subspan(count);
}

void Snapshot::keep_on_host(std::span<const Chunk> chunks) {
  while (!chunks.empty()) {
    const auto part = chunks.first(std::min(chunks.size(), kChunksBetweenChecks));
    std::vector<size_t> sizes;
    for (const Chunk& chunk : part) sizes.push_back(chunk.size);
    auto copies = allocate_paged_in(sizes);
    for (size_t i = 0; i < part.size(); ++i) {
      PROF_CALL(cuMemcpyDtoHAsync, copies[i].get(), part[i].base, part[i].size, hasher_.stream());
      on_host_[content_of(part[i])] = std::move(copies[i]);
    }
    chunks = chunks.subspan(part.size());
    if (!chunks.empty() && host_room_bytes() < kReserveBytes) return;
  }
}

Snapshot::Change Snapshot::compare() {
  const auto changes = [&](const std::vector<Extent>& extents, const std::vector<Chunk>& before) {
    const std::vector<Chunk> now = hasher_.scan(extents);
    std::vector<Chunk> changed;
    for (size_t i = 0; i < now.size(); ++i) {
      if (now[i].digest != before[i].digest) changed.push_back(before[i]);
    }
    return changed;
  };
  if (!changes(request_.watched, watched_).empty()) return Change::kWatched;
  changed_ = changes(request_.kept, kept_);
  for (const Chunk& chunk : changed_) {
    if (!on_device_.contains(content_of(chunk)) && !on_host_.contains(content_of(chunk))) return Change::kNotKept;
  }
  return Change::kRestorable;
}

bool Snapshot::has_changed(std::span<const Extent> extents) const {
  return std::ranges::any_of(changed_, [&](const Chunk& chunk) {
    return std::ranges::any_of(extents, [&](const Extent& extent) { return chunk.base - extent.base < extent.size; });
  });
}

void Snapshot::restore() {
  Copier copier(hasher_.stream());
  for (const Chunk& chunk : changed_) {
    if (const auto copy = on_device_.find(content_of(chunk)); copy != on_device_.end()) {
      copier.add(chunk.base, copy->second, chunk.size, !starts_.contains(chunk.base));
    } else {
      PROF_CALL(cuMemcpyHtoDAsync, chunk.base, on_host_.at(content_of(chunk)).get(), chunk.size, hasher_.stream());
    }
  }
  copier.flush();
  PROF_CALL(cuStreamSynchronize, hasher_.stream());
}

void Snapshot::free_device() {
  on_device_.clear();
  arena_.free();
}

}  // namespace prof
