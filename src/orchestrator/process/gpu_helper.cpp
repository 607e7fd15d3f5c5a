#include "orchestrator/process/gpu_helper.h"

#include <fcntl.h>

#include <array>
#include <sstream>

#include "base/poll.h"
#include "orchestrator/process/injection.h"
#include "orchestrator/process/program.h"

namespace prof {
namespace {

constexpr auto kGpuCheckTimeout = std::chrono::seconds(90);

}  // namespace

GpuAnswers ask_gpu_helper(const std::vector<std::string>& arguments, Signals& signals) {
  std::array<int, 2> ends{};
  if (pipe2(ends.data(), O_CLOEXEC) != 0) throw_errno("cannot make a pipe");
  const Descriptor reader(ends[0]);
  std::vector<std::string> command{library_path("gpu-check")};
  command.insert(command.end(), arguments.begin(), arguments.end());
  Program checker(command, {}, signals.original_mask(), {.output_fd = Descriptor(ends[1]).get()});

  std::string output;
  bool ended = false;
  for (const Instant deadline = Clock::now() + kGpuCheckTimeout; !ended && Clock::now() < deadline;) {
    if (signals.stop_request() != 0) break;
    if (!wait_readable(reader.get(), Clock::now() + std::chrono::milliseconds(200))) continue;
    std::array<char, 4096> chunk{};
    const ssize_t count = read(reader.get(), chunk.data(), chunk.size());
    if (count > 0) output.append(chunk.data(), static_cast<size_t>(count));
    ended = count <= 0 && !checker.reap();
  }
  checker.signal_first(SIGKILL);

  GpuAnswers answers;
  std::istringstream lines(output);
  for (std::string verdict, text; lines >> verdict >> std::ws && std::getline(lines, text);) {
    answers.lines.emplace_back(verdict == "ok", text);
  }
  if (checker.exit().value_or(Program::Exit{}).status != 0) answers.ending = GpuAnswers::Ending::kCrashed;
  if (!ended) answers.ending = GpuAnswers::Ending::kCutOff;
  return answers;
}

}  // namespace prof
