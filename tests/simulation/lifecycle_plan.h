#pragma once

#include <optional>
#include <vector>

#include "job.h"

namespace prof::simulation {

/// Says what one `prof` and its program do, and what goes wrong with them. Instants count from the start of the seed.
struct ProfPlan {
  Instant start;
  Duration run_length{};
  int results_per_run = 0;
  Duration disassembly{};
  Duration disk_latency{};
  Duration network_delay{};

  int program_status = 0;
  bool ignores_sigterm = false;
  std::optional<int> hangs_in_run;
  bool agent_goes_silent = false;  ///< The hang shows as silence. Otherwise only application replay can notice it.
  bool agent_complains = false;    ///< The agent sends a notice that calls for status 3.
  bool refuses_rerun = false;
  std::optional<Instant> killed_at;
  std::optional<Instant> signalled_at;
  std::optional<Instant> frozen_at;
  Duration frozen_for{};
  std::optional<Instant> disk_full_at;
  std::optional<Instant> uploads_overflow_at;
};

struct LifecyclePlan {
  static constexpr Duration kTimeout = std::chrono::seconds(3);

  bool calm = false;  ///< Nothing goes wrong, and no `prof` outlasts the head by a timeout.
  bool has_launcher = false;
  bool single_node = false;
  bool one_report = false;
  int runs = 1;
  std::vector<ProfPlan> profs;  ///< The first is the head.
};

LifecyclePlan plan_lifecycle(Dice& dice);

}  // namespace prof::simulation
