#pragma once

#include <cstdint>
#include <optional>
#include <vector>

#include "injection/cuda/driver_calls.h"
#include "injection/memory/memory_map.h"

namespace prof {

/// For each parameter in a demangled signature, whether it is an integer. Nothing if the name has no signature.
std::optional<std::vector<bool>> integer_parameters(const KernelName& kernel);

/// A hash of the launch's integer arguments, which may say how much work it does. Equal launches have an equal `key`.
///
/// Other arguments would only mislead: a loop swaps its buffers, a floating-point value is data, and the unused bytes
/// of a struct, such as PyTorch's lambdas, differ from launch to launch.
uint64_t hash_integer_arguments(const LaunchCall& call, const KernelName& kernel, uint64_t key,
                                const MemoryMap& memory);

}  // namespace prof
