#pragma once

#include <sys/types.h>

#include <chrono>
#include <optional>
#include <string>
#include <vector>

// What /proc says of other processes.
namespace prof {

struct ProcessStatus {
  std::string name;
  bool has_ended = false;  ///< Its parent has yet to collect it.
  pid_t parent = 0;
  std::chrono::system_clock::time_point started;
};

/// Nothing if there is no such process.
std::optional<ProcessStatus> status_of(pid_t pid);
bool is_running(pid_t pid);

/// The whole of /proc/PID/FILE. Empty if it cannot be read.
std::string read_proc_file(pid_t pid, const char* file);

/// The process, then its parent, and so on. It leaves out init, and stops ahead of `root`.
std::vector<pid_t> ancestry_of(pid_t pid, pid_t root = 1);
/// The process's children, theirs, and so on.
std::vector<pid_t> descendants_of(pid_t pid);

}  // namespace prof
