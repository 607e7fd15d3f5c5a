#pragma once

#include <nlohmann/json.hpp>

#include <map>
#include <optional>
#include <ostream>
#include <string>
#include <vector>

#include "report/analysis/advice_view.h"
#include "report/html/html_page.h"
#include "report/steps/job_steps.h"

namespace prof {

using Data = nlohmann::json;

/// The data of a page that is being written. The browser parses `report` at once, and a part only when a view needs it.
struct PageData {
  Store& store;
  const HtmlOptions& options;
  std::ostream& out;
  Data report;

  /// Writes a part, whose JSON has to come from `serialised`.
  void add_part(const std::string& id, const std::string& json);
  /// Announces that something is left out of a view.
  void add_cut(const char* view, const std::string& text) {
    report["cuts"].push_back({{"view", view}, {"text", text}});
  }
};

/// Returns JSON with every "<" escaped, so that no name can close its script element.
std::string serialised(const Data& data);

/// Returns a whole number as it is, and any other to six digits, which is shorter to write. No number gives null.
Data number_or_null(std::optional<double> value);

/// Keeps each distinct value once, as most ranks have the same texts.
class DistinctValues {
 public:
  size_t index_of(const Data& value);
  const Data& all() const { return values_; }

 private:
  std::map<Data, size_t> indices_;
  Data values_ = Data::array();
};

/// Returns an array with a value for each rank, cut to one value if all are equal.
Data per_rank(Data values);

/// Returns a metric's values on all ranks. Those with `is_own` set are judged for outliers, or else all are.
Data rank_column(const std::string& name, const std::string& label, const std::string& unit, Data values,
                 const std::vector<bool>& is_own = {});

/// Returns each rank's command, as an index into `values`, or null. Ranks that skip equally many launches share one.
Data rank_commands(const CommandFor& command_for, std::vector<std::optional<WantedLaunch>> launches,
                   DistinctValues& values);

/// Returns what limits the kernel, followed by the rule's name.
inline std::string heading_of(const Advice& advice) {
  return advice.cause.empty() || advice.rule.empty() ? advice.cause + advice.rule
                                                     : advice.cause + " (" + advice.rule + ")";
}

/// Returns "3" for a rank with one process and GPU, and otherwise "3, GPU 1" or "3, pid 4711".
std::vector<std::string> rank_labels(const std::vector<TimelineOwner>& owners);

/// What the timeline takes from the analysis of the steps.
struct TimelineFocus {
  std::optional<int64_t> middle_ns;  ///< This is the middle of a typical step.
  double step_events = 0;            ///< The busiest rank has this many events in a step.
  std::vector<int> notable_ranks;    ///< These are the accused ranks, and those that they are compared with.
};

struct TraceFindings {
  JobSteps job;  ///< It is empty unless the trace has a step.
  TimelineFocus focus;
};

/// Adds a trace's verdict, its steps and its pieces of work.
TraceFindings add_trace_data(PageData& page);
/// Adds the results, grouped into pieces of work.
void add_result_data(PageData& page, const CollectiveView& collectives, const WholeTime& whole);
void add_timeline_data(PageData& page, const TimelineFocus& focus);
/// These two link to the pieces of work, and so come after them.
void add_advice_data(PageData& page, const AdviceView& view);
void add_comparison_data(PageData& page, Store& baseline);

}  // namespace prof
