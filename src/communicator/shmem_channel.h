#pragma once

#include <array>
#include <atomic>
#include <memory>
#include <optional>
#include <string>
#include <string_view>

#include "communicator/descriptor.h"

namespace prof {

/// A stream of bytes in shared memory with one writer and one reader. There is no lock for a dead process to hold.
struct Ring {
  static constexpr size_t kBytes = size_t{1} << 20;

  alignas(64) std::atomic<uint64_t> written;
  alignas(64) std::atomic<uint64_t> read;
  alignas(64) std::atomic<uint32_t> reader_asleep;
  alignas(64) std::array<char, kBytes> bytes;
};

/// The whole of a link's shared memory. A message is its length as four bytes, then its bytes, and may be longer
/// than a ring.
struct Segment {
  static constexpr uint64_t kVersion = 0x70726f6600000001;

  uint64_t version;
  Ring to_hub;
  Ring to_link;
};
static_assert(std::atomic<uint64_t>::is_always_lock_free);
static_assert(sizeof(Segment) == 64 + 2 * (192 + Ring::kBytes));

/// One end of a link. The socket beside the rings wakes a sleeping reader, and closes when a process dies.
/// One thread may write while another reads.
class ShmemChannel {
 public:
  /// The link's end: makes the segment and passes it through the socket.
  static std::unique_ptr<ShmemChannel> create(Descriptor socket);
  /// The hub's end. Null if the socket did not bring a segment.
  static std::unique_ptr<ShmemChannel> adopt(Descriptor socket);

  ShmemChannel(const ShmemChannel&) = delete;
  ShmemChannel& operator=(const ShmemChannel&) = delete;
  ~ShmemChannel();

  static void append_frame(std::string& bytes, std::string_view message);
  /// Up to `wanted` bytes.
  size_t room(size_t wanted);
  /// Writes as much as fits and returns how much that was.
  size_t write(std::string_view bytes);
  std::optional<std::string> read();

  /// Asks the writer to ring the socket. False if there is something to read already.
  bool prepare_to_sleep();
  void stay_awake();
  /// Call when the socket is readable.
  void answer_doorbell();

  /// The other end has gone, or has written nonsense. Earlier messages can still be read.
  bool closed() const { return closed_; }
  int socket() const { return socket_.get(); }

 private:
  ShmemChannel(Descriptor socket, Segment* segment, bool is_hub);
  size_t take(size_t wanted);

  Descriptor socket_;
  Segment* segment_;
  Ring& in_;
  Ring& out_;
  std::string partial_;
  uint64_t seen_read_ = 0;  ///< Of `out_`. Looking anew costs a cache miss.
  bool garbled_ = false;
  std::atomic<bool> closed_ = false;
};

}  // namespace prof
