#include "injection/replay/spread_strategy.h"

#include <fmt/format.h>

#include "model/limits.h"

namespace prof {
namespace {

/// A sequence of launches may repeat twice by chance, but seldom this often.
constexpr uint64_t kLapsOfALoop = 4;

}  // namespace

Intent SpreadStrategy::intend(SelectedLaunch& selected) {
  Context& context = selected.context;
  const auto& place = selected.identity.place;
  if (const Fields names = selected.identity.new_names & ~kPredecessorField; names != 0)
    split_by_names(selected, names);
  if (selected.alias) {
    const Context::Lock passes(context);
    if (!passes->results().contains(selected.work) && passes->results().contains(*selected.alias))
      selected.work = *selected.alias;
  }

  const bool wanted = services_.policy.wants_new_result(selected);
  selected.standing = context.lock()->approach(selected.work, place);
  if (selected.standing.has_result) {
    // A short job's whole step may be too short to count as steady, and its few results should still complete.
    const bool goes_on = (place && place->laps >= kLapsOfALoop) || services_.policy.has_time_for(selected);
    return goes_on ? Intent::kContinue : Intent::kSyncOnly;
  }
  if (!wanted) selected.replaces = find_stale(selected);
  if (!wanted && !selected.replaces) return Intent::kSyncOnly;
  if (selected.replaces && selected.alias) {
    selected.work = *selected.alias;
    selected.standing = context.lock()->approach(selected.work, place);
  }
  if (context.open_results() >= limits::kOpenResults) {
    services_.rank.tell(Notice::Level::kWarning,
                        fmt::format("{} results are waiting for launches to recur, so further launches open none. "
                                    "Select fewer with -k, -c or an NVTX range.",
                                    limits::kOpenResults));
    return Intent::kSyncOnly;
  }
  services_.selector.describe(context, selected.info, selected);
  return Intent::kOpen;
}

void SpreadStrategy::split_by_names(const SelectedLaunch& selected, Fields names) {
  const Context::Lock passes(selected.context);
  if (!passes->react(PassEvent::kOtherWork)) return;
  WorkTable& works = selected.context.works();
  const auto token_of = [&](const Traits& traits) { return works.token_of(traits); };
  for (const auto& [from, to] : passes->results().split_by_names(selected.traits.signature, names, token_of))
    works.move_result(from, to);
  passes->collector().forget_dropped();
}

std::optional<WorkKey> SpreadStrategy::find_stale(const SelectedLaunch& selected) const {
  if (selected.role != FilteredLaunch::Role::kFull || !settings().launch_count || services_.selector.picks_launches())
    return std::nullopt;
  const auto& place = selected.identity.place;
  return selected.context.lock()->results().find_stale(selected.scope, [&](WorkKey work) {
    return !(place && place->step->contains(work)) &&
           selected.context.works().is_overtaken(work, selected.alias.value_or(selected.work));
  });
}

}  // namespace prof
