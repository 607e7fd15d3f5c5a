#pragma once

#include <string>
#include <vector>

#include "report/analysis/source_view.h"
#include "report/html/page_data.h"

namespace prof {

/// What is needed to present any result of a report.
struct ResultContext {
  const std::vector<RunInfo>& runs;
  const PageStyle& style;
  const CollectiveView& collectives;
  Sources& sources;
};

/// Returns what the details page and the source page say of one piece of work, for all its ranks at once. A rank that
/// has no result is null. Only the ranks for which `has_source` is set get their source, which is large.
Data details_across_ranks(const std::vector<const Result*>& results, const std::vector<bool>& has_source,
                          const ResultContext& context);

/// Returns the grid and the block, or "" for a whole graph or a range.
std::string shape_of(const Result& result);

}  // namespace prof
