// This file gives the page the results: one piece of work for each gate or row of --top, with all its ranks.

#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <functional>
#include <set>
#include <tuple>
#include <utility>

#include "filter/syntax/kernel_name.h"
#include "metrics/statistics.h"
#include "metrics/variation.h"
#include "report/analysis/gate_view.h"
#include "report/analysis/lateness.h"
#include "report/analysis/top_view.h"
#include "report/html/page_data.h"
#include "report/html/result_details.h"

namespace prof {
namespace {

constexpr size_t kMostMeasuredRows = 5000;
constexpr size_t kMostRowBytes = size_t{16} << 20;
/// In a report with more results than this, only a few ranks of each gate get their source.
constexpr size_t kMostResultsWithSource = 256;

/// Keeps the parts of the costliest work that fit within a number of bytes. The costliest always stays.
class CostliestParts {
 public:
  struct Entry {
    Data row;
    std::string json;
  };
  /// It has the work's cost, and then its negated place, so that the earlier of two equal ones stays.
  using Key = std::pair<double, int64_t>;

  CostliestParts(size_t most_bytes, size_t most_parts) : most_bytes_(most_bytes), most_parts_(most_parts) {}

  bool would_keep(const Key& key) const { return !dropped_ || key > *dropped_; }
  void add(const Key& key, Entry entry) {
    bytes_ += entry.json.size();
    kept_[key] = std::move(entry);
    while (kept_.size() > 1 && (bytes_ > most_bytes_ || kept_.size() > most_parts_)) {
      const auto cheapest = kept_.extract(std::prev(kept_.end()));
      bytes_ -= cheapest.mapped().json.size();
      dropped_ = cheapest.key();
    }
  }
  std::map<Key, Entry, std::greater<>>& kept() { return kept_; }

 private:
  size_t most_bytes_;
  size_t most_parts_;
  size_t bytes_ = 0;
  std::optional<Key> dropped_;
  std::map<Key, Entry, std::greater<>> kept_;
};

/// A rank of a gate. It has no result if it only kept in step with the others.
struct GateMember {
  const GateView::Rank* times = nullptr;
  const Result* result = nullptr;
  std::optional<CollectiveTiming> timing;

  std::optional<double> duration() const { return result != nullptr ? duration_of(*result) : std::nullopt; }
  std::optional<double> bytes() const {
    if (!timing || !timing->traffic || !timing->traffic->bytes) return std::nullopt;
    return static_cast<double>(*timing->traffic->bytes);
  }
};
using GateMembers = std::vector<GateMember>;

/// Any launch that carried one of a result's passes does its work. Each rank takes the one that most ranks have, so
/// that they share a command.
std::vector<std::optional<WantedLaunch>> launches_of(const GateMembers& members) {
  std::map<uint64_t, std::set<const Result*>> carried;
  for (const GateMember& member : members) {
    if (member.result == nullptr) continue;
    for (const PassRecord& pass : member.result->pass_records) carried[pass.launch].insert(member.result);
  }
  const auto is_better = [&](uint64_t a, uint64_t b) {
    return std::pair(carried[b].size(), a) < std::pair(carried[a].size(), b);
  };
  std::vector<std::optional<WantedLaunch>> launches(members.size());
  for (size_t index = 0; index < members.size(); ++index) {
    if (members[index].result == nullptr) continue;
    const Result& result = *members[index].result;
    WantedLaunch& launch = launches[index].emplace(WantedLaunch{.run = result.run, .ranks = {result.process.rank}});
    if (!shape_of(result).empty()) launch.function = result.launch.kernel.function;
    // A node that was only timed, as part of a whole graph, has no number of its own.
    const bool is_timed_node = result.workload == Workload::kNode && result.status == Status::kTimingOnly;
    if (result.pass_records.empty() || is_timed_node) continue;
    launch.counting = WantedLaunch::Counting::kSelected;
    launch.skip = std::ranges::min(result.pass_records, is_better, &PassRecord::launch).launch;
  }
  return launches;
}

/// Returns the member whose counters stand for all: the one that the summary of --top shows, or else the one with the
/// median duration among those whose results are complete.
size_t shown_member(const GateMembers& members, const TopRow* top) {
  for (size_t index = 0; top != nullptr && index < members.size(); ++index) {
    if (members[index].result != nullptr && members[index].times->rank == top->shown_rank) return index;
  }
  std::vector<std::pair<double, size_t>> candidates;
  for (const bool takes_any : {false, true}) {
    for (size_t index = 0; index < members.size(); ++index) {
      const Result* result = members[index].result;
      if (result != nullptr && (takes_any || result->status == Status::kComplete))
        candidates.emplace_back(members[index].duration().value_or(0), index);
    }
    if (!candidates.empty()) break;
  }
  std::ranges::sort(candidates);
  return candidates.at((candidates.size() - 1) / 2).second;
}

/// The figures are those of the rank that moves most, as that one sets the time of an uneven exchange.
Data collective_of(const GateMembers& members) {
  const GateMember& largest = *std::ranges::max_element(
      members, {}, [](const GateMember& member) { return std::pair(member.bytes(), member.timing.has_value()); });
  const CollectiveTiming timing = largest.timing.value_or(CollectiveTiming());
  if (!timing.traffic) return {};
  std::vector<double> sizes;
  for (const GateMember& member : members) {
    if (const auto bytes = member.bytes()) sizes.push_back(*bytes);
  }
  return {{"operation", timing.traffic->operation},
          {"ranks", timing.traffic->ranks ? Data(*timing.traffic->ranks) : Data()},
          {"bytes", sizes.empty() ? Data() : Data{std::ranges::min(sizes), std::ranges::max(sizes)}},
          {"transfer", number_or_null(timing.transfer_ns)},
          {"bandwidth", number_or_null(timing.bus_bandwidth())},
          {"mayHoldWaiting", timing.may_hold_waiting}};
}

Data time_columns(const GateMembers& members) {
  Data columns = Data::array();
  const auto add = [&](const char* name, const char* label, const char* unit,
                       const std::function<std::optional<double>(const GateMember&)>& value_of) {
    Data values = Data::array();
    for (const GateMember& member : members) values.push_back(number_or_null(value_of(member)));
    if (std::ranges::any_of(values, [](const Data& value) { return value.is_number(); }))
      columns.push_back(rank_column(name, label, unit, std::move(values)));
  };
  const auto timing_of = [](const GateMember& member) { return member.timing.value_or(CollectiveTiming()); };
  add("duration", "Duration", "ns", &GateMember::duration);
  add("late", "Arrival after the median rank", "ns", [](const GateMember& member) { return member.times->late; });
  add("waiting", "Waiting", "ns", [](const GateMember& member) { return member.times->waiting; });
  add("transfer", "Transfer, without the waiting", "ns",
      [&](const GateMember& member) { return timing_of(member).transfer_ns; });
  add("bytes", "Size", "byte", &GateMember::bytes);
  add("bandwidth", "Bus bandwidth", "byte/s",
      [&](const GateMember& member) { return timing_of(member).bus_bandwidth(); });
  // Arrivals lie around 0, so any of them would be far from the median as a share of it.
  for (Data& column : columns) {
    if (column["name"] != "late") continue;
    Data& outliers = column["outliers"];
    const auto is_chance = [&](const Data& index) {
      return std::abs(members[index.get<size_t>()].times->late.value_or(0)) < Lateness::kLeastLatenessNs;
    };
    outliers.erase(std::remove_if(outliers.begin(), outliers.end(), is_chance), outliers.end());
  }
  return columns;
}

class ResultWriter {
 public:
  ResultWriter(PageData& page, const CollectiveView& collectives, const WholeTime& whole)
      : page_(page),
        collectives_(collectives),
        whole_(whole),
        style_(page.options.style),
        runs_(page.store.runs()),
        sources_(page.store, style_.source_files),
        counts_(page.store),
        top_(view_top(page.store, collectives)),
        has_few_results_(page.store.count() <= kMostResultsWithSource) {
    style_.page = Page::kDetails;
    style_.detail = Detail::kAll;
    style_.naming = MetricNaming::kLabel;
    for (const TopRow& row : top_.rows) {
      for (const TopRow::Member& member : row.members) {
        if (member.status && member.sequence)
          top_row_of_[{row.run, member.process.host, member.process.pid, *member.sequence}] = &row;
      }
    }
  }

  void write() {
    if (top_.rows.empty()) {
      page_.store.for_each_gate([&](const std::vector<Result>& results) { add_work(results); });
    } else {
      add_top_work();
    }
    page_.report["top"] = !top_.rows.empty();
    for (const std::string& line : top_.missing) page_.report["remarks"].push_back(line);

    size_t with_details = 0;
    size_t lacking_details = 0;
    for (auto& [key, entry] : rows_.kept()) {
      Data& row = entry.row;
      const std::string id = fmt::format("m{}", -key.second);
      row["id"] = id;
      if (top_.rows.empty() && !row["each"].is_null())
        row["share"] = number_or_null(key.first / static_cast<double>(ranks_.size()) / whole_.time_ns);
      page_.add_part(id, entry.json);
      if (const auto details = details_.kept().find(key); details != details_.kept().end()) {
        page_.add_part(id + "-details", details->second.json);
        ++with_details;
      } else if (row["members"] > 0) {
        ++lacking_details;
      }
      page_.report["measured"].push_back(std::move(row));
    }
    if (std::cmp_less(rows_.kept().size(), works_)) {
      page_.add_cut("measured", fmt::format("The page has the {} of {} pieces of work that take most time. Choose "
                                            "others with --import and -k.",
                                            rows_.kept().size(), works_));
    }
    if (lacking_details > 0) {
      page_.add_cut("details", fmt::format("The page has counters and advice for the {} pieces of work that take most "
                                           "time, and only times for the other {}. Choose others with --import and -k.",
                                           with_details, lacking_details));
    }
  }

 private:
  const TopRow* top_row_of(const Result& result) const {
    const auto row = top_row_of_.find({result.run, result.process.host, result.process.pid, result.sequence});
    return row != top_row_of_.end() ? row->second : nullptr;
  }

  /// Groups the results by the rows of --top, as a gate may pair launches that are different work if the ranks'
  /// sequences differ. A row is written as soon as it has all its results, which keeps few in memory.
  void add_top_work() {
    std::map<const TopRow*, std::vector<Result>> waiting;
    const auto has_result = [](const TopRow::Member& member) { return member.status.has_value(); };
    const auto flush = [&](std::vector<Result>& alike) {
      std::ranges::stable_sort(alike, {}, [](const Result& each) { return each.process.rank; });
      if (!alike.empty()) add_work(alike);
      alike.clear();
    };
    page_.store.for_each_gate([&](std::vector<Result>& results) {
      for (Result& result : results) {
        const TopRow* row = top_row_of(result);
        std::vector<Result>& alike = waiting[row];
        alike.push_back(std::move(result));
        if (row != nullptr && std::ssize(alike) == std::ranges::count_if(row->members, has_result)) flush(alike);
      }
      flush(waiting[nullptr]);
    });
    for (const TopRow& row : top_.rows) {
      flush(waiting[&row]);
      if (std::ranges::none_of(row.members, has_result)) add_unmeasured(row);
    }
  }

  /// Both the view's ranks and the results are sorted by rank.
  GateMembers members_of(const GateView& view, const std::vector<Result>& results) const {
    GateMembers members;
    auto result = results.begin();
    for (const GateView::Rank& rank : view.ranks) {
      if (result == results.end() || result->process.rank != rank.rank) members.push_back({&rank});
      for (; result != results.end() && result->process.rank == rank.rank; ++result)
        members.push_back({&rank, &*result, collectives_.timing_of(*result)});
    }
    return members;
  }

  void add_work(const std::vector<Result>& results) {
    std::vector<double> calls;
    std::vector<double> durations;
    double time_ns = 0;
    for (const Result& result : results) {
      ranks_.insert(result.process.rank);
      calls.push_back(counts_.calls_of(result));
      std::optional<double> each_ns = collectives_.timing_of(result).value_or(CollectiveTiming()).transfer_ns;
      if (!each_ns) each_ns = duration_of(result);
      if (each_ns && std::isfinite(*each_ns)) time_ns += calls.back() * durations.emplace_back(*each_ns);
    }
    const TopRow* top = top_row_of(results.front());
    const double cost = top_.rows.empty() ? time_ns : top != nullptr ? top->share : 0;
    const CostliestParts::Key key{std::isfinite(cost) ? cost : 0, -works_++};
    if (!rows_.would_keep(key)) return;

    const GateView view = view_gate(results, page_.store);
    const GateMembers members = members_of(view, results);
    std::vector<TimelineOwner> owners;
    for (const auto& [times, result, timing] : members)
      owners.push_back({.process = result != nullptr ? result->process : Process{.rank = times->rank}});
    const std::vector<std::string> labels = rank_labels(owners);
    const size_t shown = shown_member(members, top);
    Data row = row_of(members[shown]);
    row.update({{"order", -key.second},
                {"members", results.size()},
                {"shownRank", labels[shown]},
                {"timeSliced", view.shares_gpu},
                {"calls", median(calls)},
                {"each", durations.empty() ? Data() : number_or_null(lower_median(durations))},
                {"share", nullptr}});
    if (top != nullptr) row.update(times_of(*top));
    if (Data collective = collective_of(members); !collective.is_null()) row["collective"] = std::move(collective);
    DistinctValues values;
    Data part{{"ranks", labels},
              {"columns", time_columns(members)},
              {"commands", rank_commands(page_.options.command_for, launches_of(members), values)}};
    part["values"] = values.all();
    rows_.add(key, {std::move(row), serialised(part)});
    if (details_.would_keep(key)) details_.add(key, {{}, serialised(details_of(members, shown))});
  }

  Data row_of(const GateMember& member) const {
    const Result& result = *member.result;
    const std::optional<Traffic> traffic = member.timing.value_or(CollectiveTiming()).traffic;
    Data row{{"name", short_kernel_name(result.launch.kernel)},
             {"fullName", result.launch.kernel.demangled},
             {"detail", traffic ? traffic->describe_work() : format_shape(result.launch)},
             {"shape", shape_of(result)},
             {"kind", member.timing ? "communication" : "kernel"}};
    const std::vector<Advice> advice = advice_on(result, collectives_, style_);
    const Advice* limit = result.status == Status::kComplete || member.timing ? main_advice(advice) : nullptr;
    if (limit != nullptr) row["limit"] = describe_limit(*limit);
    if (member.timing) return row;
    row["sm"] = number_or_null(result.number("sm__throughput.avg.pct_of_peak_sustained_elapsed"));
    row["memory"] = number_or_null(result.number("gpu__compute_memory_throughput.avg.pct_of_peak_sustained_elapsed"));
    row["isDoubtful"] = !has_comparable_counters(result);
    if (const auto tensor = tensor_work_of(result)) row["flops"] = tensor->flop_per_second;
    return row;
  }

  static Data times_of(const TopRow& top) {
    return {{"share", number_or_null(top.share)}, {"calls", top.calls}, {"each", number_or_null(top.duration_ns)}};
  }

  Data details_of(const GateMembers& members, size_t shown) {
    std::vector<const Result*> results;
    for (const GateMember& member : members) results.push_back(member.result);
    std::vector<bool> has_source(members.size(), has_few_results_);
    const auto duration_or = [](double missing) {
      return [=](const GateMember& member) { return member.duration().value_or(missing); };
    };
    for (const auto member : {std::ranges::min_element(members, {}, duration_or(HUGE_VAL)),
                              std::ranges::max_element(members, {}, duration_or(0))})
      has_source[static_cast<size_t>(member - members.begin())] = true;
    has_source[shown] = true;
    return details_across_ranks(results, has_source, {runs_, style_, collectives_, sources_});
  }

  void add_unmeasured(const TopRow& top) {
    const bool is_collective = !top.detail.empty() && !top.detail.starts_with('(');
    Data row = times_of(top);
    row.update({{"name", is_collective ? top.detail : top.name},
                {"fullName", ""},
                {"detail", top.detail},
                {"shape", is_collective ? "" : top.detail},
                {"kind", is_collective ? "communication" : "kernel"},
                {"order", works_},
                {"members", 0}});
    const Data nothing = Data::array();
    rows_.add(
        {std::isfinite(top.share) ? top.share : 0, -works_++},
        {row, serialised({{"ranks", nothing}, {"columns", nothing}, {"commands", nothing}, {"values", nothing}})});
  }

  PageData& page_;
  const CollectiveView& collectives_;
  WholeTime whole_;
  PageStyle style_;
  std::vector<RunInfo> runs_;
  Sources sources_;
  LaunchCounts counts_;
  TopView top_;
  bool has_few_results_;
  std::map<std::tuple<std::string, std::string, int, uint64_t>, const TopRow*> top_row_of_;
  std::set<int> ranks_;
  int64_t works_ = 0;
  CostliestParts rows_{kMostRowBytes, kMostMeasuredRows};
  CostliestParts details_{page_.options.most_detail_bytes, kMostMeasuredRows};
};

}  // namespace

void add_result_data(PageData& page, const CollectiveView& collectives, const WholeTime& whole) {
  page.report["whole"] = describe_whole(whole);
  ResultWriter(page, collectives, whole).write();
}

}  // namespace prof
