#include "orchestrator/plan/catalog.h"

#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <set>

#include "base/nearest.h"
#include "base/text.h"
#include "chips/cupti.h"
#include "filter/syntax/pattern.h"
#include "model/launch_metrics.h"
#include "orchestrator/process/helper.h"

namespace prof {
namespace {

/// CUPTI 13.2 overflows its stack on a machine with no driver, such as a login node. So there a child tries it first.
/// The child may call CUPTI after fork, as `prof` has no other thread yet.
bool cupti_crashes() {
  constexpr unsigned kTimeoutS = 60;
  if (access("/dev/nvidiactl", F_OK) == 0) return false;
  const pid_t child = fork();
  if (child == 0) {
    prctl(PR_SET_DUMPABLE, 0);
    alarm(kTimeoutS);
    try {
      Chip::known_names();
    } catch (const std::runtime_error&) {
      // The parent is about to meet the same error.
    }
    _exit(0);
  }
  int status = 0;
  return child > 0 && waitpid(child, &status, 0) == child && status != 0;
}

}  // namespace

Catalog Catalog::chosen(const std::optional<Argument>& chips) {
  static const bool crashes = cupti_crashes();
  if (crashes) {
    throw std::runtime_error(
        "CUPTI does not work here without a driver, as release 13.2 does not. Use a GPU node, or put CUPTI 13.0 or "
        "13.1 on LD_LIBRARY_PATH");
  }
  const Chip::Names known = Chip::known_names();
  Catalog every(known);
  if (!every.any([](const Chip&) { return true; }))
    throw std::runtime_error("CUPTI has metrics for no chip. See prof --doctor");
  if (!chips) return every;
  Chip::Names lower;
  std::ranges::transform(known, std::back_inserter(lower), lower_case);
  Chip::Names names;
  for (Argument& item : chips->items()) {
    item.value = lower_case(item.value);
    names.push_back(
        known.at(static_cast<size_t>(std::ranges::find(lower, item.one_of("chip", lower)) - lower.begin())));
    if (Catalog({names.back()}).all().empty())
      item.refuse("CUPTI lists the chip " + item.value + ", but has no metrics for it.");
  }
  return Catalog(names);
}

Catalog Catalog::local() {
  Signals signals;
  const GpuCheck check = run_gpu_check({"chips"}, signals);
  signals.restore();
  if (check.ending == HelperEnding::kCutOff)
    throw std::runtime_error("The GPU did not name its chip. Give --chips, and see prof --doctor.");
  std::set<std::string> names;
  for (const auto& [ok, text] : check.lines) {
    if (ok) names.insert(text);
  }
  return Catalog({names.begin(), names.end()});
}

bool Catalog::any(const std::function<bool(const Chip&)>& test) {
  return std::ranges::any_of(names_, [&](const std::string& name) {
    const auto [entry, added] = opened_.try_emplace(name);
    try {
      if (added) entry->second.emplace(name);
    } catch (const CuptiError&) {
      return false;
    }
    return entry->second && test(*entry->second);
  });
}

std::vector<const Chip*> Catalog::all() {
  std::vector<const Chip*> chips;
  any([&](const Chip& chip) { return chips.emplace_back(&chip) == nullptr; });
  return chips;
}

Chip::Names Catalog::matching(std::string_view expression) {
  const Pattern pattern = Pattern::for_metrics(expression);
  Chip::Names names;
  const auto add_matches = [&](const Chip::Names& candidates) {
    const size_t before = names.size();
    std::ranges::copy_if(candidates, std::back_inserter(names),
                         [&](const std::string& name) { return pattern.matches(name); });
    return names.size() > before;
  };
  add_matches({std::begin(kLaunchMetrics), std::end(kLaunchMetrics)});
  std::set<std::string> tried;
  for (const Chip* chip : all()) {
    for (const std::string& base : chip->base_names()) {
      if (!tried.insert(base).second) continue;
      const Chip::Names first_level = chip->complete(base);
      if (pattern.matches(base)) {
        names.insert(names.end(), first_level.begin(), first_level.end());
      } else if (!add_matches(first_level)) {
        add_matches(chip->full_names(base));
      }
    }
  }
  return names;
}

std::string Catalog::suggest_for(const std::string& metric) {
  Chip::Names names;
  if (any([&](const Chip& chip) { return !(names = chip.full_names(metric)).empty(); })) return suggest(metric, names);
  const size_t dot = std::min(metric.find('.'), metric.size());
  std::set<std::string> bases(std::begin(kLaunchMetrics), std::end(kLaunchMetrics));
  for (const Chip* chip : all()) std::ranges::move(chip->base_names(), std::inserter(bases, bases.end()));
  names = nearest(metric.substr(0, dot), {bases.begin(), bases.end()}, 3);
  for (std::string& name : names) {
    const std::string full = name + metric.substr(dot);
    if (any([&](const Chip& chip) { return !chip.complete(full).empty(); })) name = full;
  }
  return " Nearest: " + join(names, ", ") + ".";
}

}  // namespace prof
