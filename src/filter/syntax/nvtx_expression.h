#pragma once

#include <span>
#include <string_view>

#include "filter/syntax/expression.h"
#include "model/launch.h"

namespace prof {

/// The NVTX ranges around a launch.
struct NvtxView {
  std::span<const NvtxRange> stack;  ///< These are the push/pop ranges of all domains, outermost first.
  std::span<const NvtxRange> open;   ///< These are the process's open start/end ranges.
};

/// One value of --nvtx-include, --nvtx-exclude or the matching lockstep options.
class NvtxExpression {
 public:
  explicit NvtxExpression(std::string_view text);

  bool matches(const NvtxView& ranges) const;
  /// Returns true if it is about push/pop ranges, and false if about start/end ranges.
  bool is_stack() const { return expression_.is_stack; }
  bool in_domain(const NvtxRange& range) const;
  /// Returns true if one of its names fits the range, whatever the range's kind and domain.
  bool mentions(const NvtxRange& range) const;

 private:
  bool matches_set(std::span<const NvtxRange> open) const;

  Expression expression_;
};

using NvtxFilter = Filter<NvtxExpression>;

}  // namespace prof
