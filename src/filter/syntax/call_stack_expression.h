#pragma once

#include <span>
#include <string_view>

#include "filter/syntax/expression.h"
#include "model/launch.h"

namespace prof {

/// One value of --native-include, --python-include or the matching excludes: [module@][file@]functions.
/// The module and the file choose the frames that the functions are matched against.
class CallStackExpression {
 public:
  explicit CallStackExpression(std::string_view text);

  /// The frames are outermost first.
  bool matches(std::span<const CallFrame> stack) const;

 private:
  bool in_scope(const CallFrame& frame) const;

  Expression expression_;
};

using CallStackFilter = Filter<CallStackExpression>;

}  // namespace prof
