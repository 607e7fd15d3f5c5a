#pragma once

#include <span>
#include <string_view>

#include "filter/syntax/expression.h"
#include "model/launch.h"

namespace prof {

/// The NVTX ranges around a launch.
struct NvtxView {
  std::span<const NvtxRange> stack;  ///< The push/pop ranges of all domains, outermost first.
  std::span<const NvtxRange> open;   ///< The process's start/end ranges.
};

/// One value of --nvtx-include or its kin.
class NvtxExpression {
 public:
  /// Throws std::invalid_argument.
  explicit NvtxExpression(std::string_view text);

  bool matches(const NvtxView& ranges) const;
  /// False if it speaks of start/end ranges.
  bool is_stack() const { return expression_.is_stack; }
  bool in_domain(const NvtxRange& range) const;
  /// True if one of its names fits the range, whatever the range's kind and domain.
  bool mentions(const NvtxRange& range) const;

 private:
  bool matches_set(std::span<const NvtxRange> open) const;

  Expression expression_;
};

using NvtxFilter = Filter<NvtxExpression>;

}  // namespace prof
