#include "base/nearest.h"

#include <algorithm>
#include <numeric>
#include <set>
#include <tuple>
#include <utility>

#include "base/text.h"

namespace prof {
namespace {

/// Only the start of a name is compared, as template names run to kilobytes and the distance takes quadratic time.
constexpr size_t kComparedBytes = 200;

size_t edit_distance(std::string_view a, std::string_view b) {
  std::vector<size_t> row(b.size() + 1);
  std::iota(row.begin(), row.end(), 0);
  for (const char letter : a) {
    size_t diagonal = row[0]++;
    for (size_t i = 1; i < row.size(); ++i) {
      const size_t best = std::min({row[i] + 1, row[i - 1] + 1, diagonal + (letter == b[i - 1] ? 0 : 1)});
      diagonal = std::exchange(row[i], best);
    }
  }
  return row.back();
}

}  // namespace

std::vector<std::string> nearest(std::string_view word, const std::vector<std::string>& candidates, size_t most) {
  constexpr size_t kTypo = 2;
  const std::string wanted = lower_case(word.substr(0, kComparedBytes));
  std::set<std::tuple<size_t, size_t, std::string_view>> ranked;
  for (const std::string& candidate : candidates) {
    const std::string name = lower_case(std::string_view(candidate).substr(0, kComparedBytes));
    const size_t distance = edit_distance(wanted, name);
    // A name that contains the word ranks right after the typing errors, however long it is.
    const bool holds = name.find(wanted) != std::string::npos;
    ranked.emplace(holds ? std::min(distance, kTypo) : distance, distance, candidate);
    if (ranked.size() > most) ranked.erase(std::prev(ranked.end()));
  }
  std::vector<std::string> names(ranked.size());
  std::ranges::transform(ranked, names.begin(), [](const auto& entry) { return std::get<2>(entry); });
  return names;
}

std::string suggest(std::string_view word, const std::vector<std::string>& candidates) {
  return candidates.empty() ? "" : " Nearest: " + join(nearest(word, candidates, 3), ", ") + ".";
}

}  // namespace prof
