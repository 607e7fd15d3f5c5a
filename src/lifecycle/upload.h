#pragma once

#include <deque>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "base/clock.h"
#include "protocol/message.h"

// Results share a connection with the gates, and must not delay them. So a peer only says that it has some, and the
// head fetches a few chunks at a time. However large the job, a gate's message has at most those chunks ahead of it.
namespace prof {

/// Holds a peer's encoded uploads until the head asks for them.
class UploadQueue {
 public:
  void add(const std::string& message);
  /// Returns nothing if the queue is empty, or the head already knows that it is not.
  std::optional<UploadPending> offer();
  UploadChunk take();
  uint64_t size_bytes() const { return left_bytes_; }

 private:
  std::deque<std::string> frames_;
  size_t taken_bytes_ = 0;  ///< This much of the first frame has been sent.
  uint64_t left_bytes_ = 0;
  bool offered_ = false;
};

/// Decides which peers the head asks for a chunk, and puts their chunks together into messages.
class UploadReceiver {
 public:
  void add(int peer, const UploadPending& offer);
  void add(int peer, const UploadChunk& chunk);
  /// Returns the peers to ask for a chunk now.
  std::vector<int> fetch(Instant now);

  /// Returns a peer that may have a whole message here.
  std::optional<int> ready() const { return ready_.empty() ? std::nullopt : std::optional(ready_.begin()->first); }
  std::optional<std::string> take(int peer);

 private:
  struct Stream {
    std::string bytes;
    size_t read = 0;
  };
  struct Fetched {
    uint64_t size_bytes = 0;
    Instant until;
  };

  std::deque<int> queue_;
  std::map<int, uint64_t> offers_;
  std::map<int, Fetched> fetched_;
  std::map<int, Stream> ready_;
  std::map<int, std::string> unfinished_;
};

}  // namespace prof
