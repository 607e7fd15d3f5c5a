#include "filter/syntax/number_list.h"

#include <algorithm>
#include <stdexcept>

#include "base/text.h"

namespace prof {

NumberList::NumberList(std::string_view text) {
  if (text.empty()) return;
  for (const std::string& item : split_list(text)) {
    const auto ends = split_list(item, '-');
    const auto first = parse_int(ends.front());
    const auto last = parse_int(ends.back());
    if (ends.size() > 2 || !first || !last || *first > *last) {
      throw std::invalid_argument("'" + item +
                                  "' is neither a number from 0 nor a rising span. Write a list such as 0,4-7.");
    }
    spans_.emplace_back(*first, *last);
  }
  std::sort(spans_.begin(), spans_.end());
}

bool NumberList::contains(int number) const {
  const auto holds = [&](const auto& span) { return span.first <= number && number <= span.second; };
  return everything() || std::ranges::any_of(spans_, holds);
}

}  // namespace prof
