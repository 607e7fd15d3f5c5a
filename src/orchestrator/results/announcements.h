#pragma once

#include <cstdint>
#include <deque>
#include <string>

#include "orchestrator/console/console.h"

namespace prof {

/// Holds back each result's line until the result is on disk, so that no crash loses one that was announced.
class Announcements {
 public:
  /// A result's place among the records that the `prof`'s own Recorder has got, and among those sent to the head.
  struct Position {
    uint64_t recorded = 0;
    uint64_t sent = 0;
  };

  void add(Position position, std::string line) { lines_.emplace_back(position, std::move(line)); }
  /// Prints the lines of the results that have come that far in either count.
  void print_up_to(Position saved, Console& console) {
    for (; !lines_.empty(); lines_.pop_front()) {
      auto& [position, line] = lines_.front();
      if (position.recorded > saved.recorded && position.sent > saved.sent) return;
      console.info(std::move(line));
    }
  }

 private:
  std::deque<std::pair<Position, std::string>> lines_;
};

}  // namespace prof
