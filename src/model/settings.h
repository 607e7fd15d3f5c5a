#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

namespace prof {

/// Names the local socket of the `prof` above a process.
inline constexpr const char* kSocketVariable = "PROF_SOCKET";
/// Reserves a slot in the environment; see injection/launch_blocking.h.
inline constexpr const char* kNcclSlotVariable = "PROF_NCCL_SLOT";

/// What every agent of a job has to agree on.
struct Settings {
  std::string kernel_name;  ///< As typed after -k; empty selects all.
  std::vector<std::string> nvtx_include;
  std::vector<std::string> nvtx_exclude;
  std::vector<std::string> lockstep_nvtx_include;
  std::vector<std::string> lockstep_nvtx_exclude;
  uint64_t launch_skip = 0;
  std::optional<uint64_t> launch_count;
  std::vector<std::string> section_metrics;  ///< Left out where the chip lacks them.
  std::vector<std::string> named_metrics;    ///< From --metrics: an error where the chip lacks them.
  bool lockstep = false;
  bool kill = false;
  double lockstep_timeout_s = 60;
  double communicator_timeout_s = 120;

  bool operator==(const Settings&) const = default;
};

}  // namespace prof
