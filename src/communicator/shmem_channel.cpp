#include "communicator/shmem_channel.h"

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/socket.h>
#include <sys/stat.h>

#include <cerrno>
#include <cstring>
#include <utility>

#include "communicator/local_socket.h"
#include "model/limits.h"

namespace prof {
namespace {

constexpr size_t kHeaderBytes = sizeof(uint32_t);

Segment* map_segment(int fd) {
  void* memory = mmap(nullptr, sizeof(Segment), PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);
  return memory == MAP_FAILED ? nullptr : static_cast<Segment*>(memory);
}

}  // namespace

ShmemChannel::ShmemChannel(Descriptor socket, Segment* segment, bool is_hub)
    : socket_(std::move(socket)),
      segment_(segment),
      in_(is_hub ? segment->to_hub : segment->to_link),
      out_(is_hub ? segment->to_link : segment->to_hub) {}

ShmemChannel::~ShmemChannel() { munmap(segment_, sizeof(Segment)); }

std::unique_ptr<ShmemChannel> ShmemChannel::create(Descriptor socket) {
  // An anonymous file has no name for a stranger to open or a crash to leave behind.
  const Descriptor file(memfd_create("prof", MFD_CLOEXEC | MFD_ALLOW_SEALING));
  const bool sized = file && ftruncate(file.get(), sizeof(Segment)) == 0 && fchmod(file.get(), 0600) == 0 &&
                     fcntl(file.get(), F_ADD_SEALS, F_SEAL_SHRINK) == 0;
  Segment* segment = sized ? map_segment(file.get()) : nullptr;
  if (segment == nullptr) throw_errno("cannot make shared memory");
  segment->version = Segment::kVersion;
  std::unique_ptr<ShmemChannel> channel(new ShmemChannel(std::move(socket), segment, false));
  send_descriptor(channel->socket(), file.get());
  return channel;
}

std::unique_ptr<ShmemChannel> ShmemChannel::adopt(Descriptor socket) {
  const Descriptor file = receive_descriptor(socket.get());
  struct stat status {};
  if (!file || fstat(file.get(), &status) != 0 || status.st_size != sizeof(Segment)) return nullptr;
  const int seals = fcntl(file.get(), F_GET_SEALS);  // Reading a segment that has shrunk would kill us.
  Segment* segment = seals >= 0 && (seals & F_SEAL_SHRINK) != 0 ? map_segment(file.get()) : nullptr;
  if (segment == nullptr) return nullptr;
  std::unique_ptr<ShmemChannel> channel(new ShmemChannel(std::move(socket), segment, true));
  return segment->version == Segment::kVersion ? std::move(channel) : nullptr;
}

void ShmemChannel::append_frame(std::string& bytes, std::string_view message) {
  const auto length = static_cast<uint32_t>(message.size());
  bytes.reserve(bytes.size() + kHeaderBytes + message.size());
  bytes.append(reinterpret_cast<const char*>(&length), kHeaderBytes).append(message);
}

size_t ShmemChannel::room(size_t wanted) {
  const uint64_t written = out_.written.load(std::memory_order_relaxed);
  if (written - seen_read_ + wanted > Ring::kBytes) seen_read_ = out_.read.load(std::memory_order_acquire);
  return std::min<size_t>(wanted, Ring::kBytes - std::min<uint64_t>(written - seen_read_, Ring::kBytes));
}

size_t ShmemChannel::write(std::string_view bytes) {
  const uint64_t written = out_.written.load(std::memory_order_relaxed);
  const size_t count = room(bytes.size());
  if (count == 0) return 0;
  const size_t start = written % Ring::kBytes;
  const size_t first = bytes.copy(out_.bytes.data() + start, std::min(count, Ring::kBytes - start));
  bytes.copy(out_.bytes.data(), count - first, first);
  out_.written.store(written + count);
  if (out_.reader_asleep.load() != 0 && out_.reader_asleep.exchange(0) != 0)
    send(socket_.get(), "", 1, MSG_NOSIGNAL | MSG_DONTWAIT);
  // The next write would wait for these cache lines, which were last used a whole ring ago.
  for (const size_t ahead : {64U, 128U}) __builtin_prefetch(&out_.bytes[(written + count + ahead) % Ring::kBytes], 1);
  return count;
}

/// Extends `partial_` towards `wanted` bytes and returns its size.
size_t ShmemChannel::take(size_t wanted) {
  if (partial_.size() >= wanted) return partial_.size();
  const uint64_t read = in_.read.load(std::memory_order_relaxed);
  const uint64_t available = std::min<uint64_t>(in_.written.load(std::memory_order_acquire) - read, Ring::kBytes);
  const size_t count = std::min<size_t>(available, wanted - partial_.size());
  if (count == 0) return partial_.size();
  const size_t start = read % Ring::kBytes;
  const size_t first = std::min(count, Ring::kBytes - start);
  for (size_t ahead = 64; ahead < std::min<uint64_t>(available, 256); ahead += 64)
    __builtin_prefetch(&in_.bytes[(read + ahead) % Ring::kBytes]);
  partial_.append(in_.bytes.data() + start, first).append(in_.bytes.data(), count - first);
  in_.read.store(read + count, std::memory_order_release);
  return partial_.size();
}

std::optional<std::string> ShmemChannel::read() {
  if (garbled_ || take(kHeaderBytes) < kHeaderBytes) return std::nullopt;
  uint32_t length = 0;
  std::memcpy(&length, partial_.data(), kHeaderBytes);
  if (length > limits::kMessageBytes) {
    closed_ = garbled_ = true;
    return std::nullopt;
  }
  if (take(kHeaderBytes + length) < kHeaderBytes + length) return std::nullopt;
  return std::move(std::exchange(partial_, {}).erase(0, kHeaderBytes));
}

bool ShmemChannel::prepare_to_sleep() {
  in_.reader_asleep.store(1);
  return garbled_ || in_.written.load() == in_.read.load(std::memory_order_relaxed);
}

void ShmemChannel::stay_awake() {
  if (in_.reader_asleep.load(std::memory_order_relaxed) != 0) in_.reader_asleep.store(0, std::memory_order_relaxed);
}

void ShmemChannel::answer_doorbell() {
  std::array<char, 256> rings{};
  const ssize_t count = recv(socket_.get(), rings.data(), rings.size(), MSG_DONTWAIT);
  if (count == 0 || (count < 0 && errno != EAGAIN && errno != EINTR)) closed_ = true;
}

}  // namespace prof
