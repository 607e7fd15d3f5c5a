#include "orchestrator/doctor.h"

#include <fcntl.h>
#include <fmt/format.h>

#include <array>
#include <sstream>

#include "model/text.h"
#include "orchestrator/injection.h"
#include "orchestrator/joining.h"
#include "orchestrator/program.h"

namespace prof {
namespace {

constexpr auto kGpuCheckTimeout = std::chrono::seconds(90);

class Findings {
 public:
  Findings(Console& console, const std::optional<Placement>& placement)
      : console_(console), prefix_(placement ? fmt::format("Rank {} on {}: ", placement->rank, host_name()) : "") {}

  void add(bool ok, const std::string& text) {
    console_.say({ok ? Notice::Level::kInfo : Notice::Level::kError, prefix_ + text});
  }

 private:
  Console& console_;
  std::string prefix_;
};

void check_rendezvous(const Options& options, Signals& signals, Findings& findings) try {
  const Joining joining = join_job(options, std::nullopt, signals, [] { return true; });
  for (const Notice& notice : joining.notices) findings.add(false, "Rendezvous: " + notice.text);
  if (joining.stop_signal != 0) throw std::runtime_error("Interrupted.");
  if (!joining.notices.empty()) return;
  findings.add(true, fmt::format("Rendezvous: joined the head on {}, in a job of {}.", joining.head_host,
                                 counted(static_cast<uint64_t>(joining.peers), "peer", "peers")));
} catch (const CommunicatorError& error) {
  findings.add(false, std::string("Rendezvous: ") + error.what());
}

void check_gpus(Signals& signals, Findings& findings) {
  std::array<int, 2> ends{};
  if (pipe2(ends.data(), O_CLOEXEC) != 0) throw_errno("cannot make a pipe");
  const Descriptor reader(ends[0]);
  Program checker({library_path("gpu-check")}, {}, signals.original_mask(), Descriptor(ends[1]).get());

  std::string output;
  bool ended = false;
  for (const Instant deadline = Clock::now() + kGpuCheckTimeout; !ended && Clock::now() < deadline;) {
    if (signals.stop_request() != 0) break;
    if (!wait_readable(reader.get(), Clock::now() + kHeartbeatInterval)) continue;
    std::array<char, 4096> chunk{};
    const ssize_t count = read(reader.get(), chunk.data(), chunk.size());
    if (count > 0) output.append(chunk.data(), static_cast<size_t>(count));
    ended = count <= 0 && !checker.reap();
  }
  checker.signal_first(SIGKILL);

  std::istringstream lines(output);
  for (std::string verdict, text; lines >> verdict >> std::ws && std::getline(lines, text);)
    findings.add(verdict == "ok", text);
  if (ended && checker.exit().value_or(Program::Exit{}).status == 0) return;
  findings.add(
      false, fmt::format("GPU: the next check {}. See whether nvidia-smi answers.", ended ? "crashed" : "did not end"));
}

}  // namespace

void run_doctor(const Options& options, Console& console) {
  const auto placement = detect_placement();
  Findings findings(console, placement);
  Signals signals;

  if (options.communicator == CommunicatorKind::kTcp) check_rendezvous(options, signals, findings);
  check_gpus(signals, findings);
}

}  // namespace prof
