#pragma once

#include <map>
#include <span>
#include <string>
#include <vector>

#include "metrics/rules.h"
#include "metrics/units.h"
#include "report/analysis/collective_view.h"
#include "report/store/store.h"

// This folder works out what a report says: a result's tables, a gate across the ranks, the verdict, the source and the
// trace. It prints nothing. The text pages, the exports and the HTML page all draw on it, and so cannot disagree.
namespace prof {

enum class Page { kDetails, kRaw, kSession, kSource, kRanks, kSteps, kTop, kKernels, kAdvice };
enum class SourceForm { kBoth, kSass, kCuda };
enum class Summary { kNone, kPerGpu, kPerKernel, kPerNvtx };
enum class Detail { kHeader, kBody, kAll };
enum class Instances { kNone, kValues, kWithIds };
enum class MetricNaming { kLabel, kName, kBoth };

struct PageStyle {
  Page page = Page::kDetails;
  bool csv = false;
  Summary summary = Summary::kNone;
  MetricNaming naming = MetricNaming::kLabel;
  Scaling scaling = Scaling::kAuto;
  bool decimals = false;
  NameBase kernel_base = NameBase::kDemangled;
  bool named_after_range = false;
  bool nvtx_columns = false;
  Detail detail = Detail::kHeader;
  Instances instances = Instances::kNone;
  SourceForm source = SourceForm::kBoth;
  std::vector<std::string> source_files;  ///< These stand in for source files with the same base name.
  bool brief = false;                     ///< The ranks page is cut short, as at the end of a run.
  bool advises = true;
  bool rule_columns = false;       ///< CSV output has rows and columns for the advice.
  std::vector<std::string> rules;  ///< Only these rules give advice. If it is empty, all do.
};

/// The rows of one section that a result has metrics for.
struct Table {
  std::string title;
  std::vector<std::pair<std::string, const Metric*>> rows;  ///< Each row has a label, and points into the result.
  std::string name;  ///< A section's further table has a name, and the title "SECTION: NAME".

  std::string section_title() const { return name.empty() ? title : title.substr(0, title.rfind(": " + name)); }
};

/// Returns a stored result's tables for the details page, without the rows whose metrics the result lacks.
/// For the raw page it returns one table with no title.
std::vector<Table> tables_of(const Result& result, const std::vector<RunInfo>& runs, const PageStyle& style);

/// The values that one metric has in several results, each with the rank that it came from.
struct MetricColumn {
  std::string name;
  std::string label;
  std::string unit;
  std::vector<double> values;
  std::vector<int> ranks;

  /// Returns the ranks that are far from the median, both as a share of it and compared with how much the others
  /// differ.
  std::vector<int> outliers() const;
};

/// Gathers a column for each metric, in the order of their first values. It ignores values that are not finite numbers.
class MetricColumns {
 public:
  void add(const std::string& label, const Metric& metric, int rank = 0);
  const std::vector<MetricColumn>& all() const { return columns_; }
  const MetricColumn* find(const std::string& name) const {
    return index_.contains(name) ? &columns_[index_.at(name)] : nullptr;
  }

 private:
  std::vector<MetricColumn> columns_;
  std::map<std::string, size_t> index_;
};

/// Returns the parts of a metric's value, each with an id: the samples of a counter timeline by their start in
/// nanoseconds, or the counts of the source page by their instruction. Other metrics have none.
std::vector<std::pair<std::string, double>> instances_of(const Metric& metric, const Result& result);

/// Returns true if another rank collected the metric, for the same work.
bool is_borrowed(const Metric& metric, const Result& result);
/// Returns what a reader has to know before trusting the result's numbers.
std::vector<std::string> remarks_on(const Result& result, const CollectiveView& collectives);
std::vector<Advice> advice_on(const Result& result, const CollectiveView& collectives, const PageStyle& style);

const std::string& kernel_title(const Launch& launch, const PageStyle& style);
std::string format_size(const Dim3& size);
/// Returns the grid and the block, as "(8, 1, 1)x(256, 1, 1)".
inline std::string format_shape(const Launch& launch) {
  return format_size(launch.grid) + "x" + format_size(launch.block);
}
/// Returns the ranges' names with their domains, as "step/NCCL@ncclAllReduce".
std::string format_ranges(std::span<const NvtxRange> ranges, std::string_view separator);
/// Returns "[PID] PROGRAM@HOST".
std::string format_process(const Process& process);

inline constexpr std::string_view kSimulatedRemark =
    "SIMULATED: these numbers come from the simulated driver, not from a GPU.";

}  // namespace prof
