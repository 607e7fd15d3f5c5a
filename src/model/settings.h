#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "model/launch.h"

namespace prof {

/// Names the local socket of the `prof` above a process.
inline constexpr const char* kSocketVariable = "PROF_SOCKET";
/// Reserves a slot in the environment; see injection/launch_blocking.h.
inline constexpr const char* kNcclSlotVariable = "PROF_NCCL_SLOT";

/// What -s and -c count separately.
enum class FilterMode : uint8_t { kGlobal, kPerGpu, kPerLaunchConfig };

/// The expressions of a pair of options such as --nvtx-include and --nvtx-exclude, as typed.
struct Expressions {
  std::vector<std::string> include;
  std::vector<std::string> exclude;

  bool empty() const { return include.empty() && exclude.empty(); }
  bool operator==(const Expressions&) const = default;
};

/// What an agent is to do. All `prof`s of a job have to agree on it, apart from `devices`.
/// Filters are kept as typed, and empty ones select everything.
struct Settings {
  std::string kernel_name;
  std::string kernel_id;
  NameBase name_base = NameBase::kFunction;
  std::string ranks;
  std::string devices;

  Expressions nvtx;
  Expressions lockstep_nvtx;
  bool process_wide_stack = false;
  std::string range_filter;
  bool profile_from_start = true;
  bool ignore_start_stop = false;

  bool native_stack = false;
  bool python_stack = false;
  Expressions native;
  Expressions python;

  uint64_t skip_before_match = 0;
  uint64_t launch_skip = 0;
  std::optional<uint64_t> launch_count;
  FilterMode filter_mode = FilterMode::kGlobal;

  std::vector<std::string> section_metrics;  ///< Left out where the chip lacks them.
  std::vector<std::string> named_metrics;    ///< Named in --metrics: an error where the chip lacks them.
  bool lockstep = false;
  bool kill = false;
  double lockstep_timeout_s = 60;
  double communicator_timeout_s = 120;

  bool operator==(const Settings&) const = default;
};

}  // namespace prof
