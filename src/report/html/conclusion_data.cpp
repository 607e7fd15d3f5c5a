// This file gives the page the ranked advice, and the comparison with a baseline.

#include <fmt/format.h>

#include <algorithm>
#include <span>
#include <utility>

#include "report/analysis/comparison.h"
#include "report/html/page_data.h"

namespace prof {
namespace {

constexpr size_t kMostComparedRows = 5000;

/// Returns the id of the page's costliest work with that name, or null. A `detail` has to end with the work's, as a
/// comparison puts a collective's grid before its description.
Data work_id(const Data& report, const std::string& name, const std::string& detail) {
  for (const char* list : {"measured", "traced"}) {
    for (const Data& work : report[list]) {
      const auto text = [&](const char* key) -> const std::string& { return work[key].get_ref<const std::string&>(); };
      if (text("name") == name && (detail.empty() || detail.ends_with(text("detail")))) return work["id"];
    }
  }
  return {};
}

Data data_of(const Change& change) {
  return {{"before", number_or_null(change.before)},
          {"now", number_or_null(change.now)},
          {"noise", number_or_null(change.noise)},
          {"isReal", change.is_real()}};
}

Data compared_rows(PageData& page, std::span<const WorkChange> works) {
  if (works.size() > kMostComparedRows) {
    page.add_cut("comparison", fmt::format("The page compares the {} of {} kinds of work that changed most. "
                                           "--baseline with --csv lists all.",
                                           kMostComparedRows, works.size()));
  }
  Data rows = Data::array();
  for (const WorkChange& work : works.first(std::min(works.size(), kMostComparedRows))) {
    const bool is_gone = work.presence == WorkChange::Presence::kGone;
    Data& row = rows.emplace_back(Data{{"id", is_gone ? Data() : work_id(page.report, work.name, work.detail)},
                                       {"name", work.name},
                                       {"detail", work.detail},
                                       {"detailBefore", work.detail_before},
                                       {"communicates", work.communicates},
                                       {"isNew", work.presence == WorkChange::Presence::kNew},
                                       {"isGone", is_gone},
                                       {"calls", data_of(work.calls)},
                                       {"time", data_of(work.time_ns)},
                                       {"remark", work.remark},
                                       {"metrics", Data::array()}});
    for (const auto& [name, label, unit, median] : work.metrics) {
      if (median.is_real()) row["metrics"].push_back({{"label", label}, {"unit", unit}, {"median", data_of(median)}});
    }
  }
  return rows;
}

}  // namespace

void add_advice_data(PageData& page, const AdviceView& view) {
  Data advice{{"whole", describe_whole(view.whole)}, {"remarks", view.remarks}, {"suggestions", Data::array()}};
  for (const auto* list : {&view.ranked, &view.near_peak}) {
    for (const Suggestion& each : *list) {
      Data works = Data::array();
      for (const auto& [name, detail] : each.works) {
        if (Data id = work_id(page.report, name, detail); !id.is_null()) works.push_back(std::move(id));
      }
      const double time_ns = each.advice.is_near_peak ? each.time_ns : each.saving_ns;
      advice["suggestions"].push_back({{"subject", each.subject},
                                       {"cause", each.advice.cause},
                                       {"evidence", each.advice.evidence},
                                       {"remedy", each.advice.remedy},
                                       {"isNearPeak", each.advice.is_near_peak},
                                       {"time", number_or_null(time_ns)},
                                       {"share", number_or_null(time_ns / view.whole.time_ns)},
                                       {"works", std::move(works)}});
    }
  }
  page.report["advice"] = std::move(advice);
}

void add_comparison_data(PageData& page, Store& baseline) {
  const Comparison comparison = compare_reports(page.store, baseline, page.options.style);
  using enum Comparison::Span;
  Data data{{"verdict", comparison.verdict},
            {"remarks", comparison.remarks},
            {"commands", comparison.commands},
            {"span", comparison.span == kStep    ? "a step of the average rank"
                     : comparison.span == kTrace ? "the whole trace"
                                                 : "one launch"},
            {"parts", Data::array()},
            {"works", compared_rows(page, comparison.works)},
            {"results", compared_rows(page, comparison.results)}};
  for (const auto& [name, depth, time] : comparison.parts)
    data["parts"].push_back({{"name", name}, {"depth", depth}, {"time", data_of(time)}});
  page.report["comparison"] = std::move(data);
  if (comparison.simulated) page.report["simulated"] = true;
}

}  // namespace prof
