#include "orchestrator/process/targets.h"

#include <unistd.h>

#include <filesystem>
#include <fstream>

#include "base/processes.h"
#include "base/text.h"

namespace prof {
namespace {

constexpr size_t kMostNamed = 8;

/// Its executable's, the one that it was started by, which may be a link, and the kernel's, which is a script's own.
ProcessFilter::Names names_of(int pid) {
  const std::filesystem::path folder = "/proc/" + std::to_string(pid);
  std::error_code ignored;
  std::string started_as;
  std::string short_name;
  std::getline(std::ifstream(folder / "cmdline"), started_as, '\0');
  std::getline(std::ifstream(folder / "comm"), short_name);
  return {std::filesystem::read_symlink(folder / "exe", ignored).filename(), std::string(base_name(started_as)),
          short_name};
}

std::vector<ProcessFilter::Names> lineage_of(int pid) {
  std::vector<ProcessFilter::Names> lineage;
  for (const pid_t each : ancestry_of(pid, getpid())) lineage.push_back(names_of(each));
  return lineage;
}

}  // namespace

bool Targets::admit(const Hello& hello, int root) {
  if ((!application_only_ || hello.pid == root) && (filter_.empty() || filter_.passes(lineage_of(hello.pid))))
    return true;
  if (left_out_.size() < kMostNamed) left_out_.emplace(base_name(hello.program));
  return false;
}

}  // namespace prof
