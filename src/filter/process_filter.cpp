#include "filter/process_filter.h"

#include <algorithm>
#include <stdexcept>

#include "base/text.h"

namespace prof {

ProcessFilter::ProcessFilter(std::string_view text) {
  if (text.empty()) return;
  for (const std::string& entry : split_list(text)) {
    Effect effect = Effect::kInclude;
    if (entry.starts_with("exclude:")) effect = Effect::kExclude;
    if (entry.starts_with("exclude-tree:")) effect = Effect::kExcludeTree;
    const std::string name = effect == Effect::kInclude ? entry : entry.substr(entry.find(':') + 1);
    if (name.empty()) throw std::invalid_argument("'" + std::string(text) + "' has an entry with no name.");
    entries_.push_back({effect, Pattern::from_option(name)});
  }
}

bool ProcessFilter::passes(std::span<const Names> lineage) const {
  for (const Entry& entry : entries_) {
    const size_t reach = entry.effect == Effect::kExcludeTree ? lineage.size() : std::min<size_t>(1, lineage.size());
    for (const Names& names : lineage.first(reach)) {
      const auto matches = [&](const std::string& name) { return entry.name.matches(name); };
      if (std::ranges::any_of(names, matches)) return entry.effect == Effect::kInclude;
    }
  }
  return std::ranges::count(entries_, Effect::kInclude, &Entry::effect) == 0;
}

}  // namespace prof
