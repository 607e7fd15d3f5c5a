#pragma once

#include <istream>
#include <string>
#include <vector>

namespace scenario {

struct Command {
  int line = 0;
  std::vector<int> only;  ///< Lists the ranks after "@". If it is empty, all ranks run the command.
  std::string verb;
  std::vector<std::string> arguments;
  std::vector<Command> body;

  /// These throw std::runtime_error, naming the line.
  int number(size_t index, int fallback = 0) const;
  /// Reads a list such as "0,2". Returns every rank if the argument is left out.
  std::vector<int> ranks(size_t index, int world_size) const;
  [[noreturn]] void fail(const std::string& why) const;
};

/// docs/testing.md lists the commands. Throws std::runtime_error.
std::vector<Command> parse_script(std::istream& text);

}  // namespace scenario
