#pragma once

#include <cstdint>

// The interface of libprof_symbols.so. It is a library of its own so that elfutils, and the libraries behind that,
// come into a rank only when call stacks are asked for.
extern "C" {

/// Receives one frame. What is not known is null, or 0.
using ProfFrameSink = void (*)(void* user, const char* symbol, const char* file, int line);

/// Gives the frames at an address in an ELF file, innermost first: inlined functions have frames too.
/// Only one thread at a time may call it.
[[gnu::visibility("default")]] void prof_describe_address(const char* path, uint64_t address, ProfFrameSink sink,
                                                          void* user);
}
