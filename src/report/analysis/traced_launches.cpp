#include "report/analysis/traced_launches.h"

#include <algorithm>
#include <unordered_map>

namespace prof {

TracedLaunches::TracedLaunches(Store& store) : store_(store), kernels_(store.traced_kernels()) {
  if (store.has_top()) top_tracks_ = store.tracks();
}

const std::string& TracedLaunches::function_of(const std::string& name) const {
  const auto kernel = kernels_.find(name);
  return kernel != kernels_.end() ? kernel->second.function : name;
}

std::string TracedLaunches::full_name_of(const std::string& name) const {
  return kernels_.count(name) == 1 ? kernels_.find(name)->second.demangled : "";
}

std::map<std::string, uint64_t> TracedLaunches::count_earlier(const GpuTimeline& timeline) {
  const TimelineOwner& owner = timeline.owner;
  std::map<int64_t, uint64_t> by_name;
  for (const auto& [id, part] : top_tracks_) {
    if (part.process != owner.process || part.run != owner.run || part.tracks.at(0).device != owner.device) continue;
    store_.for_each_stored_event(id, [&](const StoredEvent& event) {
      if (event.start_ns < timeline.events.front().start_ns) ++by_name[event.name];
    });
  }
  std::map<std::string, uint64_t> by_function;
  for (const auto& [name, count] : by_name) {
    const TraceEvent event = store_.event_named(name);
    if (event.kind == TraceEvent::Kind::kKernel) by_function[function_of(event.name)] += count;
  }
  return by_function;
}

TracedLaunches::Numbers TracedLaunches::number(const GpuTimeline& timeline, const StepPlan& plan) {
  Numbers numbers{.of_work = std::vector<std::optional<uint64_t>>(plan.works.size())};
  if (timeline.events.empty()) return numbers;
  std::vector<const GpuEvent*> first_steady(plan.works.size());
  for_each_in_steps(timeline, plan, [&](const GpuEvent& event, size_t /*step*/) {
    if (first_steady[event.work] == nullptr) first_steady[event.work] = &event;
  });
  std::vector<const GpuEvent*> kernels;
  for (const GpuEvent& event : timeline.events) {
    if (timeline.name_of(event).kind == TraceEvent::Kind::kKernel) kernels.push_back(&event);
  }
  // Streams may start their kernels in another order than the host launched them in.
  std::ranges::stable_sort(kernels, {}, [](const GpuEvent* event) {
    return event->launched_ns != GpuEvent::kUnknownTime ? event->launched_ns : event->start_ns;
  });

  std::map<std::string, uint64_t> counts = count_earlier(timeline);
  std::unordered_map<uint32_t, uint64_t*> count_of_name;
  for (const GpuEvent* event : kernels) {
    uint64_t*& count = count_of_name[event->name];
    if (count == nullptr) {
      const std::string& name = timeline.name_of(*event).name;
      count = &counts[function_of(name)];
      numbers.of_name.try_emplace(name, *count);
    }
    if (event->work < first_steady.size() && first_steady[event->work] == event) numbers.of_work[event->work] = *count;
    ++*count;
  }
  return numbers;
}

}  // namespace prof
