#include <fmt/format.h>

#include "base/text.h"
#include "orchestrator/commands/commands.h"
#include "orchestrator/job/joining.h"
#include "orchestrator/process/helper.h"

namespace prof {
namespace {

/// Prints the outcome of one check.
using Report = std::function<void(bool ok, const std::string& text)>;

void check_rendezvous(const Options& options, Signals& signals, const Report& report) try {
  const Joining joining =
      join_job(options, std::nullopt, signals, [] { return std::async([] { return true; }).share(); });
  for (const Notice& notice : joining.notices) report(false, "Rendezvous: " + notice.text);
  if (joining.stop_signal != 0) throw std::runtime_error("Interrupted.");
  if (!joining.notices.empty()) return;
  report(true, fmt::format("Rendezvous: joined the head on {}, in a job of {}.", joining.head_host,
                           counted(static_cast<uint64_t>(joining.peers), "peer", "peers")));
} catch (const CommunicatorError& error) {
  report(false, std::string("Rendezvous: ") + error.what());
}

}  // namespace

bool run_doctor(const Options& options, Console& console) {
  const auto placement = detect_placement();
  const std::string prefix = placement ? fmt::format("Rank {} on {}: ", placement->rank, host_name()) : "";
  bool all_ok = true;
  const Report report = [&](bool ok, const std::string& text) {
    ok ? console.info(prefix + text) : console.error(prefix + text);
    all_ok = all_ok && ok;
  };
  Signals signals;
  if (options.communicator == CommunicatorKind::kTcp) check_rendezvous(options, signals, report);
  const GpuCheck gpus = run_gpu_check({}, signals);
  for (const auto& [ok, text] : gpus.lines) report(ok, text);
  const std::string failure = gpus.ending == HelperEnding::kFailed ? "crashed" : "did not end";
  if (gpus.ending != HelperEnding::kSucceeded)
    report(false, "GPU: the next check " + failure + ". See whether nvidia-smi answers.");
  return all_ok;
}

}  // namespace prof
