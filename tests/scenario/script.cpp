#include "script.h"

#include <algorithm>
#include <map>
#include <numeric>
#include <optional>
#include <sstream>
#include <stdexcept>
#include <utility>

#include "base/shell.h"
#include "base/text.h"

namespace scenario {
namespace {

struct Arity {
  size_t least;
  size_t most;
};

const std::map<std::string, Arity>& verbs() {
  static const std::map<std::string, Arity> table{{"launch", {1, 3}},
                                                  {"spin", {2, 2}},
                                                  {"collective", {1, 2}},
                                                  {"ring", {1, 1}},
                                                  {"nccl-ring", {1, 1}},
                                                  {"push", {1, 2}},
                                                  {"pop", {0, 1}},
                                                  {"start", {1, 2}},
                                                  {"end", {1, 2}},
                                                  {"stream", {1, 1}},
                                                  {"sync", {0, 0}},
                                                  {"sleep", {1, 1}},
                                                  {"profiler-start", {0, 0}},
                                                  {"profiler-stop", {0, 0}},
                                                  {"repeat", {1, 1}},
                                                  {"repeat-until", {1, 1}},
                                                  {"done", {0, 0}},
                                                  {"exit", {1, 1}},
                                                  {"signal", {1, 1}},
                                                  {"parallel", {1, 1}},
                                                  {"fork", {0, 0}},
                                                  {"run", {1, 64}},
                                                  {"two-devices", {1, 1}},
                                                  {"nccl-two-devices", {1, 1}},
                                                  {"retain-release", {0, 0}},
                                                  {"nccl-allreduce", {1, 2}},
                                                  {"nccl-allgather", {1, 2}},
                                                  {"nccl-broadcast", {1, 2}},
                                                  {"nccl-allgatherv", {1, 2}},
                                                  {"nccl-symmetric-allreduce", {1, 2}},
                                                  {"nccl-symmetric-allgather", {1, 2}},
                                                  {"nccl-copy-allgather", {1, 2}},
                                                  {"nccl-alltoall", {1, 2}},
                                                  {"nccl-exchange", {2, 2}},
                                                  {"nccl-first", {0, 0}},
                                                  {"nccl-nonblocking", {0, 0}},
                                                  {"nccl-init-in-group", {0, 0}},
                                                  {"nccl-2.24", {0, 0}},
                                                  {"nccl-2.25", {0, 0}},
                                                  {"nccl-2.26", {0, 0}},
                                                  {"nccl-2.27", {0, 0}},
                                                  {"nccl-2.28", {0, 0}},
                                                  {"nccl-2.29", {0, 0}},
                                                  {"nccl-2.32", {0, 0}},
                                                  {"nccl-split", {0, 0}},
                                                  {"nccl-simulate", {0, 0}},
                                                  {"nccl-group", {0, 0}},
                                                  {"say", {1, 1}},
                                                  {"handshake", {1, 1}},
                                                  {"launch-odd", {2, 2}},
                                                  {"graph", {1, 1}},
                                                  {"conditional-graph", {1, 1}},
                                                  {"child-graph", {0, 0}},
                                                  {"graph-launch", {1, 1}},
                                                  {"scratch", {1, 1}},
                                                  {"record", {1, 1}},
                                                  {"wait", {1, 1}},
                                                  {"destroy-contexts", {0, 0}},
                                                  {"cupti-subscribe", {0, 0}},
                                                  {"name-context", {1, 1}},
                                                  {"name-thread", {1, 1}},
                                                  {"name-stream", {1, 1}},
                                                  {"copy", {1, 1}},
                                                  {"cupti-finalize", {0, 0}}};
  return table;
}

std::vector<std::string> split_words(const std::string& text, const Command& where) try {
  return prof::shell_words(text);
} catch (const std::invalid_argument& error) {
  where.fail(error.what());
}

int parse_count(const std::string& text, const Command& where) {
  const auto number = prof::parse_int(text);
  if (!number || *number < 0) where.fail("'" + text + "' is not a number");
  return *number;
}

std::vector<int> parse_ranks(const std::string& list, const Command& where) {
  std::vector<int> ranks;
  std::istringstream items(list + ",");
  for (std::string item; std::getline(items, item, ',');) ranks.push_back(parse_count(item, where));
  std::sort(ranks.begin(), ranks.end());
  ranks.erase(std::unique(ranks.begin(), ranks.end()), ranks.end());
  return ranks;
}

std::vector<Command> parse_block(std::istream& text, int& line, const Command* opener) {
  std::vector<Command> commands;
  for (std::string content; std::getline(text, content);) {
    Command command{.line = ++line};
    auto words = split_words(content, command);
    if (words.empty()) continue;
    if (words.front().starts_with('@')) {
      command.only = parse_ranks(words.front().substr(1), command);
      words.erase(words.begin());
    }
    if (words.empty() || !verbs().contains(words.front())) command.fail("unknown command");
    command.verb = words.front();
    command.arguments.assign(words.begin() + 1, words.end());
    const Arity arity = verbs().at(command.verb);
    if (command.arguments.size() < arity.least || command.arguments.size() > arity.most) {
      command.fail("wrong number of arguments for " + command.verb);
    }
    if (command.verb == "done" && opener == nullptr) command.fail("done without repeat");
    if (command.verb == "done") return commands;
    if (command.verb.starts_with("repeat") || command.verb == "parallel" || command.verb == "nccl-group" ||
        command.verb == "nccl-simulate" || command.verb.ends_with("graph"))
      command.body = parse_block(text, line, &command);
    commands.push_back(std::move(command));
  }
  if (opener != nullptr) opener->fail(opener->verb + " without done");
  return commands;
}

}  // namespace

int Command::number(size_t index, int fallback) const {
  return index < arguments.size() ? parse_count(arguments[index], *this) : fallback;
}

std::vector<int> Command::ranks(size_t index, int world_size) const {
  if (index >= arguments.size()) {
    std::vector<int> all(static_cast<size_t>(world_size));
    std::iota(all.begin(), all.end(), 0);
    return all;
  }
  auto listed = parse_ranks(arguments[index], *this);
  if (listed.back() >= world_size) fail("the job has no rank " + std::to_string(listed.back()));
  return listed;
}

void Command::fail(const std::string& why) const {
  throw std::runtime_error("line " + std::to_string(line) + ": " + why);
}

std::vector<Command> parse_script(std::istream& text) {
  int line = 0;
  return parse_block(text, line, nullptr);
}

}  // namespace scenario
