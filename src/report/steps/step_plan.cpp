#include "report/steps/step_plan.h"

#include <map>
#include <unordered_map>

#include "metrics/statistics.h"
#include "model/step_context.h"
#include "report/steps/cycle.h"

namespace prof {
namespace {

/// The kernels of one stream, and the sequence that they repeat.
struct Lane {
  std::vector<uint32_t> events;
  Likeness likeness = Likeness::kNoStep;
  Cycle cycle;
  std::vector<StepSpan> steps;

  bool repeats() const { return !steps.empty(); }
};

Cycle cycle_by(const GpuTimeline& timeline, const std::vector<uint32_t>& events, uint64_t EventName::*token) {
  std::vector<uint64_t> tokens(events.size());
  for (size_t i = 0; i < events.size(); ++i) tokens[i] = timeline.name_of(timeline.events[events[i]]).*token;
  return find_cycle(tokens);
}

/// Returns when each lap starts. Where the laps usually follow a collective on another stream that starts between them,
/// such as FSDP's first all-gather, the step starts with that.
std::vector<int64_t> lap_starts(const GpuTimeline& timeline, const Lane& lane, std::span<const size_t> laps) {
  std::vector<int64_t> starts;
  std::vector<int64_t> earlier;
  size_t differing = 0;
  for (const size_t lap : laps) {
    const uint32_t first = lane.events[lap];
    starts.push_back(timeline.events[first].start_ns);
    earlier.push_back(starts.back());
    if (lap == 0 || lane.likeness == Likeness::kCollectives) continue;
    const uint32_t previous = lane.events[lap - 1];
    size_t local_kernels = 0;
    for (uint32_t between = first - 1; between > previous; --between) {
      const GpuEvent& event = timeline.events[between];
      const EventName& name = timeline.name_of(event);
      if (event.start_ns < timeline.events[previous].end_ns) break;
      if (name.communicates) earlier.back() = event.start_ns;
      local_kernels += !name.communicates && name.kind == TraceEvent::Kind::kKernel ? 1U : 0U;
    }
    // CUDA spreads a graph over streams of its own. What runs between two laps is then the rest of the earlier step.
    if (local_kernels >= lane.cycle.tokens.size()) earlier.back() = starts.back();
    differing += earlier.back() != starts.back() ? 1U : 0U;
  }
  return 10 * differing >= 8 * starts.size() ? earlier : starts;
}

void cut_into_steps(const GpuTimeline& timeline, Lane& lane) {
  // Clocks, caches and allocators settle in the first few steps, but a short trace cannot spare that many.
  constexpr size_t kWarmUpLaps = 4;
  const std::span laps(lane.cycle.laps.data(),
                       std::min(lane.cycle.laps.size(), kWarmUpLaps + StepPlan::kMostSteps + 1));
  const std::vector<int64_t> starts = lap_starts(timeline, lane, laps);
  for (size_t lap = std::min(kWarmUpLaps, laps.size() / 7); lap + 1 < laps.size(); ++lap) {
    if (laps[lap + 1] == laps[lap] + lane.cycle.tokens.size() && starts[lap + 1] > starts[lap])
      lane.steps.push_back({starts[lap], starts[lap + 1], lap});
  }
}

void find_sequence(const GpuTimeline& timeline, Lane& lane) {
  lane.likeness = Likeness::kShapes;
  lane.cycle = cycle_by(timeline, lane.events, &EventName::shape_token);
  // Where the lengths of the inputs vary, the grids do too, and only the layers within a step repeat exactly.
  if (5 * lane.cycle.covered() < 4 * lane.events.size()) {
    Cycle looser = cycle_by(timeline, lane.events, &EventName::name_token);
    if (4 * looser.covered() > 5 * lane.cycle.covered() && looser.tokens.size() >= lane.cycle.tokens.size()) {
      lane.likeness = Likeness::kNames;
      lane.cycle = std::move(looser);
    }
  }
  cut_into_steps(timeline, lane);
}

/// Libraries choose their kernels by the input's size, so even the names may not repeat. The collectives still do.
Lane collectives_of(const GpuTimeline& timeline, const Lane& stream) {
  Lane lane{.likeness = Likeness::kCollectives};
  for (const uint32_t event : stream.events) {
    if (timeline.name_of(timeline.events[event]).communicates) lane.events.push_back(event);
  }
  lane.cycle = cycle_by(timeline, lane.events, &EventName::shape_token);
  if (lane.cycle.tokens.empty()) lane.cycle = cycle_by(timeline, lane.events, &EventName::name_token);
  cut_into_steps(timeline, lane);
  return lane;
}

double typical_step_ns(const std::vector<StepSpan>& steps) {
  std::vector<double> durations;
  durations.reserve(steps.size());
  for (const StepSpan& step : steps) durations.push_back(static_cast<double>(step.end_ns - step.start_ns));
  return median(std::move(durations));
}

/// Returns the lane with the longest step among those that run for most of the time, if it is longer than `lead`'s.
const Lane* slowest_lane(const GpuTimeline& timeline, const std::vector<Lane>& lanes, const Lane& busiest,
                         const Lane* lead) {
  const auto start_of = [&](size_t tenths) {
    return timeline.events[busiest.events[(busiest.events.size() - 1) * tenths / 10]].start_ns;
  };
  for (const Lane& lane : lanes) {
    if (lane.steps.size() < 2 || lane.steps.back().end_ns - lane.steps[0].start_ns < (start_of(9) - start_of(1)) / 2)
      continue;
    if (lead == nullptr || typical_step_ns(lane.steps) > 1.5 * typical_step_ns(lead->steps)) lead = &lane;
  }
  return lead;
}

/// Cuts the time from the first collective on into equal slices, each of which begins with an event.
std::vector<StepSpan> slices_of(const GpuTimeline& timeline) {
  const std::vector<GpuEvent>& events = timeline.events;
  const auto first = std::ranges::find_if(events, [&](const GpuEvent& e) { return timeline.name_of(e).communicates; });
  const int64_t last_ns = events.back().start_ns;
  const int64_t from_ns = first != events.end() && first->end_ns < last_ns ? first->end_ns : events[0].start_ns;
  const auto bound = [&](int64_t slice) {
    const int64_t at_ns =
        slice == StepPlan::kSlices ? last_ns : from_ns + (last_ns - from_ns) / StepPlan::kSlices * slice;
    return std::ranges::lower_bound(events, at_ns, {}, &GpuEvent::start_ns)->start_ns;
  };
  std::vector<StepSpan> slices;
  for (int64_t slice = 0; slice < StepPlan::kSlices; ++slice) {
    if (bound(slice) < bound(slice + 1)) slices.push_back({bound(slice), bound(slice + 1), slices.size()});
  }
  return slices;
}

void name_works(GpuTimeline& timeline, const std::vector<Lane>& lanes, StepPlan& plan) {
  std::unordered_map<uint64_t, uint32_t> works;
  const auto work_of = [&](uint64_t key, const GpuEvent& event, bool shape_varies) {
    const auto [work, is_new] = works.try_emplace(key, static_cast<uint32_t>(plan.works.size()));
    if (is_new) plan.works.push_back({key, event.name, shape_varies});
    return work->second;
  };
  for (const Lane& lane : lanes) {
    const size_t period = lane.cycle.tokens.size();
    for (size_t place = 0; place < period; ++place) {
      const GpuEvent& first = timeline.events[lane.events[lane.cycle.laps[0] + place]];
      const bool by_names = lane.likeness == Likeness::kNames;
      const uint32_t work = timeline.name_of(first).communicates
                                ? GpuEvent::kNone
                                : work_of(context_in_step(lane.cycle.tokens, place), first, by_names);
      for (const size_t lap : lane.cycle.laps) {
        GpuEvent& event = timeline.events[lane.events[lap + place]];
        event.work = work;
        event.place = plan.places;
      }
      ++plan.places;
    }
  }
  // Outside the laps, as in the very first step, a kernel is known by the launches before it.
  for (const Lane& lane : lanes) {
    const auto token = lane.likeness == Likeness::kNames ? &EventName::name_token : &EventName::shape_token;
    for (size_t i = kContext; i < lane.events.size() && !lane.cycle.laps.empty(); ++i) {
      GpuEvent& event = timeline.events[lane.events[i]];
      if (event.place != GpuEvent::kNone) continue;
      const auto token_at = [&](size_t back) {
        return timeline.name_of(timeline.events[lane.events[i - back]]).*token;
      };
      if (const auto work = works.find(context_of(token_at)); work != works.end()) event.work = work->second;
    }
  }
  for (GpuEvent& event : timeline.events) {
    if (event.work == GpuEvent::kNone) event.work = work_of(timeline.name_of(event).shape_token, event, false);
  }
}

}  // namespace

StepPlan find_steps(GpuTimeline& timeline) {
  // A stream with a shorter sequence may be running one layer over and over, so another stream may show the step.
  constexpr size_t kTellingLaunches = 8;
  std::vector<Lane> lanes;
  std::map<uint32_t, size_t> lane_of_stream;
  for (uint32_t i = 0; i < timeline.events.size(); ++i) {
    if (timeline.name_of(timeline.events[i]).kind != TraceEvent::Kind::kKernel) continue;
    const auto [lane, is_new] = lane_of_stream.try_emplace(timeline.events[i].stream, lanes.size());
    if (is_new) lanes.emplace_back();
    lanes[lane->second].events.push_back(i);
  }
  for (Lane& lane : lanes) find_sequence(timeline, lane);

  StepPlan plan;
  name_works(timeline, lanes, plan);
  std::vector<Lane> collectives;
  const Lane* lead = nullptr;
  if (!lanes.empty()) {
    const Lane& busiest = *std::ranges::max_element(lanes, {}, [](const Lane& lane) { return lane.events.size(); });
    if (busiest.repeats()) {
      lead = &busiest;
      if (busiest.cycle.tokens.size() < kTellingLaunches) lead = slowest_lane(timeline, lanes, busiest, lead);
    } else {
      for (const Lane& lane : lanes) collectives.push_back(collectives_of(timeline, lane));
      lead = slowest_lane(timeline, collectives, busiest, nullptr);
    }
  }
  if (lead != nullptr) {
    plan.likeness = lead->likeness;
    plan.steps = lead->steps;
  } else if (!timeline.events.empty()) {
    plan.steps = slices_of(timeline);
  }
  return plan;
}

void drop_paused_steps(StepPlan& plan) {
  if (plan.likeness == Likeness::kNoStep) return;
  // A pause in which a whole step is left out makes the one before it twice as long.
  const double longest_ns = 1.8 * typical_step_ns(plan.steps);
  std::erase_if(plan.steps,
                [&](const StepSpan& step) { return static_cast<double>(step.end_ns - step.start_ns) > longest_ns; });
}

}  // namespace prof
