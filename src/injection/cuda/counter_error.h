#pragma once

#include <string>

#include "injection/cuda/api.h"

namespace prof {

/// Why CUPTI would not give us the counters, in the user's terms.
struct CounterError {
  enum class Cause { kBusy, kPermission, kOther };

  Cause cause = Cause::kOther;
  std::string reason;
  std::string remedy;
};

CounterError explain_refusal(const CuptiError& error);

}  // namespace prof
