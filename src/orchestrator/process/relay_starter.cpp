#include "orchestrator/process/relay_starter.h"

#include <fcntl.h>
#include <spawn.h>
#include <sys/wait.h>

#include <array>

#include "base/poll.h"
#include "orchestrator/process/injection.h"
#include "relay/orders.h"

namespace prof {

bool start_relay(const Descriptor& listener, const TcpAddress& head, const JobKeys& keys) {
  RelayOrders orders{.keys = keys, .head_port = head.port};
  head.ip.copy(orders.head_ip.data(), orders.head_ip.size() - 1);
  std::array<int, 2> ends{};
  if (pipe2(ends.data(), O_CLOEXEC) != 0) return false;
  const Descriptor input(ends[0]);
  if (write(Descriptor(ends[1]).get(), &orders, sizeof orders) != sizeof orders) return false;

  // Not as a Program: that would make us the reaper of the relay, which is to outlive us.
  std::string path = library_path("prof-relay");
  const std::array<char*, 2> words{path.data(), nullptr};
  posix_spawn_file_actions_t actions;
  posix_spawn_file_actions_init(&actions);
  posix_spawn_file_actions_adddup2(&actions, input.get(), STDIN_FILENO);
  posix_spawn_file_actions_adddup2(&actions, listener.get(), STDOUT_FILENO);
  pid_t pid = 0;
  const int error = posix_spawn(&pid, path.c_str(), &actions, nullptr, words.data(), environ);
  posix_spawn_file_actions_destroy(&actions);
  int status = -1;
  return error == 0 && poll_until([&] { return waitpid(pid, &status, WNOHANG) != 0; }, std::chrono::seconds(30)) &&
         status == 0;
}

}  // namespace prof
