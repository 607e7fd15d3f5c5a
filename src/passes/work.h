#pragma once

#include <cstdint>
#include <span>
#include <string_view>
#include <vector>

#include "model/launch.h"
#include "model/settings.h"
#include "model/step_model.h"

namespace prof {

/// Covers the kernel, grid, block and shared memory, and NCCL's operations and bytes.
uint64_t launch_signature(const Launch& launch);

/// The NVTX stack, without the numbers in its names.
uint64_t stack_signature(std::span<const NvtxRange> stack);

/// Equal for ranges whose names differ only in their digits, as those of a loop's iterations do.
uint64_t range_key(const NvtxRange& range);

/// Appends a hash of each number in the name.
void add_numbers(std::string_view name, std::vector<uint64_t>& numbers);

/// Equal for the launches that application replay pairs, in their order, from one run to the next.
uint64_t match_key_of(const Launch& launch, int device, AppMatch match);

std::string without_digits(std::string name);

}  // namespace prof
