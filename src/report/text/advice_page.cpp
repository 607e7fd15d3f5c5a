#include <fmt/format.h>

#include <algorithm>
#include <string>
#include <vector>

#include "metrics/units.h"
#include "report/analysis/advice_view.h"
#include "report/analysis/conclusions.h"
#include "report/analysis/trace_view.h"
#include "report/text/grid.h"
#include "report/text/pages.h"

namespace prof {
namespace {

constexpr size_t kSuggestionsInBrief = 3;
constexpr size_t kNameWidth = 70;

std::string time_and_share(double time_ns, const AdviceView& view) {
  // A sum of kernels leaves out the waiting, which can be far longer.
  if (time_ns > view.whole.time_ns) return format_time(time_ns) + " (outside that time)";
  return fmt::format("{} ({:.1f}%)", format_time(time_ns), 100 * time_ns / view.whole.time_ns);
}

std::string subject_of(const Suggestion& suggestion, size_t name_width) {
  const std::vector<Suggestion::Work>& works = suggestion.works;
  if (works.empty()) return suggestion.subject;
  return title_of(works[0].name, works[0].detail, name_width) +
         (works.size() > 1 ? fmt::format(" and {} more", works.size() - 1) : "");
}

std::string headline_of(size_t place, const Suggestion& suggestion, const AdviceView& view, size_t name_width) {
  return fmt::format("{}. Up to {} from {}", place, time_and_share(suggestion.saving_ns, view),
                     subject_of(suggestion, name_width));
}

void print_suggestion(const std::string& headline, const Suggestion& suggestion, std::ostream& out) {
  print_line(out, 2, headline);
  print_wrapped(
      out, 5, (suggestion.works.empty() ? "" : "Limit: " + suggestion.advice.cause + ". ") + suggestion.advice.text());
  out << '\n';
}

void print_suggestion_rows(const AdviceView& view, bool simulated, std::ostream& out) {
  print_csv_row(out, {{"Subject", "Limit", "Near Peak", "Time (ns)", "Estimated Saving (ns)", "Per Step", "Evidence",
                       "Remedy", "Simulated"}});
  for (const auto* list : {&view.ranked, &view.near_peak}) {
    for (const Suggestion& each : *list) {
      const Advice& advice = each.advice;
      print_csv_row(out, {{each.subject, advice.cause, yes_or_no(advice.is_near_peak), whole_or_unknown(each.time_ns),
                           advice.is_near_peak ? "n/a" : whole_or_unknown(each.saving_ns),
                           yes_or_no(view.whole.is_per_step()), advice.evidence, advice.remedy, yes_or_no(simulated)}});
    }
  }
}

}  // namespace

void print_advice_in_brief(const AdviceView& view, std::ostream& out) {
  if (view.ranked.empty()) return;
  print_line(out, 0, "Most to gain, by estimate{}:",
             view.whole.kind == WholeTime::Kind::kStep ? "" : ", of " + describe_whole(view.whole));
  for (size_t i = 0; i < std::min(view.ranked.size(), kSuggestionsInBrief); ++i) {
    const Suggestion& each = view.ranked[i];
    print_wrapped(out, 2, headline_of(i + 1, each, view, 42) + (each.works.empty() ? "" : ": " + each.advice.cause));
  }
}

void print_advice(Store& store, const PageStyle& style, std::ostream& out) {
  const AdviceView view = view_advice(store);
  if (style.csv) return print_suggestion_rows(view, is_simulated(store), out);
  // A trace's late ranks are in the ranking. Lateness at the gates has no cost per step, so it stands ahead of it.
  const auto late = store.has_trace() ? std::nullopt : describe_latest_rank(store);
  if (late) print_wrapped(out, 0, "First, a late rank. " + *late);
  if (view.ranked.empty()) {
    print_line(out, 0, "Advice: the rules find nothing {}that would save much time.", late ? "else " : "");
  } else {
    print_line(out, 0, "Advice, by what it could save of {}", describe_whole(view.whole));
    print_line(out, 2, "The savings are estimates of the most to gain, and do not add up.");
  }
  if (is_simulated(store)) print_line(out, 2, kSimulatedRemark);
  out << '\n';
  size_t place = 0;
  for (const Suggestion& each : view.ranked) print_suggestion(headline_of(++place, each, view, kNameWidth), each, out);
  if (!view.near_peak.empty()) print_line(out, 0, "Near the GPU's peak");
  for (const Suggestion& each : view.near_peak)
    print_suggestion(time_and_share(each.time_ns, view) + " in " + subject_of(each, kNameWidth), each, out);
  for (const std::string& remark : view.remarks) print_wrapped(out, 2, remark);
}

}  // namespace prof
