#pragma once

#include <array>
#include <atomic>
#include <memory>
#include <optional>
#include <string>
#include <string_view>

#include "communicator/descriptor.h"

// A link within a node is one Segment of shared memory, with a Unix socket beside it.
//
//   link's process                                       hub's process
//      write ----> [ to_hub:  written | read | bytes ] ----> read
//      read  <---- [ to_link: written | read | bytes ] <---- write
//            <------------ socket: the doorbell ------------>
//
// - A ring has one writer and one reader, and no lock that a dead process could hold.
// - `written` and `read` only grow. A message is its length as four bytes, then its bytes, and may outgrow the ring.
// - A reader sets `reader_asleep` before it sleeps, and only then does the writer spend a system call on the doorbell.
// - The socket closes when a process dies. Neither end trusts the counts or lengths that the other has written.
namespace prof {

struct Ring {
  static constexpr size_t kBytes = size_t{1} << 20;

  alignas(64) std::atomic<uint64_t> written;
  alignas(64) std::atomic<uint64_t> read;
  alignas(64) std::atomic<uint32_t> reader_asleep;
  alignas(64) std::array<char, kBytes> bytes;
};

struct Segment {
  static constexpr uint64_t kVersion = 0x70726f6600000001;

  uint64_t version;
  Ring to_hub;
  Ring to_link;
};
static_assert(std::atomic<uint64_t>::is_always_lock_free);
static_assert(sizeof(Segment) == 64 + 2 * (192 + Ring::kBytes));

/// Each end of a link has one of these. One thread may write while another reads.
class ShmemChannel {
 public:
  /// Makes the link's end, which creates the segment and passes it through the socket.
  static std::unique_ptr<ShmemChannel> create(Descriptor socket);
  /// Makes the hub's end, or returns null if the socket did not bring a segment.
  static std::unique_ptr<ShmemChannel> adopt(Descriptor socket);

  ShmemChannel(const ShmemChannel&) = delete;
  ShmemChannel& operator=(const ShmemChannel&) = delete;
  ~ShmemChannel();

  static void append_frame(std::string& bytes, std::string_view message);
  /// Says how many of `wanted` bytes would fit now.
  size_t room(size_t wanted);
  /// Writes as much as fits and returns how much that was.
  size_t write(std::string_view bytes);
  std::optional<std::string> read();

  /// Asks the writer to ring the doorbell. Returns false if there is something to read already.
  bool prepare_to_sleep();
  void stay_awake();
  /// Call this when the socket is readable.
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
  uint64_t seen_read_ = 0;  ///< Remembers `out_.read`, as looking again costs a cache miss.
  bool garbled_ = false;
  std::atomic<bool> closed_ = false;
};

}  // namespace prof
