// This file gives the page its timeline: the events and the sampled counters, with one part for each rank's GPU.

#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <functional>
#include <set>
#include <tuple>
#include <unordered_map>
#include <utility>

#include "metrics/units.h"
#include "report/analysis/trace_view.h"
#include "report/html/page_data.h"

namespace prof {
namespace {

/// Ranks are left out only if the page would otherwise hold fewer steps than this.
constexpr double kLeastTimelineSteps = 3;
constexpr size_t kLeastTimelineRanks = 4;

/// The tracks of one GPU of one process. The process's threads go with its first GPU.
struct GpuTracks {
  TimelineOwner owner;
  std::string label;
  std::vector<const TraceView::Row*> rows;
  std::optional<SampledGpu> sampled;
};

/// Its times count from the trace's start, as all times in this file do.
struct PageEvent {
  double start_ns = 0;
  double duration_ns = 0;
  size_t name = 0;
};

struct TimeSpan {
  double from_ns = 0;
  double to_ns = HUGE_VAL;

  bool meets(double start_ns, double duration_ns) const {
    return start_ns + duration_ns >= from_ns && start_ns < to_ns;
  }
};

class TimelineWriter {
 public:
  explicit TimelineWriter(PageData& page) : page_(page), store_(page.store), view_(store_) {}

  void write(const TimelineFocus& focus) {
    gather_gpus();
    if (gpus_.empty()) return;
    thin_out_ranks(focus);
    const TimeSpan span = span_that_fits(focus);
    Data& timeline = page_.report["timeline"] = {{"gated", !view_.rows().front().track}};
    for (const GpuTracks& gpu : gpus_) {
      const int rank = gpu.owner.process.rank;
      page_.add_part(fmt::format("gpu{}", timeline["gpus"].size()), serialised(part_of(gpu, span)));
      timeline["gpus"].push_back(
          {{"label", gpu.label}, {"notable", std::ranges::count(focus.notable_ranks, rank) > 0}});
    }
    timeline["from"] = span.from_ns;
    timeline["to"] = std::max(std::min(span.to_ns, end_ns_), span.from_ns + 1);
    page_.add_part("names", serialised(names_.all()));
    if (span.to_ns == HUGE_VAL) return;
    page_.add_cut("timeline", fmt::format("The timeline has all events from {} to {} on each of its ranks, of a trace "
                                          "of {}. --export-trace has the rest.",
                                          format_time(span.from_ns), format_time(std::min(span.to_ns, end_ns_)),
                                          format_time(end_ns_)));
  }

 private:
  void gather_gpus() {
    std::map<int64_t, TracePart> tracks;
    for (auto& [id, part] : store_.tracks()) tracks[id] = std::move(part);
    using Key = std::tuple<int, std::string, std::string, int, uint32_t>;
    std::map<Key, GpuTracks> by_owner;
    // The streams are placed first, so that a thread finds a GPU of its process.
    for (const bool takes_threads : {false, true}) {
      for (const TraceView::Row& row : view_.rows()) {
        const TracePart part = row.track ? tracks.at(*row.track) : TracePart{.tracks = {Track()}};
        const Track& track = part.tracks.at(0);
        if ((track.kind == Track::Kind::kThread) != takes_threads) continue;
        TimelineOwner owner{part.run, row.process, track.device.value_or(0)};
        const Key key{row.process.rank, part.run, row.process.host, row.process.pid, owner.device};
        auto gpu = by_owner.lower_bound(key);
        const bool is_of_process =
            gpu != by_owner.end() && gpu->second.owner.run == owner.run && gpu->second.owner.process == owner.process;
        if (!takes_threads || !is_of_process) gpu = by_owner.try_emplace(key, GpuTracks{std::move(owner)}).first;
        gpu->second.rows.push_back(&row);
      }
    }
    for (const SampledGpu& sampled : store_.sampled_gpus()) {
      const Process& process = sampled.process;
      const auto gpu = by_owner.find({process.rank, sampled.run, process.host, process.pid, sampled.gpu.device});
      if (gpu != by_owner.end() && !sampled.gpu.metrics.empty()) gpu->second.sampled = sampled;
    }
    std::vector<TimelineOwner> owners;
    owners.reserve(by_owner.size());
    for (auto& [key, gpu] : by_owner) owners.push_back(gpus_.emplace_back(std::move(gpu)).owner);
    const std::vector<std::string> labels = rank_labels(owners);
    for (size_t index = 0; index < gpus_.size(); ++index) gpus_[index].label = labels[index];
  }

  /// Keeps the ranks that the verdict is about, and others at even distances.
  void thin_out_ranks(const TimelineFocus& focus) {
    const double room = static_cast<double>(most_events_) / (kLeastTimelineSteps * std::max(focus.step_events, 1.0));
    const size_t all = gpus_.size();
    const size_t most = std::max(static_cast<size_t>(room), kLeastTimelineRanks);
    if (all <= most) return;
    const size_t stride = (all + most - 1) / most;
    std::vector<GpuTracks> kept;
    for (size_t index = 0; index < all; ++index) {
      if (index % stride == 0 || std::ranges::count(focus.notable_ranks, gpus_[index].owner.process.rank) > 0)
        kept.push_back(std::move(gpus_[index]));
    }
    gpus_ = std::move(kept);
    page_.add_cut("timeline", fmt::format("The timeline has {} of {} ranks: one in {}, and those that the verdict "
                                          "compares. Choose others with --ranks.",
                                          gpus_.size(), all, stride));
  }

  /// Returns the whole trace, or else the longest span around a typical step whose events all fit into the page.
  TimeSpan span_that_fits(const TimelineFocus& focus) {
    size_t count = 0;
    bool has_samples = false;
    for (const GpuTracks& gpu : gpus_) {
      for (const TraceView::Row* row : gpu.rows)
        count += row->track ? store_.count_events(*row->track) : row->gated.size();
      has_samples = has_samples || gpu.sampled;
    }
    if (count <= most_events_ && !has_samples) return {};

    const double middle_ns = focus.middle_ns ? time_between(view_.start_ns(), *focus.middle_ns) : 0;
    std::vector<double> distances;
    double radius_ns = HUGE_VAL;
    const auto keep_nearest = [&] {
      if (distances.size() <= most_events_) return;
      std::ranges::nth_element(distances, distances.begin() + static_cast<ptrdiff_t>(most_events_));
      radius_ns = distances[most_events_];
      distances.resize(most_events_);
    };
    const auto add = [&](double start_ns, double duration_ns) {
      const double distance = std::max({start_ns - middle_ns, middle_ns - start_ns - duration_ns, 0.0});
      if (distance < radius_ns) distances.push_back(distance);
      if (distances.size() == 2 * most_events_) keep_nearest();
    };
    for (const GpuTracks& gpu : gpus_) {
      for (const TraceView::Row* row : gpu.rows)
        for_each_event(*row, {}, false, [&](const PageEvent& event) { add(event.start_ns, event.duration_ns); });
      for_each_sample(gpu, {}, [&](double start_ns, double duration_ns, std::span<const double>) {
        add(start_ns, duration_ns);
        add(start_ns, duration_ns);
      });
    }
    keep_nearest();
    return {std::max(middle_ns - radius_ns, 0.0), middle_ns + radius_ns};
  }

  size_t index_of(const TraceEvent& event) {
    const bool communicates = name_event(event.kind, event.name, event.detail).communicates;
    return names_.index_of({communicates ? "communication" : name_of(event.kind), event.name, event.detail});
  }

  /// Visits the events that meet the span, in no order. Their names go into the page if `with_names` is set.
  void for_each_event(const TraceView::Row& row, const TimeSpan& span, bool with_names,
                      const std::function<void(const PageEvent&)>& visit) {
    const auto offer = [&](int64_t start_ns, int64_t duration_ns, const auto& name) {
      PageEvent event{time_between(view_.start_ns(), start_ns), std::max(static_cast<double>(duration_ns), 0.0)};
      end_ns_ = std::max(end_ns_, event.start_ns + event.duration_ns);
      if (!span.meets(event.start_ns, event.duration_ns)) return;
      if (with_names) event.name = name();
      visit(event);
    };
    for (const TraceEvent& event : row.gated) offer(event.start_ns, event.duration_ns, [&] { return index_of(event); });
    if (!row.track) return;
    store_.for_each_stored_event(*row.track, [&](const StoredEvent& event) {
      offer(event.start_ns, event.duration_ns, [&] {
        const auto [entry, is_new] = stored_names_.try_emplace(event.name);
        if (is_new) entry->second = index_of(store_.event_named(event.name));
        return entry->second;
      });
    });
  }

  void for_each_sample(const GpuTracks& gpu, const TimeSpan& span,
                       const std::function<void(double, double, std::span<const double>)>& visit) {
    if (!gpu.sampled) return;
    const size_t metrics = gpu.sampled->gpu.metrics.size();
    for (std::optional<int64_t> after_ns; const auto block = store_.next_samples(*gpu.sampled, after_ns);) {
      after_ns = block->start_ns;
      double start_ns = time_between(view_.start_ns(), block->start_ns);
      for (size_t sample = 0; sample < block->durations_ns.size(); ++sample) {
        const auto duration_ns = static_cast<double>(block->durations_ns[sample]);
        if (duration_ns > 0 && span.meets(start_ns, duration_ns))
          visit(start_ns, duration_ns, std::span(block->values).subspan(sample * metrics, metrics));
        start_ns += duration_ns;
      }
    }
  }

  /// Events and samples are flat arrays, in which each start counts from the one before.
  Data part_of(const GpuTracks& gpu, const TimeSpan& span) {
    Data part{{"tracks", Data::array()}, {"metrics", Data::array()}, {"samples", Data::array()}};
    for (const TraceView::Row* row : gpu.rows) {
      std::vector<PageEvent> events;
      for_each_event(*row, span, true, [&](const PageEvent& event) { events.push_back(event); });
      if (events.empty()) continue;
      std::ranges::sort(events, {},
                        [](const PageEvent& event) { return std::pair(event.start_ns, -event.duration_ns); });
      Data::array_t numbers;
      numbers.reserve(3 * events.size());
      double previous_ns = 0;
      for (const PageEvent& event : events) {
        numbers.push_back(number_or_null(event.start_ns - std::exchange(previous_ns, event.start_ns)));
        numbers.push_back(number_or_null(event.duration_ns));
        numbers.emplace_back(event.name);
      }
      part["tracks"].push_back({{"title", row->title}, {"events", std::move(numbers)}});
    }
    if (!gpu.sampled) return part;
    const std::vector<std::string>& metrics = gpu.sampled->gpu.metrics;
    for (const std::string& metric : metrics) part["metrics"].push_back({metric, adds_up(metric)});
    Data& samples = part["samples"];
    double previous_ns = 0;
    for_each_sample(gpu, span, [&](double start_ns, double duration_ns, std::span<const double> values) {
      samples.push_back(number_or_null(start_ns - std::exchange(previous_ns, start_ns)));
      samples.push_back(number_or_null(duration_ns));
      for (size_t i = 0; i < values.size(); ++i) {
        const bool is_share = metrics[i].find(".pct") != std::string::npos;
        samples.push_back(number_or_null(is_share ? std::round(values[i]) : values[i]));
      }
    });
    return part;
  }

  PageData& page_;
  Store& store_;
  size_t most_events_ = page_.options.most_events;
  TraceView view_;
  std::vector<GpuTracks> gpus_;
  DistinctValues names_;
  std::unordered_map<int64_t, size_t> stored_names_;
  double end_ns_ = 0;
};

}  // namespace

void add_timeline_data(PageData& page, const TimelineFocus& focus) { TimelineWriter(page).write(focus); }

}  // namespace prof
