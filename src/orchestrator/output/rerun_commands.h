#pragma once

#include <map>
#include <optional>
#include <string>
#include <vector>

#include "options/arguments.h"
#include "report/html/rerun_command.h"
#include "report/store/store.h"

namespace prof {

/// Makes the commands that the HTML page offers. Each runs a report's job again, and profiles one launch in full.
class RerunCommands {
 public:
  explicit RerunCommands(Store& store);

  RerunCommand command_for(const WantedLaunch& launch) const;

 private:
  struct Job {
    CommandLine command;
    size_t ranks = 0;
    std::vector<std::string> launchers;
  };

  std::map<std::string, Job> jobs_;  ///< This goes by run, and lacks those whose command cannot be read back.
};

}  // namespace prof
