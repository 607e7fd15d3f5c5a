#pragma once

#include <string>

#include "injection/api.h"

namespace prof {

/// Why CUPTI would not give us the counters, in the user's terms.
struct CounterRefusal {
  enum class Cause { kBusy, kPermission, kOther };

  Cause cause = Cause::kOther;
  std::string reason;
  std::string remedy;
};

CounterRefusal explain_refusal(const CuptiError& error);

}  // namespace prof
