#pragma once

#include <condition_variable>
#include <cstdint>
#include <deque>
#include <mutex>
#include <string>
#include <thread>

namespace prof {

/// Makes one write(2), so that the lines of several ranks do not mix. It ignores errors: a closed output is no reason
/// to stop profiling.
void write_line(int fd, std::string_view line);

/// Writes lines on a thread of its own. An output that nobody reads, such as a pager's, must not hold up the job.
class LineWriter {
 public:
  LineWriter() : thread_([this] { work(); }) {}
  LineWriter(const LineWriter&) = delete;
  LineWriter& operator=(const LineWriter&) = delete;
  /// Writes the lines that are waiting.
  ~LineWriter();

  /// Drops the line if more than limits::kUnprintedBytes are waiting.
  void add(int fd, std::string_view line);
  uint64_t dropped() const { return dropped_; }

 private:
  void work();

  uint64_t dropped_ = 0;
  std::mutex mutex_;
  std::condition_variable changed_;
  std::deque<std::pair<int, std::string>> lines_;
  size_t size_bytes_ = 0;
  bool stopping_ = false;
  std::thread thread_;
};

}  // namespace prof
