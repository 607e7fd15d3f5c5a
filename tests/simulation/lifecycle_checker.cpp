#include "lifecycle_checker.h"

#include <algorithm>
#include <csignal>
#include <stdexcept>
#include <utility>

namespace prof::simulation {
namespace {

void promise(bool kept, const std::string& otherwise) {
  if (!kept) throw std::logic_error(otherwise);
}

}  // namespace

uint64_t LifecycleChecker::add_result(int prof) {
  results_.push_back({prof});
  return results_.size() - 1;
}

bool LifecycleChecker::some_program_hangs() const {
  for (size_t i = 0; i < facts_.size(); ++i) {
    if (plan_.profs[i].hangs_in_run == facts_[i].runs) return true;
  }
  return false;
}

void LifecycleChecker::on_announced(uint64_t result) const {
  const Fate& fate = results_.at(result);
  promise(fate.delivered || (fate.in_memory && facts_.at(static_cast<size_t>(fate.prof)).disk_is_full),
          "result " + std::to_string(result) + " was announced, but is in no report");
}

void LifecycleChecker::on_program_signalled(int prof) {
  promise(facts(prof).got_signal || some_program_hangs(), "prof " + std::to_string(prof) + " ended a healthy program");
  if (!facts(prof).saw_program_end) facts(prof).program_was_signalled = true;
}

void LifecycleChecker::on_exit(int prof, int status) {
  Facts& own = facts(prof);
  const std::string who = "prof " + std::to_string(prof) + " exited with " + std::to_string(status);
  const bool was_killed = status == -SIGKILL;
  own.ended = true;
  promise(!plan_.calm || (status == 0 && own.runs == plan_.runs), who + " from a calm job");
  if (!was_killed) {
    promise(std::ranges::none_of(results_, [&](const Fate& fate) { return fate.prof == prof && !fate.delivered; }),
            who + ", and one of its results is in no report");
    promise(!own.program_runs, who + " while its program was running");
    promise(own.program_status == 0 || own.program_was_signalled || status == own.program_status,
            who + ", which hides the failure of its program");
    promise(status != 0 || own.said_it_spares_others || (own.joined && !own.printed_error && !own.saw_peer_die),
            who + ", although something was lost");
    promise(!own.said_it_spares_others || plan_.has_launcher, who + " to spare a job that has no launcher");
  }
  if (status == 0 || !plan_.has_launcher || std::exchange(launcher_is_ending_job_, true)) return;
  const bool is_own_status = !was_killed && own.joined && own.program_status == 0 && !own.got_signal;
  if (is_own_status && !some_program_hangs()) check_launcher_harms_nobody(who);
}

void LifecycleChecker::check_launcher_harms_nobody(const std::string& who) const {
  promise(std::ranges::none_of(facts_, &Facts::program_runs), who + ", so the launcher kills a healthy program");
  promise(std::ranges::all_of(results_, [](const Fate& fate) { return fate.delivered || fate.in_memory; }),
          who + ", so the launcher kills a prof that has yet to save its results");
}

void LifecycleChecker::on_end() const {
  promise(std::ranges::all_of(facts_, &Facts::ended), "a prof never ended");
  const auto reports = static_cast<size_t>(std::ranges::count_if(facts_, &Facts::has_report));
  promise(!plan_.calm || reports == (plan_.one_report ? 1 : facts_.size()), "a calm job has the wrong reports");
}

}  // namespace prof::simulation
