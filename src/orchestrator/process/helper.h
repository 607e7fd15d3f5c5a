#pragma once

#include <functional>

#include "communicator/network/tcp.h"
#include "orchestrator/process/program.h"
#include "orchestrator/process/signals.h"

// Runs the programs that `prof` uses for itself, such as gpu-check, prof-relay and nvdisasm.
namespace prof {

struct Helper {
  std::vector<std::string> command;
  Duration timeout{};
  sigset_t signal_mask{};
  int input_fd = STDIN_FILENO;
  int error_fd = STDERR_FILENO;
  std::optional<int> output_fd;                               ///< If set, the output goes there and is not captured.
  std::function<bool()> is_cancelled = [] { return false; };  ///< Asked at least every 100 ms.
  std::map<std::string, std::string> variables;
};

enum class HelperEnding { kSucceeded, kFailed, kCutOff };

struct HelperResult {
  std::string output;
  HelperEnding ending = HelperEnding::kCutOff;
};

/// Runs the helper to its end, or kills it once it times out or is cancelled. It reaps no other child, so any thread
/// may call it. Throws std::runtime_error if the helper cannot start.
HelperResult run_helper(const Helper& helper);

struct GpuCheck {
  std::vector<std::pair<bool, std::string>> lines;  ///< Whether each check passed, and its text.
  HelperEnding ending = HelperEnding::kCutOff;
};

/// Runs lib/prof/gpu-check, which loads the driver so that `prof` itself never has to.
GpuCheck run_gpu_check(std::vector<std::string> arguments, Signals& signals);

/// Starts lib/prof/prof-relay on the listener, and returns false if that fails. Call it before Program::adopt_orphans.
bool start_relay(const Descriptor& listener, const TcpAddress& head, const JobKeys& keys);
/// Starts another `prof` with the same words, which writes the captures that the program asks for. Returns false if
/// that fails. Call it before Program::adopt_orphans.
bool start_capture_writer(std::vector<std::string> words, const sigset_t& signal_mask);

}  // namespace prof
