#pragma once

#include <ostream>

#include "report/store/store.h"

namespace prof {

/// Writes the trace as JSON that Perfetto opens.
void write_perfetto(Store& store, std::ostream& out);

}  // namespace prof
