#include "lifecycle/exit_status.h"

namespace prof {

int ExitStatus::own_status() const {
  if (worst_notice == Notice::Level::kError) return kExitError;
  return worst_notice == Notice::Level::kDegraded ? kExitDegraded : 0;
}

bool ExitStatus::must_await_other_ranks() const {
  return shares_launcher && own_status() != 0 && !program_failed() && !job_was_stuck && stop_signal == 0;
}

int ExitStatus::decide() const {
  if (!program_status) return stop_signal != 0 ? 128 + stop_signal : kExitError;  // The job never started.
  if (program_failed()) return *program_status;
  return spares_other_ranks() ? 0 : own_status();
}

}  // namespace prof
