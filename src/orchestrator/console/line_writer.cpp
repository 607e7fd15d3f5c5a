#include "orchestrator/console/line_writer.h"

#include <unistd.h>

#include "model/limits.h"

namespace prof {

void write_line(int fd, std::string_view line) {
  [[maybe_unused]] const ssize_t written = write(fd, line.data(), line.size());
}

LineWriter::~LineWriter() {
  {
    const std::lock_guard lock(mutex_);
    stopping_ = true;
  }
  changed_.notify_one();
  thread_.join();
}

void LineWriter::add(int fd, std::string_view line) {
  const std::lock_guard lock(mutex_);
  if (size_bytes_ > limits::kUnprintedBytes) {
    ++dropped_;
    return;
  }
  size_bytes_ += line.size();
  lines_.emplace_back(fd, line);
  changed_.notify_one();
}

void LineWriter::work() {
  while (true) {
    std::unique_lock lock(mutex_);
    changed_.wait(lock, [&] { return stopping_ || !lines_.empty(); });
    if (lines_.empty()) return;
    const auto [fd, line] = std::move(lines_.front());
    lines_.pop_front();
    size_bytes_ -= line.size();
    lock.unlock();
    write_line(fd, line);
  }
}

}  // namespace prof
