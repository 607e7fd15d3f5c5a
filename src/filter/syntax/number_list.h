#pragma once

#include <string_view>
#include <utility>
#include <vector>

namespace prof {

/// The value of --ranks or --devices, such as "0,4-7". An empty text stands for every number.
class NumberList {
 public:
  explicit NumberList(std::string_view text);

  bool everything() const { return spans_.empty(); }
  bool contains(int number) const;
  int least() const { return everything() ? 0 : spans_.front().first; }

 private:
  std::vector<std::pair<int, int>> spans_;  ///< Each has its first and last number. They are sorted.
};

}  // namespace prof
