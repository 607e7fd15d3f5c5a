#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "metrics/advice.h"
#include "report/analysis/collective_view.h"
#include "report/store/store.h"

namespace prof {

/// One of the pieces of work that --top has chosen, over all the ranks that do it.
struct TopRow {
  struct Member {
    Process process;
    double calls = 0;
    std::optional<double> duration_ns;
    std::optional<uint64_t> sequence;
    std::optional<Status> status;  ///< It is unset if the report has no result for it.
  };

  std::string run;
  uint32_t place = 0;
  std::string name;
  std::string detail;
  double share = 0;
  std::vector<Member> members;
  double calls = 0;                   ///< This and the duration are medians over the members.
  std::optional<double> duration_ns;  ///< It is that of the traced launches, which no gate has held.
  size_t complete = 0;                ///< This many members have a complete result.

  // The rest is from one complete result: that of the member with the median duration.
  std::optional<int> shown_rank;
  std::optional<double> sm_pct;
  std::optional<double> memory_pct;
  Advice advice;  ///< This names what limits it. Its `cause` is empty if the rules cannot tell.
};

struct TopView {
  uint32_t wanted = 0;  ///< It is 0 if the report was not made with --top.
  bool has_choice = false;
  bool is_by_name = false;  ///< No rank's steps have settled.
  std::vector<TopRow> rows;
  std::vector<std::string> missing;  ///< Each sentence says what the report lacks, and why.
};

TopView view_top(Store& store, const CollectiveView& collectives);

}  // namespace prof
