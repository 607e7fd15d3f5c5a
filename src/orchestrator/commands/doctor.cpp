#include "orchestrator/commands/doctor.h"

#include <fmt/format.h>

#include "base/text.h"
#include "orchestrator/job/joining.h"
#include "orchestrator/process/gpu_helper.h"

namespace prof {
namespace {

class Findings {
 public:
  Findings(Console& console, const std::optional<Placement>& placement)
      : console_(console), prefix_(placement ? fmt::format("Rank {} on {}: ", placement->rank, host_name()) : "") {}

  void add(bool ok, const std::string& text) {
    console_.say({ok ? Notice::Level::kInfo : Notice::Level::kError, prefix_ + text});
    all_ok_ = all_ok_ && ok;
  }
  bool all_ok() const { return all_ok_; }

 private:
  Console& console_;
  std::string prefix_;
  bool all_ok_ = true;
};

void check_rendezvous(const Options& options, Signals& signals, Findings& findings) try {
  const Joining joining =
      join_job(options, std::nullopt, signals, [] { return std::async([] { return true; }).share(); });
  for (const Notice& notice : joining.notices) findings.add(false, "Rendezvous: " + notice.text);
  if (joining.stop_signal != 0) throw std::runtime_error("Interrupted.");
  if (!joining.notices.empty()) return;
  findings.add(true, fmt::format("Rendezvous: joined the head on {}, in a job of {}.", joining.head_host,
                                 counted(static_cast<uint64_t>(joining.peers), "peer", "peers")));
} catch (const CommunicatorError& error) {
  findings.add(false, std::string("Rendezvous: ") + error.what());
}

void check_gpus(Signals& signals, Findings& findings) {
  const GpuAnswers answers = ask_gpu_helper({}, signals);
  for (const auto& [ok, text] : answers.lines) findings.add(ok, text);
  if (answers.ending == GpuAnswers::Ending::kNormal) return;
  findings.add(false, fmt::format("GPU: the next check {}. See whether nvidia-smi answers.",
                                  answers.ending == GpuAnswers::Ending::kCrashed ? "crashed" : "did not end"));
}

}  // namespace

bool run_doctor(const Options& options, Console& console) {
  const auto placement = detect_placement();
  Findings findings(console, placement);
  Signals signals;

  if (options.communicator == CommunicatorKind::kTcp) check_rendezvous(options, signals, findings);
  check_gpus(signals, findings);
  return findings.all_ok();
}

}  // namespace prof
