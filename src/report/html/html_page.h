#pragma once

#include <ostream>

#include "report/analysis/presentation.h"
#include "report/html/rerun_command.h"

// This folder writes the report as one HTML file that needs no network: the data as JSON, and the files in assets/,
// which show it. assets/types.d.ts describes the data. It is capped, so that the page opens quickly however large the
// job was, and says what was cut.
namespace prof {

struct HtmlOptions {
  PageStyle style;
  CommandFor command_for;
  Store* baseline = nullptr;
  /// An event of the timeline takes about 15 bytes of the page. A sample of the counters counts as two.
  size_t most_events = 2000000;
  size_t most_detail_bytes = size_t{32} << 20;  ///< This is for the results' counters, advice and source.
};

void write_html(Store& store, const HtmlOptions& options, std::ostream& out);

}  // namespace prof
