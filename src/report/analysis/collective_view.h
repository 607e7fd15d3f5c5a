#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <tuple>

#include "metrics/collective.h"
#include "report/steps/job_steps.h"
#include "report/store/store.h"

namespace prof {

/// Tells the waiting from the transfer in each result that communicates, which takes the other ranks' results too.
/// Every page and export gets a collective's bandwidths from here, so that they all show one figure.
///
/// The transfer is the shortest duration of any rank that moved as many bytes at the same gate. A report of --top also
/// has the collective in its trace, where no gate disturbed it, and then that counts, as on the steps page.
class CollectiveView {
 public:
  /// It reads the report, so it must not be made while a visit of the store's results is going on.
  explicit CollectiveView(Store& store);

  /// Returns nothing if the result's kernel does not communicate.
  std::optional<CollectiveTiming> timing_of(const Result& result) const;

  /// What else the trace of --top has shown. It is kept here to spare others a second analysis.
  struct TopTrace {
    std::optional<double> step_ns;
    bool shares_gpu = false;
  };
  const TopTrace& top_trace() const { return top_trace_; }

 private:
  TopTrace top_trace_;
  /// A result is known by its run, host, process id and sequence number.
  std::map<std::tuple<std::string, std::string, int, uint64_t>, CollectiveTiming> timings_;
};

/// Returns the timing of a trace's collective, with the mean waiting of the ranks that do it.
CollectiveTiming timing_of(const JobSteps& job, const WorkRow& work);

}  // namespace prof
