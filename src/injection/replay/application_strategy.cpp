#include "injection/replay/application_strategy.h"

#include <fmt/format.h>

#include "base/text.h"

namespace prof {
namespace {

std::string describe(const Launch& launch) {
  const auto size = [](const Dim3& d) { return fmt::format("({}, {}, {})", d.x, d.y, d.z); };
  const std::string name = "\"" + abridged(launch.kernel.function, 200) + "\"";
  return launch.grid.volume() == 0 ? name : name + " " + size(launch.grid) + "x" + size(launch.block);
}

}  // namespace

Intent ApplicationStrategy::intend(SelectedLaunch& selected) {
  Context& context = selected.context;
  context.lock()->approach(selected.work);
  if (!services_.policy.wants_new_result(selected)) return Intent::kSyncOnly;
  if (services_.policy.is_once_per_work()) context.works().note_result(selected.identity.work, std::nullopt);
  services_.selector.describe(context, selected.info, selected);
  const std::string chip = context.lock()->collector().chip();
  ResumeState earlier =
      services_.gates.resume({.match_key = match_key_of(selected.launch, context.device(), settings().app_match),
                              .description = describe(selected.launch),
                              .chip = chip});
  selected.work = selected.slot = earlier.slot;
  const bool has_result = earlier.result.has_value();
  if (earlier.slot != 0 && !has_result) return Intent::kOpen;
  context.while_opening([&] {
    // -c counts the launch in every run, also once its result is complete.
    if (services_.selector.take(selected) && earlier.result)
      context.lock()->collector().resume(selected.work, std::move(*earlier.result), std::move(earlier.counters));
  });
  return has_result ? Intent::kContinue : Intent::kSyncOnly;
}

void ApplicationStrategy::passed_over(const SelectedLaunch& selected) {
  if (selected.slot != 0) selected.context.lock()->collector().suspend(selected.work);
}

}  // namespace prof
