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

/// A parsed expression in the grammar that NVTX and call-stack filters share, which docs/selecting.md describes.
struct Expression {
  /// Says how to read a text that has no "/", "[" or "]": as a comma list of names, or as a stack of one.
  enum class Bare { kSet, kStack };

  struct Item {
    std::optional<Pattern> name;  ///< A wildcard has no name.
    bool repeats = false;         ///< The wildcard stands for any number of frames.
  };

  Expression(std::string_view text, Bare bare);

  /// Matches the items against the frames that are `in_scope`. `is_named` tests a frame against a Pattern.
  template <class Frame, class InScope, class IsNamed>
  bool matches_stack(std::span<const Frame> stack, InScope in_scope, IsNamed is_named) const;

  std::vector<std::optional<Pattern>> scopes;  ///< These stand before each "@". The first cannot be empty.
  bool is_stack = false;
  std::vector<Item> items;  ///< An end of a stack that has no "[" or "]" gets a repeating wildcard here.
};

/// Returns the name as it has to be written in an expression.
std::string escape_name(std::string_view name);

/// A subject passes if it matches some include, or there is none, and it matches no exclude.
template <class Test>
class Filter {
 public:
  explicit Filter(const Expressions& texts)
      : includes_(texts.include.begin(), texts.include.end()), excludes_(texts.exclude.begin(), texts.exclude.end()) {}

  bool empty() const { return includes_.empty() && excludes_.empty(); }
  bool has_includes() const { return !includes_.empty(); }
  bool passes(const auto& subject) const {
    const auto matches = [&](const Test& test) { return test.matches(subject); };
    return (includes_.empty() || std::ranges::any_of(includes_, matches)) && std::ranges::none_of(excludes_, matches);
  }

 private:
  std::vector<Test> includes_;
  std::vector<Test> excludes_;
};

// This matches as a glob does. It backs up only to the latest repeating wildcard, so it never takes exponential time.
template <class Frame, class InScope, class IsNamed>
bool Expression::matches_stack(std::span<const Frame> stack, InScope in_scope, IsNamed is_named) const {
  const auto next_in_scope = [&](size_t frame) {
    while (frame < stack.size() && !in_scope(stack[frame])) ++frame;
    return frame;
  };
  const auto accepts = [&](const Item& item, const Frame& frame) { return !item.name || is_named(frame, *item.name); };
  size_t item = 0;
  size_t retry_item = 0;  // It is 0 until a repeating wildcard has been passed.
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
