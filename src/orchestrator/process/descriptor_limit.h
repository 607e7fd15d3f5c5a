#pragma once

#include <optional>
#include <string>

// A head has a descriptor for each node, and a `prof` one for each rank below it. The soft limit is often 1,024.
namespace prof {

/// As far as the hard limit allows.
void raise_descriptor_limit();
/// In a forked child, which may rely on the soft limit: select(2) fails beyond 1,024.
void restore_descriptor_limit();

/// What to tell the user if that many more connections would leave too few for the report.
std::optional<std::string> descriptor_shortage(int connections);

}  // namespace prof
