#include "injection/launch/kernel_replay.h"

#include <fmt/format.h>
#include <unistd.h>

#include <csignal>
#include <cstdio>

#include "base/text.h"

namespace prof {
namespace {

/// Beyond the longest that a pass and its steps can take.
Duration standstill_limit(const Settings& settings) {
  return from_seconds(10 * settings.lockstep_timeout_s + settings.communicator_timeout_s + 60);
}

}  // namespace

KernelReplay::KernelReplay(SupervisorClient& head, Context& context, const LaunchCall& call,
                           const PassRequest& candidate, const GateArrival& arrival, Release plan)
    : head_(head),
      context_(context),
      call_(call),
      candidate_(candidate),
      step_{.replay = plan.replay,
            .kernel = arrival.kernel,
            .device = arrival.device,
            .context = arrival.context,
            .together = plan.together},
      together_(plan.together),
      ruling_(std::move(plan)),
      standstill_(standstill_limit(head.settings())) {
  candidate_.replayed = true;
  candidate_.may_block = call.graph == nullptr;  // Whatever it could wait for is held here too.
  candidate_.flush = head.settings().flush_caches.value_or(true);
}

std::optional<uint64_t> KernelReplay::attempts() {
  return context_.with_collector([&](Collector& collector) {
    const OpenResults& results = collector.results();
    return results.contains(candidate_.work) ? std::optional(results.attempts(candidate_.work)) : std::nullopt;
  });
}

bool KernelReplay::step(const std::string& obstacle) {
  if (ruling_.replay == 0) return false;
  step_.wants_pass = attempts().has_value();
  step_.obstacle = obstacle;
  const SupervisorClient::Busy waiting(head_, -1);
  ruling_ = head_.arrive(step_, [&] { context_.yield_now(); });
  return ruling_.replay != 0;
}

bool KernelReplay::line_up() {
  step_.wants_start_barrier = true;
  const bool goes_on = step();
  step_.wants_start_barrier = false;
  head_.await(ruling_);
  return goes_on;
}

bool KernelReplay::begin(const std::vector<Context*>& contexts, const ReplaySafety& safety) {
  std::string obstacle = hold_still(contexts);
  // No rank may save while another could still be writing to it.
  if (!together_ || step(obstacle)) step(obstacle.empty() ? save(safety) : obstacle);
  if (ruling_.replay == 0) {
    conclude();
    return false;
  }
  start_pass();
  if (together_) line_up();  // Starting the counters takes long, and a kernel would spend that time waiting.
  standstill_.loosen();
  return true;
}

std::string KernelReplay::hold_still(const std::vector<Context*>& contexts) {
  const auto stands_still = [&](Context* context) { return context->stand_still(candidate_.work); };
  const bool still = standstill_.await_calls() && std::all_of(contexts.begin(), contexts.end(), stands_still);
  return still ? "" : "other work of the process did not come to an end";
}

std::string KernelReplay::save(const ReplaySafety& safety) try {
  const bool is_asked_for = head_.settings().replay == ReplayMode::kKernel;
  if (std::string doubt = safety.doubt_of_host_memory(is_asked_for, context_.hasher().stream()); !doubt.empty())
    return doubt;
  Inventory memory = safety.inventory(context_.handle());
  reaches_peers_ = safety.reaches_shared_memory() || call_.graph != nullptr;  // A graph may copy to them.
  exported_ = memory.exported;
  auto& side = together_ ? memory.own : memory.open;
  side.insert(side.end(), memory.exported.begin(), memory.exported.end());
  context_.snapshot().save({std::move(memory.own), std::move(memory.open), safety.arguments(), is_asked_for});
  return "";
} catch (const std::exception& error) {
  return std::string("its memory could not be saved: ") + error.what();
}

void KernelReplay::start_pass() {
  attempts_before_ = ruling_.collect ? attempts() : std::nullopt;
  if (attempts_before_) context_.measure(candidate_, step_.kernel);
  if (together_) context_.watch(step_.kernel, call_.stream);
}

std::string KernelReplay::end_pass(bool launched) {
  context_.launch_returned(launched);
  if (!launched) return "the launch failed";
  if (!context_.settle(from_seconds(std::max(head_.settings().lockstep_timeout_s, 2.0))))
    return "it did not end within --lockstep-timeout";
  const auto made = attempts();
  return attempts_before_ && made && made <= attempts_before_ ? "a pass was spoiled" : "";
}

std::string KernelReplay::review(std::string obstacle) {
  // Until all have ended, a peer's kernel may yet write to this rank's memory.
  if ((together_ && !step(obstacle)) || ruling_.replay == 0 || !obstacle.empty()) return obstacle;
  if (!together_ && !attempts()) {
    standstill_.loosen();  // Only others have passes left.
    return "";
  }
  if (!standstill_.tighten()) return "another thread could not be kept waiting while it ran";
  switch (context_.snapshot().compare()) {
    case Snapshot::Change::kWatched:
      return "while it ran, there was a write to memory that the host, a network card or another process can also "
             "write";
    case Snapshot::Change::kNotKept:
      return head_.settings().replay == ReplayMode::kKernel
                 ? "it wrote memory that there was no room to save"
                 : "it wrote memory that was too costly to save (--replay-mode kernel saves all that fits)";
    default:
      return "";
  }
}

std::string KernelReplay::finish(bool launched) {
  const SupervisorClient::Busy busy(head_, 1);
  std::string obstacle = review(end_pass(launched));
  while (step(obstacle)) {
    if (together_ || ruling_.collect) {
      obstacle = review(run_again());
    } else if (attempts() && !standstill_.tighten()) {
      obstacle = "its turn with the counters took too long to come";
    }
  }
  conclude();
  return obstacle;
}

std::string KernelReplay::run_again() try {
  context_.snapshot().restore();
  start_pass();
  if (together_ && !line_up() && !ruling_.complete && depends_on_peers()) lose("it lost touch with another rank");
  check(call_.make(), "the launch");
  return end_pass(true);
} catch (const std::exception& error) {
  lose(error.what());
  throw;
}

// Some ranks may have rewound their memory and others not. Nothing can put that right.
void KernelReplay::lose(const std::string& cause) {
  const std::string reason = fmt::format(
      "was replaying \"{}\" when {}, so the program's memory may be wrong from here on. --replay-mode spread never "
      "rewinds it.",
      step_.kernel, cause);
  head_.send(EndJob{reason});
  if (!head_.stopped()) return;
  // No prof will end the job for us.
  dprintf(STDERR_FILENO, "==ERROR== Rank %d %s Ending it.\n", head_.process().rank, printable(reason).c_str());
  kill(getpid(), SIGTERM);
}

void KernelReplay::conclude() {
  context_.fall_back_to_spread(candidate_.work,
                               ruling_.obstacle.empty() ? "the replay was cut short" : ruling_.obstacle);
  context_.give_back_memory();
}

}  // namespace prof
