#pragma once

#include <span>
#include <string>
#include <vector>

#include "metrics/rules.h"
#include "metrics/units.h"
#include "report/store/store.h"

// What every page and export shows of a result, whatever its format.
namespace prof {

// These are in the order of their options' choices.
enum class Page { kDetails, kRaw, kSession, kSource, kRanks };
enum class SourceForm { kBoth, kSass, kCuda };
enum class Summary { kNone, kPerGpu, kPerKernel, kPerNvtx };
enum class Detail { kHeader, kBody, kAll };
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
  bool instances = false;  ///< Every sample of a timeline.
  SourceForm source = SourceForm::kBoth;
  std::vector<std::string> source_files;  ///< In place of those with the same name.
  bool brief = false;                     ///< Of the ranks page, as it follows a run.
  bool advises = true;
  bool rule_columns = false;       ///< In CSV.
  std::vector<std::string> rules;  ///< Empty for all.
};

/// The rows that a result fills in one section.
struct Table {
  std::string title;
  std::vector<std::pair<std::string, const Metric*>> rows;  ///< With their labels.
};

/// The details page of a result from a store, without the rows for metrics that it lacks; or its raw page, as one
/// table with no title.
std::vector<Table> tables_of(const Result& result, const std::vector<RunInfo>& runs, const PageStyle& style);

/// True if another rank collected the metric, for the same work.
bool is_borrowed(const Metric& metric, const Result& result);
/// What a reader has to know before trusting the numbers.
std::vector<std::string> remarks_on(const Result& result);
std::vector<Advice> advice_on(const Result& result, const PageStyle& style);

const std::string& kernel_title(const Launch& launch, const PageStyle& style);
std::string format_size(const Dim3& size);
/// With their domains, as "step/NCCL@ncclAllReduce".
std::string format_ranges(std::span<const NvtxRange> ranges, std::string_view separator);
/// "[PID] PROGRAM@HOST".
std::string format_process(const Process& process);

inline constexpr std::string_view kSimulatedRemark =
    "SIMULATED: these numbers come from the simulated driver, not from a GPU.";

}  // namespace prof
