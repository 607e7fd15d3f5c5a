#pragma once

#include <array>
#include <cstdint>
#include <string>

// The kernels of `scenario`. A GPU runs their PTX; the simulated driver reads the first line and runs a host twin.
namespace scenario {

/// Each thread adds 1 to the counter.
struct AddArguments {
  uint64_t counter = 0;
};

/// The kernel adds 1 to the counter, and runs for `length_ns`. It takes the fields as two parameters.
struct SpinArguments {
  uint64_t counter = 0;
  uint64_t length_ns = 0;
};

/// Adds 1 at every target, and `step` to `tally`. Then it waits until `inbox` holds that much and `proxy`, if set,
/// holds `ticket`. If that takes longer than the limit it adds 1 to `failures` and ends.
struct MeetArguments {
  static constexpr size_t kMostTargets = 256;

  uint64_t inbox = 0;
  uint64_t step = 0;
  uint64_t proxy = 0;
  uint64_t ticket = 0;
  uint64_t failures = 0;
  uint64_t limit_ns = 0;
  uint64_t count = 0;
  std::array<uint64_t, kMostTargets> targets{};
  uint64_t tally = 0;  ///< It is kept in memory, so that a graph can launch the kernel again and again.
};
static_assert(sizeof(MeetArguments) == 2112, "The PTX declares this size, and reads the fields by offset.");

inline constexpr std::string_view kAddMarker = "// add\n";
inline constexpr std::string_view kSpinMarker = "// spin\n";
inline constexpr std::string_view kMeetMarker = "// meet\n";

std::string add_ptx(const std::string& name);
std::string spin_ptx(const std::string& name);
std::string meet_ptx(const std::string& name);

}  // namespace scenario
