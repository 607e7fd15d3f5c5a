#pragma once

#include "chips/cupti.h"
#include "injection/seam/counter_backend.h"

namespace prof {

/// Adds the cause and the cure to one of CUPTI's errors.
CounterError explain(const CuptiError& error);

}  // namespace prof
