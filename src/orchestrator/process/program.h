#pragma once

#include <sys/types.h>

#include <csignal>
#include <map>
#include <optional>
#include <string>
#include <vector>

namespace prof {

/// The user's program, and every process that it starts.
class Program {
 public:
  struct Exit {
    int status = 0;  ///< As a shell reports it.
    int signal = 0;
  };

  struct Streams {
    bool null_input = false;
    int input_fd = 0;
    int output_fd = 1;
    bool ends_with_us = false;  ///< It gets SIGTERM if this process is killed.
  };

  /// The executable's path, as the shell would find it.
  static std::optional<std::string> find(const std::string& name);
  /// Throws std::runtime_error if there is no such executable.
  static void check_exists(const std::string& name);

  /// Starts it with our environment, less the secret, plus `variables`. Throws std::runtime_error.
  Program(const std::vector<std::string>& command, const std::map<std::string, std::string>& variables,
          const sigset_t& signal_mask, const Streams& streams);
  Program(const Program&) = delete;
  Program& operator=(const Program&) = delete;

  /// From now on, ranks whose launcher has died stay our descendants. So would a relay, so call it after the
  /// rendezvous.
  static void adopt_orphans();

  pid_t pid() const { return pid_; }
  /// Collects processes that have ended. True if any is still running.
  bool reap();
  /// Of the first process, once `reap` has seen it end.
  const std::optional<Exit>& exit() const { return exit_; }

  void signal_first(int number) const;
  /// Launchers put ranks in sessions of their own, so this goes by descent, not by process group.
  static void signal_all(int number);

 private:
  pid_t pid_ = 0;
  std::optional<Exit> exit_;
};

}  // namespace prof
