#include "orchestrator/console/log_file.h"

#include <fcntl.h>
#include <sys/file.h>
#include <sys/stat.h>

#include <cstring>
#include <filesystem>

#include "base/poll.h"
#include "orchestrator/process/launcher_process.h"

namespace prof {
namespace {

/// Limits the waits for a pipe's reader to come, and for another rank to empty the file.
constexpr Duration kLogTimeout = std::chrono::seconds(5);

bool was_written_by_this_job(const std::string& path) {
  const auto launcher = LauncherProcess::find();
  std::error_code ignored;
  return launcher &&
         std::chrono::file_clock::to_sys(std::filesystem::last_write_time(path, ignored)) >= launcher->started();
}

}  // namespace

Descriptor open_log_file(const std::string& path) {
  std::error_code ignored;
  const bool is_stream = std::filesystem::is_other(path, ignored);
  // NFS gives a shared lock only to a reader.
  const int flags = (is_stream ? O_WRONLY : O_RDWR | O_CREAT) | O_APPEND | O_NONBLOCK | O_CLOEXEC;
  Descriptor log;
  int error = 0;
  const auto opens = [&] {
    log = Descriptor(open(path.c_str(), flags, 0666));
    error = errno;
    return log || error != ENXIO;
  };
  const auto refusal = [&](const char* why) {
    return std::runtime_error("Cannot write the log file " + path + ": " + why + ".");
  };
  if (!poll_until(opens, kLogTimeout)) throw refusal("nothing reads from it");
  if (!log) throw refusal(std::strerror(error));
  fcntl(log.get(), F_SETFL, O_APPEND);
  if (is_stream) return log;

  const auto is_locked_out = [&](int kind) { return flock(log.get(), kind | LOCK_NB) != 0 && errno == EWOULDBLOCK; };
  if (!is_locked_out(LOCK_EX) && !was_written_by_this_job(path) && ftruncate(log.get(), 0) != 0)
    throw refusal(std::strerror(errno));
  poll_until([&] { return !is_locked_out(LOCK_SH); }, kLogTimeout);
  return log;
}

}  // namespace prof
