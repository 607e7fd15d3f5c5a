#pragma once

#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "filter/syntax/pattern.h"

namespace prof {

/// The value of --target-processes-filter: a comma list of NAME, regex:E, exclude:NAME and exclude-tree:NAME.
class ProcessFilter {
 public:
  /// The names that one process goes by.
  using Names = std::vector<std::string>;

  /// An empty text selects every process. Throws std::invalid_argument.
  explicit ProcessFilter(std::string_view text);

  bool empty() const { return entries_.empty(); }
  /// `lineage` has the process itself, then its parent, and so on. The first entry of the filter that matches decides.
  bool passes(std::span<const Names> lineage) const;

 private:
  enum class Effect { kInclude, kExclude, kExcludeTree };
  struct Entry {
    Effect effect;
    Pattern name;
  };

  std::vector<Entry> entries_;
};

}  // namespace prof
