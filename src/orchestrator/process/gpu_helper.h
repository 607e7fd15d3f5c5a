#pragma once

#include <string>
#include <utility>
#include <vector>

#include "orchestrator/process/signals.h"

namespace prof {

/// What lib/prof/gpu-check has said. It loads the driver, which prof itself never does.
struct GpuAnswers {
  enum class Ending { kNormal, kCrashed, kCutOff };

  std::vector<std::pair<bool, std::string>> lines;  ///< Whether each check passed, and its text.
  Ending ending = Ending::kNormal;
};

/// Runs it, with a deadline.
GpuAnswers ask_gpu_helper(const std::vector<std::string>& arguments, Signals& signals);

}  // namespace prof
