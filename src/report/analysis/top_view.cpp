#include "report/analysis/top_view.h"

#include <fmt/format.h>

#include <algorithm>
#include <iterator>
#include <map>
#include <set>
#include <tuple>
#include <utility>

#include "base/text.h"
#include "metrics/rules.h"
#include "metrics/statistics.h"

namespace prof {
namespace {

/// What the summary keeps of a result.
struct TopReading {
  Status status = Status::kPartial;
  std::optional<double> sm_pct;
  std::optional<double> memory_pct;
  Advice advice;
};
using TopReadings = std::map<std::tuple<std::string, std::string, int, uint64_t>, TopReading>;

TopReading read_for_top(const Result& result, const CollectiveView& collectives) {
  TopReading reading{result.status, result.number("sm__throughput.avg.pct_of_peak_sustained_elapsed"),
                     result.number("gpu__compute_memory_throughput.avg.pct_of_peak_sustained_elapsed")};
  if (result.status != Status::kComplete) return reading;
  const std::vector<Advice> all = advise(result, collectives.timing_of(result), {});
  if (const Advice* advice = main_advice(all)) reading.advice = *advice;
  return reading;
}

void sum_up_members(TopRow& row, const TopReadings& readings) {
  std::vector<double> calls;
  double timed_calls = 0;
  double time_ns = 0;
  std::multimap<double, std::pair<int, const TopReading*>> complete;
  for (TopRow::Member& member : row.members) {
    calls.push_back(member.calls);
    timed_calls += member.duration_ns ? member.calls : 0;
    time_ns += member.calls * member.duration_ns.value_or(0);
    if (!member.sequence) continue;
    const auto found = readings.find({row.run, member.process.host, member.process.pid, *member.sequence});
    if (found == readings.end()) continue;
    member.status = found->second.status;
    if (found->second.status == Status::kComplete)
      complete.emplace(member.duration_ns.value_or(0), std::pair(member.process.rank, &found->second));
  }
  row.calls = median(calls);
  if (timed_calls > 0) row.duration_ns = time_ns / timed_calls;
  row.complete = complete.size();
  if (complete.empty()) return;
  const auto& [rank, reading] = std::next(complete.begin(), (std::ssize(complete) - 1) / 2)->second;
  row.shown_rank = rank;
  row.sm_pct = reading->sm_pct;
  row.memory_pct = reading->memory_pct;
  row.advice = reading->advice;
}

std::string some_ranks(const std::set<int>& ranks) {
  const std::string first = fmt::format("rank {}", *ranks.begin());
  return ranks.size() == 1 ? first : fmt::format("{} and {}", first, counted(ranks.size() - 1, "other", "others"));
}

std::vector<std::string> missing_from(const TopView& view, const std::vector<TopRecord>& records) {
  if (!view.has_choice) {
    return {fmt::format("There are no counters: the job or the capture ended before {}. Let it run for some 40 steps.",
                        view.is_by_name ? "its steps had settled on all ranks, so its kernels go by name"
                                        : "the ranks had agreed on what to measure")};
  }
  std::vector<std::string> missing;
  std::set<int> unsettled;
  std::set<int> unmeasured;
  for (const TopRecord& record : records) {
    if (!record.has_choice) unmeasured.insert(record.process.rank);
    if (!record.steady_from_ns && !record.works.empty()) unsettled.insert(record.process.rank);
  }
  if (view.is_by_name) {
    missing.emplace_back(
        "The job's steps had not settled in time, so its kernels go by name, and each result is of one launch of that "
        "name. If it was still starting, give --delay, or a longer --duration.");
  } else if (!unsettled.empty()) {
    missing.push_back(
        fmt::format("The steps of {} had not settled, so kernels go by name there.", some_ranks(unsettled)));
  }
  if (!unmeasured.empty())
    missing.push_back(
        fmt::format("The profiling of {} ended before any counter was measured.", some_ranks(unmeasured)));
  if (view.rows.size() < view.wanted)
    missing.push_back(
        fmt::format("The trace has only {}.", counted(view.rows.size(), "piece of work", "pieces of work")));
  size_t all = 0;
  size_t complete = 0;
  size_t absent = 0;
  for (const TopRow& row : view.rows) {
    all += row.members.size();
    complete += row.complete;
    for (const TopRow::Member& member : row.members) absent += member.status ? 0U : 1U;
  }
  const auto lacks_throughput = [](const TopRow& row) { return row.complete > 0 && !(row.sm_pct && row.memory_pct); };
  if (std::ranges::any_of(view.rows, lacks_throughput))
    missing.emplace_back(
        "Where SM or Memory is n/a, it was not asked for, or --page details says why it was withheld.");
  if (complete < all) {
    missing.push_back(fmt::format(
        "Of {}, {} did not begin and {} did not get all their passes. Usually the job has ended too soon, or stopped "
        "launching that work: each pass takes one more step.",
        counted(all, "result", "results"), absent, all - complete - absent));
  }
  return missing;
}

}  // namespace

TopView view_top(Store& store, const CollectiveView& collectives) {
  const std::vector<TopRecord> records = store.top_records();
  TopView view{.is_by_name = true};
  if (records.empty()) return view;
  std::map<std::pair<std::string, uint32_t>, TopRow> rows;
  for (const TopRecord& record : records) {
    view.wanted = std::max(view.wanted, record.wanted);
    view.has_choice = view.has_choice || record.has_choice;
    view.is_by_name = view.is_by_name && !record.steady_from_ns;
    for (const TopWork& work : record.works) {
      rows.try_emplace({record.run, work.place}, TopRow{record.run, work.place, work.name, work.detail, work.share})
          .first->second.members.push_back({record.process, work.calls, work.duration_ns, work.sequence});
    }
  }
  TopReadings readings;
  store.for_each([&](const Result& result) {
    readings[{result.run, result.process.host, result.process.pid, result.sequence}] =
        read_for_top(result, collectives);
  });
  for (auto& [key, row] : rows) sum_up_members(view.rows.emplace_back(std::move(row)), readings);
  view.missing = missing_from(view, records);
  return view;
}

}  // namespace prof
