#pragma once

#include <deque>
#include <map>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "base/clock.h"
#include "protocol/message.h"

// How results reach the head without delaying gates, with which they share a connection. A peer only offers them, and
// the head fetches little at a time: however large the job, a gate's message has at most that much ahead of it.
namespace prof {

/// A peer's side.
class UploadQueue {
 public:
  void add(const std::string& message);
  /// Nothing if there is no freight, or the head already knows of it.
  std::optional<UploadPending> offer();
  UploadChunk take();
  uint64_t size_bytes() const { return left_bytes_; }

 private:
  std::deque<std::string> frames_;
  size_t taken_bytes_ = 0;  ///< Of the first.
  uint64_t left_bytes_ = 0;
  bool offered_ = false;
};

/// The head's side.
class UploadReceiver {
 public:
  void add(int peer, const UploadPending& offer);
  void add(int peer, const UploadChunk& slice);
  /// The peers to ask for a slice now.
  std::vector<int> fetch(Instant now);

  /// A peer that may have a whole message here.
  std::optional<int> ready() const { return ready_.empty() ? std::nullopt : std::optional(ready_.begin()->first); }
  std::optional<std::string> unload(int peer);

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
