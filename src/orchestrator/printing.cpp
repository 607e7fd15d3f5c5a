#include "orchestrator/printing.h"

#include <fmt/format.h>
#include <unistd.h>

#include <filesystem>
#include <iostream>

#include "model/text.h"
#include "report/shortfall.h"

namespace prof {

std::optional<ReportPath> report_path(const Options& options) {
  if (!options.report) return std::nullopt;
  return ReportPath(*options.report, options.force, process_variable, host_name(), getpid());
}

std::string progress_line(const Result& result, bool name_rank) {
  return fmt::format(
      "Profiling \"{}\" - {}: 0%....50%....100% - {}{}{}", result.launch.kernel.function, result.sequence,
      result.status == Status::kTimingOnly ? "timing only" : counted(result.passes_total, "pass", "passes"),
      name_rank ? fmt::format(" (rank {})", result.process.rank) : "", result.simulated ? " [simulated]" : "");
}

void print_results(Store& store, const Options& options) {
  const Page page = options.page.value_or(Page::kDetails);
  if (options.json) {
    print_json(store, std::cout);
  } else if (options.csv) {
    print_csv(store, page, std::cout);
  } else {
    print_text(store, page, std::cout);
  }
  if (!std::cout.flush()) throw std::runtime_error("Cannot write the results to standard output.");
}

void present(Recorder::Outcome& outcome, const Options& options, Console& console) {
  if (outcome.store.count() == 0) return console.warn("No kernels were profiled.");
  for (std::string& line : describe_shortfall(outcome.store)) console.warn(std::move(line));
  const bool unsaved = !outcome.failure.empty() && outcome.path.empty();
  if (!outcome.failure.empty()) {
    console.error("Cannot write the report " + outcome.failure +
                  (unsaved ? ". The results follow." : ". All results were saved to another file instead."));
  }
  if (!outcome.path.empty())
    console.info("Report: " + std::filesystem::absolute(outcome.path).lexically_normal().string());
  if (options.prints_results() || unsaved) print_results(outcome.store, options);
}

}  // namespace prof
