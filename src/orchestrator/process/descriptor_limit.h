#pragma once

#include <optional>
#include <string>

// A head needs a descriptor for each node, and a `prof` one for each of its ranks, but the soft limit is often 1,024.
namespace prof {

/// Raises the soft limit to the hard one.
void raise_descriptor_limit();
/// A forked child calls this, as the program may rely on the old limit: select(2) fails beyond 1,024.
void restore_descriptor_limit();
/// Returns a message for the user if that many more connections would leave too few descriptors for the report.
std::optional<std::string> descriptor_shortage(int connections);

}  // namespace prof
