#pragma once

#include <algorithm>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "filter/syntax/pattern.h"
#include "model/settings.h"

namespace prof {

/// The grammar that NVTX and call-stack filters share. docs/selecting.md has it.
struct Expression {
  /// What a text with no "/", "[" or "]" is.
  enum class Bare { kSet, kStack };

  struct Item {
    std::optional<Pattern> name;  ///< Nothing for a wildcard.
    bool repeats = false;         ///< The wildcard stands for any number of frames.
  };

  /// Throws std::invalid_argument.
  Expression(std::string_view text, Bare bare);

  /// Matches the items against the frames that are `in_scope`. `is_named` tests a frame against a Pattern.
  template <class Frame, class InScope, class IsNamed>
  bool matches_stack(std::span<const Frame> stack, InScope in_scope, IsNamed is_named) const;

  std::vector<std::optional<Pattern>> scopes;  ///< What stands before each "@". Only a later one can be empty.
  bool is_stack = false;
  std::vector<Item> items;  ///< An unpinned end of a stack is a repeating wildcard here.
};

/// The name as it has to be written in an expression.
std::string escape_name(std::string_view name);

/// Includes and excludes together: some include matches, or there is none, and no exclude does.
template <class Test>
class Filter {
 public:
  explicit Filter(const Expressions& texts)
      : includes_(texts.include.begin(), texts.include.end()), excludes_(texts.exclude.begin(), texts.exclude.end()) {}

  bool empty() const { return includes_.empty() && excludes_.empty(); }
  bool has_includes() const { return !includes_.empty(); }
  bool passes(const auto& subject) const {
    const auto matches = [&](const Test& test) { return test.matches(subject); };
    return (includes_.empty() || std::any_of(includes_.begin(), includes_.end(), matches)) &&
           std::none_of(excludes_.begin(), excludes_.end(), matches);
  }

 private:
  std::vector<Test> includes_;
  std::vector<Test> excludes_;
};

// Glob matching that backs up to the latest repeating wildcard only, so it is never exponential.
template <class Frame, class InScope, class IsNamed>
bool Expression::matches_stack(std::span<const Frame> stack, InScope in_scope, IsNamed is_named) const {
  const auto next_in_scope = [&](size_t frame) {
    while (frame < stack.size() && !in_scope(stack[frame])) ++frame;
    return frame;
  };
  const auto accepts = [&](const Item& item, const Frame& frame) { return !item.name || is_named(frame, *item.name); };
  size_t item = 0;
  size_t retry_item = 0;  // 0: no repeating wildcard has been passed.
  size_t retry_frame = 0;
  for (size_t frame = next_in_scope(0); frame < stack.size();) {
    if (item < items.size() && items[item].repeats) {
      retry_item = ++item;
      retry_frame = frame;
    } else if (item < items.size() && accepts(items[item], stack[frame])) {
      ++item;
      frame = next_in_scope(frame + 1);
    } else if (retry_item > 0) {
      item = retry_item;
      frame = retry_frame = next_in_scope(retry_frame + 1);
    } else {
      return false;
    }
  }
  while (item < items.size() && items[item].repeats) ++item;
  return item == items.size();
}

}  // namespace prof
