#include "report/html/html_page.h"

#include <array>
#include <span>
#include <string>

#include "report/analysis/conclusions.h"
#include "report/analysis/trace_view.h"
#include "report/html/page_data.h"

namespace prof {
namespace {

/// These are the style sheet, the body, the libraries and our scripts, as src/CMakeLists.txt embeds them.
constexpr std::array kHtmlParts{
#include "html.inc"
};

void add_session(PageData& page) {
  Data& report = page.report;
  report["simulated"] = is_simulated(page.store);
  for (const RunInfo& run : page.store.runs())
    report["runs"].push_back({{"command", run.command}, {"started", run.started}, {"version", run.version}});
  for (const auto& [run, notice] : page.store.notices())
    report["notices"].push_back({{"text", notice.text}, {"warns", notice.level != Notice::Level::kInfo}});
  for (const RankHost& each : page.store.rank_hosts()) report["hosts"][std::to_string(each.rank)] = each.host;
}

}  // namespace

void write_html(Store& store, const HtmlOptions& options, std::ostream& out) {
  out << R"(<!DOCTYPE html><html lang="en"><meta charset="utf-8"><title>prof report</title>
<meta name="viewport" content="width=device-width, initial-scale=1">
<meta http-equiv="Content-Security-Policy" content="default-src 'none'; script-src 'unsafe-inline'; style-src 'unsafe-inline'">
<style>)"
      << kHtmlParts[0] << "</style>" << kHtmlParts[1];

  PageData page{store, options, out, {{"hosts", Data::object()}}};
  for (const char* list : {"runs", "notices", "cuts", "verdicts", "remarks", "traced", "measured"})
    page.report[list] = Data::array();
  add_session(page);
  const TraceFindings trace = store.has_trace() ? add_trace_data(page) : TraceFindings();
  // The gates of --top come after its trace, which has seen the job undisturbed.
  if (store.has_several_ranks() && store.count() > 0 && !(store.has_top() && store.has_trace())) {
    std::vector<std::string> verdict = judge_ranks(store);
    std::erase(verdict, kSimulatedRemark);
    page.report["verdicts"].push_back(verdict);
  }
  const CollectiveView collectives(store);
  const KernelView kernels = view_kernels(store, collectives);
  add_result_data(page, collectives, kernels.whole);
  add_timeline_data(page, trace.focus);
  if (options.style.advises) add_advice_data(page, view_advice(trace.job, kernels));
  if (options.baseline != nullptr) add_comparison_data(page, *options.baseline);
  page.add_part("report", serialised(page.report));

  for (const char* script : std::span(kHtmlParts).subspan(2)) out << "<script>" << script << "</script>\n";
  out << "</html>\n";
}

}  // namespace prof
