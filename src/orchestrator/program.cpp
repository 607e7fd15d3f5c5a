#include "orchestrator/program.h"

#include <fcntl.h>
#include <spawn.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include <cstring>
#include <filesystem>
#include <fstream>
#include <sstream>
#include <stdexcept>

#include "model/launcher.h"
#include "model/text.h"

namespace prof {
namespace {

std::vector<char*> pointers_to(const std::vector<std::string>& words) {
  std::vector<char*> pointers;
  pointers.reserve(words.size() + 1);
  for (const std::string& word : words) pointers.push_back(const_cast<char*>(word.c_str()));
  pointers.push_back(nullptr);
  return pointers;
}

std::multimap<pid_t, pid_t> children_by_parent() {
  std::multimap<pid_t, pid_t> children;
  std::error_code ignored;
  for (const auto& entry : std::filesystem::directory_iterator("/proc", ignored)) {
    const auto pid = parse_int(entry.path().filename().string());
    if (const auto parent = pid ? Program::parent_of(*pid) : std::nullopt; pid && parent)
      children.emplace(*parent, *pid);
  }
  return children;
}

[[noreturn]] void cannot_start(const std::string& name, const std::string& why) {
  throw std::runtime_error("Cannot start '" + name + "': " + why + ".");
}

}  // namespace

std::optional<pid_t> Program::parent_of(pid_t pid) {
  std::string status;
  std::getline(std::ifstream("/proc/" + std::to_string(pid) + "/stat"), status, '\0');
  std::istringstream fields(status.substr(status.rfind(')') + 1));  // After the name, which may hold anything.
  char state = 0;
  pid_t parent = 0;
  return fields >> state >> parent ? std::optional(parent) : std::nullopt;
}

std::optional<std::string> Program::find(const std::string& name) {
  if (name.find('/') != std::string::npos) return access(name.c_str(), X_OK) == 0 ? std::optional(name) : std::nullopt;
  std::istringstream path(process_variable("PATH").value_or("/bin:/usr/bin") + ":");
  for (std::string folder; std::getline(path, folder, ':');) {
    if (auto file = std::filesystem::path(folder) / name; access(file.c_str(), X_OK) == 0) return file;
  }
  return std::nullopt;
}

void Program::check_exists(const std::string& name) {
  if (find(name)) return;
  if (name.find('/') != std::string::npos) cannot_start(name, std::strerror(errno));
  cannot_start(name,
               access(name.c_str(), X_OK) == 0 ? "it is not on the PATH; write ./" + name : "it is not on the PATH");
}

Program::Program(const std::vector<std::string>& command, const std::map<std::string, std::string>& variables,
                 const sigset_t& signal_mask, const Streams& streams) {
  std::vector<std::string> environment;
  for (char** entry = environ; *entry != nullptr; ++entry) {
    if (!variables.contains(std::string(*entry, std::strcspn(*entry, "=")))) environment.emplace_back(*entry);
  }
  for (const auto& [name, value] : variables) environment.emplace_back(name).append("=").append(value);

  prctl(PR_SET_CHILD_SUBREAPER, 1);  // Ranks whose launcher has died stay our descendants.
  posix_spawnattr_t attributes;
  posix_spawnattr_init(&attributes);
  posix_spawnattr_setsigmask(&attributes, &signal_mask);
  posix_spawnattr_setflags(&attributes, POSIX_SPAWN_SETSIGMASK);
  posix_spawn_file_actions_t actions;
  posix_spawn_file_actions_init(&actions);
  if (streams.null_input) posix_spawn_file_actions_addopen(&actions, STDIN_FILENO, "/dev/null", O_RDONLY, 0);
  if (streams.input_fd != STDIN_FILENO) posix_spawn_file_actions_adddup2(&actions, streams.input_fd, STDIN_FILENO);
  if (streams.output_fd != STDOUT_FILENO) posix_spawn_file_actions_adddup2(&actions, streams.output_fd, STDOUT_FILENO);
  const int error = posix_spawnp(&pid_, command.front().c_str(), &actions, &attributes, pointers_to(command).data(),
                                 pointers_to(environment).data());
  posix_spawn_file_actions_destroy(&actions);
  posix_spawnattr_destroy(&attributes);
  if (error != 0) cannot_start(command.front(), std::strerror(error));
}

bool Program::reap() {
  while (true) {
    int status = 0;
    const pid_t ended = waitpid(-1, &status, WNOHANG);
    if (ended <= 0) return ended == 0;
    if (ended != pid_) continue;
    exit_ = WIFSIGNALED(status) ? Exit{128 + WTERMSIG(status), WTERMSIG(status)} : Exit{WEXITSTATUS(status)};
  }
}

void Program::signal_first(int number) const {
  if (!exit_) kill(pid_, number);
}

void Program::signal_all(int number) {
  const auto children = children_by_parent();
  std::vector<pid_t> family{getpid()};
  for (size_t i = 0; i < family.size() && i <= children.size(); ++i) {
    for (auto [child, end] = children.equal_range(family[i]); child != end; ++child) family.push_back(child->second);
  }
  for (size_t i = 1; i < family.size(); ++i) kill(family[i], number);
}

}  // namespace prof
