#pragma once

#include <ostream>

#include "report/analysis/presentation.h"

namespace prof {

/// JSON Lines: one object a result.
void print_json(Store& store, const PageStyle& style, std::ostream& out);

}  // namespace prof
