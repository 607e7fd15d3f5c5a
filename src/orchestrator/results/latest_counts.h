#pragma once

#include <map>
#include <utility>
#include <vector>

#include "model/result.h"

namespace prof {

/// Keeps each process's newest launch counts until they are taken. An agent sends its counts whenever the program
/// waits, as the process may end with no warning, but that is too often to write them to the report.
class LatestCounts {
 public:
  void add(Coverage coverage) {
    auto& [latest, counts] = by_process_[coverage.process.pid];
    for (const auto& [sequence, launches] : std::exchange(coverage.counts, {})) counts[sequence] = launches;
    latest = std::move(coverage);
  }

  std::vector<Coverage> take() {
    std::vector<Coverage> all;
    for (auto& [pid, entry] : std::exchange(by_process_, {})) {
      Coverage& coverage = all.emplace_back(std::move(entry.first));
      for (const auto& [sequence, launches] : entry.second) coverage.counts.push_back({sequence, launches});
    }
    return all;
  }

 private:
  std::map<int, std::pair<Coverage, std::map<uint64_t, uint64_t>>> by_process_;
};

}  // namespace prof
