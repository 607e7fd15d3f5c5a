#pragma once

#include <random>
#include <string>
#include <vector>

namespace prof {

/// For property tests. The seed is fixed, so a failure comes back on every run.
class RandomText {
 public:
  size_t below(size_t limit) { return engine_() % limit; }
  std::string pick(const std::vector<std::string>& choices) { return choices[below(choices.size())]; }

  /// One to `most` pieces in a row.
  std::string run_of(const std::vector<std::string>& pieces, size_t most) {
    std::string text;
    for (size_t count = 1 + below(most); count > 0; --count) text += pick(pieces);
    return text;
  }

  /// With every character that means something to one of the parsers, apart from line ends.
  std::string name() {
    return run_of({"a",  "B", "7", " ",  "@", ",", "[", "]", "/", "*",     "+",
                   "\\", "$", "'", "\"", ":", "=", ";", "#", "-", "\u00e9"},
                  8);
  }

 private:
  std::mt19937 engine_{1};
};

}  // namespace prof
