#pragma once

#include <optional>
#include <span>
#include <string_view>
#include <vector>

#include "filter/pattern.h"
#include "model/launch.h"

namespace prof {

/// The NVTX ranges around a launch.
struct NvtxView {
  std::span<const NvtxRange> stack;  ///< The thread's push/pop ranges of all domains, outermost first.
  std::span<const NvtxRange> open;   ///< The process's start/end ranges.
};

/// One value of --nvtx-include or its kin. docs/selecting.md has the grammar.
class NvtxExpression {
 public:
  /// Throws std::invalid_argument.
  explicit NvtxExpression(std::string_view text);

  bool matches(const NvtxView& ranges) const;

 private:
  struct Item {
    std::optional<Pattern> name;  ///< Nothing for a wildcard.
    bool repeats = false;         ///< The wildcard stands for any number of ranges.

    bool accepts(const NvtxRange& range) const { return !name || (!range.name.empty() && name->matches(range.name)); }
  };

  bool in_domain(const NvtxRange& range) const;
  bool matches_set(std::span<const NvtxRange> open) const;
  bool matches_stack(std::span<const NvtxRange> stack, const std::string& domain) const;

  std::optional<Pattern> domain_;  ///< Nothing for the default domain.
  bool is_stack_ = false;
  std::vector<Item> items_;  ///< An unpinned end of a stack is a repeating wildcard here.
};

/// Includes and excludes together: some include matches, or there is none, and no exclude does.
class NvtxFilter {
 public:
  NvtxFilter(const std::vector<std::string>& includes, const std::vector<std::string>& excludes);

  bool empty() const { return includes_.empty() && excludes_.empty(); }
  bool has_includes() const { return !includes_.empty(); }
  bool passes(const NvtxView& ranges) const;

 private:
  std::vector<NvtxExpression> includes_;
  std::vector<NvtxExpression> excludes_;
};

}  // namespace prof
