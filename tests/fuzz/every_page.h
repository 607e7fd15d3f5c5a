#pragma once

#include "report/analysis/conclusions.h"
#include "report/export/formats.h"
#include "report/html/html_page.h"
#include "report/text/pages.h"

namespace prof {

/// Prints, exports and copies a report in every way.
inline void print_every_page(Store& store) {
  std::ostream nowhere(nullptr);
  for (const Page page : {Page::kDetails, Page::kRaw, Page::kSession, Page::kSource, Page::kRanks, Page::kSteps,
                          Page::kKernels, Page::kAdvice}) {
    print_page(store, {.page = page, .detail = Detail::kAll}, nowhere);
    print_page(store, {.page = page, .csv = true, .nvtx_columns = true, .instances = Instances::kWithIds}, nowhere);
    print_page(store, {.page = page, .csv = page == Page::kRaw, .summary = Summary::kPerNvtx}, nowhere);
  }
  print_json(store, {}, nowhere);
  print_steps_json(store, nowhere);
  print_changes(store, store, {}, nowhere);
  print_changes(store, store, {.csv = true}, nowhere);
  write_perfetto(store, nowhere);
  const auto command_for = [](const WantedLaunch& launch) { return RerunCommand{launch.function}; };
  write_html(store, {.command_for = command_for, .baseline = &store}, nowhere);
  describe_missing_passes(store);
  Store::in_memory().add(store);
}

}  // namespace prof
