#include "orchestrator/process/helper.h"

#include <sys/wait.h>

#include <array>
#include <filesystem>
#include <sstream>

#include "base/poll.h"
#include "orchestrator/process/injection.h"
#include "relay/relay.h"

namespace prof {

HelperResult run_helper(const Helper& helper) {
  Pipe output;
  const Program child(helper.command, helper.variables, helper.signal_mask,
                      {.input_fd = helper.input_fd,
                       .output_fd = helper.output_fd.value_or(output.writer.get()),
                       .error_fd = helper.error_fd,
                       .keeps_descriptor_limit = true});
  output.writer = {};
  int status = 0;
  const auto has_ended = [&] { return waitpid(child.pid(), &status, WNOHANG) != 0; };
  std::string text;
  for (const Instant deadline = Clock::now() + helper.timeout; Clock::now() < deadline && !helper.is_cancelled();) {
    if (!wait_readable(output.reader.get(), Clock::now() + 100ms)) continue;
    std::array<char, 65536> chunk{};
    if (const ssize_t count = read(output.reader.get(), chunk.data(), chunk.size()); count > 0) {
      text.append(chunk.data(), static_cast<size_t>(count));
    } else if (poll_until(has_ended, 100ms)) {
      return {std::move(text), status == 0 ? HelperEnding::kSucceeded : HelperEnding::kFailed};
    }
  }
  child.signal_first(SIGKILL);
  poll_until(has_ended, 1s);
  return {std::move(text), HelperEnding::kCutOff};
}

GpuCheck run_gpu_check(std::vector<std::string> arguments, Signals& signals) {
  arguments.insert(arguments.begin(), library_path("gpu-check"));
  const HelperResult result =
      run_helper({.command = arguments, .timeout = 90s, .signal_mask = signals.original_mask(), .is_cancelled = [&] {
                    return signals.stop_request() != 0;
                  }});
  GpuCheck check{.ending = result.ending};
  std::istringstream lines(result.output);
  for (std::string verdict, text; lines >> verdict >> std::ws && std::getline(lines, text);)
    check.lines.emplace_back(verdict == "ok", text);
  return check;
}

bool start_relay(const Descriptor& listener, const TcpAddress& head, const JobKeys& keys) {
  RelayOrders orders{.keys = keys, .head_port = head.port};
  head.ip.copy(orders.head_ip.data(), orders.head_ip.size() - 1);
  Helper relay{.command = {library_path("prof-relay")}, .timeout = 30s, .output_fd = listener.get()};
  // The relay keeps our signals blocked, so that it outlives a signal to the whole job.
  pthread_sigmask(SIG_SETMASK, nullptr, &relay.signal_mask);
  try {
    const Pipe input;
    relay.input_fd = input.reader.get();
    // The helper forks the relay and ends at once.
    return write(input.writer.get(), &orders, sizeof orders) == sizeof orders &&
           run_helper(relay).ending == HelperEnding::kSucceeded;
  } catch (const std::runtime_error&) {
    return false;
  }
}

bool start_capture_writer(std::vector<std::string> words, const sigset_t& signal_mask) try {
  words.insert(words.begin(), std::filesystem::read_symlink("/proc/self/exe"));
  Helper writer{.command = std::move(words), .timeout = 30s, .signal_mask = signal_mask, .output_fd = STDOUT_FILENO};
  writer.variables[kCaptureWriterVariable] = "1";
  if (auto secret = process_variable(kSecretVariable)) writer.variables[kSecretVariable] = std::move(*secret);
  return run_helper(writer).ending == HelperEnding::kSucceeded;  // It forks, and ends at once.
} catch (const std::runtime_error&) {
  return false;
}

}  // namespace prof
