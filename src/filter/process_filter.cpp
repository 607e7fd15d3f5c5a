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
      if (std::any_of(names.begin(), names.end(), [&](const std::string& name) { return entry.name.matches(name); })) {
        return entry.effect == Effect::kInclude;
      }
    }
  }
  return std::none_of(entries_.begin(), entries_.end(), [](const Entry& e) { return e.effect == Effect::kInclude; });
}

}  // namespace prof
