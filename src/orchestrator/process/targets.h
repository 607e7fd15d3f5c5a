#pragma once

#include <set>
#include <string>

#include "filter/process_filter.h"
#include "orchestrator/cli/options.h"
#include "protocol/message.h"

namespace prof {

/// Decides which processes below this `prof` are profiled, by --target-processes and its filter.
class Targets {
 public:
  explicit Targets(const ProgramOptions& options)
      : application_only_(options.application_only), filter_(options.process_filter) {}

  /// `root` is the process that `prof` started.
  bool admit(const Hello& hello, int root);
  /// Returns the names of the first few programs that were not admitted.
  const std::set<std::string>& left_out() const { return left_out_; }

 private:
  bool application_only_;
  ProcessFilter filter_;
  std::set<std::string> left_out_;
};

}  // namespace prof
