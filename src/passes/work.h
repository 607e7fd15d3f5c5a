#pragma once

#include <cstdint>
#include <span>
#include <string_view>
#include <vector>

#include "model/launch.h"
#include "model/settings.h"
#include "model/step_model.h"

namespace prof {

/// Returns a hash of the kernel, grid, block and shared memory, and of the NCCL calls.
uint64_t launch_signature(const Launch& launch);

/// Returns a hash of the NVTX stack that ignores the digits in its names.
uint64_t stack_signature(std::span<const NvtxRange> stack);

/// Returns a key that is equal for ranges whose names differ only in their digits, as a loop's iterations do.
uint64_t range_key(const NvtxRange& range);

/// Appends a hash of each number in the name.
void add_numbers(std::string_view name, std::vector<uint64_t>& numbers);

/// Application replay pairs the launches that have equal keys, in their order, from one run to the next.
uint64_t match_key_of(const Launch& launch, int device, AppMatch match);

std::string without_digits(std::string name);

}  // namespace prof
