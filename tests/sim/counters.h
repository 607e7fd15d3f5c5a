#pragma once

#include <array>
#include <cstdint>
#include <span>

#include "communicator/descriptor.h"
#include "machine.h"

// What the parts of the simulated CUPTI share.
namespace sim {

/// True if PROF_SIM_FAULT names it.
bool has_fault(const char* fault);
/// Holds the device's counters while it lives. Invalid if they are taken, by this process too.
prof::Descriptor claim_counters(int device);
/// Hands a finished kernel to the activity API, if that is listening to the context.
void record_activity(CUcontext context, const KernelRun& run);

/// Counters come in groups by hardware unit, and a pass collects one group. A config image lists its groups.
inline constexpr size_t kCounterGroups = 4;

/// Sums over the passes that collected a group. As on a GPU, collecting one twice gives the average.
struct Totals {
  double passes = 0;
  double blocks = 0;
  double threads = 0;
  double duration_ns = 0;
  double switched_out_ns = 0;
};

struct Range {
  uint64_t name = 0;
  std::array<Totals, kCounterGroups> groups;
};

/// A counter data image: this, followed by `capacity` ranges.
struct ImageHeader {
  uint64_t capacity = 0;
  uint64_t count = 0;

  std::span<Range> ranges() { return {reinterpret_cast<Range*>(this + 1), count}; }
};

inline ImageHeader& header_of(const uint8_t* image) {
  return *reinterpret_cast<ImageHeader*>(const_cast<uint8_t*>(image));
}

}  // namespace sim
