#pragma once

#include <cstddef>

/// Adds two arrays of `count` floats, one element a thread: two loads and one store, fully coalesced.
void launch_add(const float* a, const float* b, float* sum, size_t count);
/// Thread i copies element i * stride to element i.
void launch_gather(const float* source, float* target, size_t count, size_t stride);
/// Runs a chain of `steps` dependent multiply-adds in each thread.
void launch_chain(float* target, int steps);
void launch_empty();
