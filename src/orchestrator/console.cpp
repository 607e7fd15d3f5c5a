#include "orchestrator/console.h"

#include <unistd.h>

#include <algorithm>

#include "model/text.h"

namespace prof {

void Console::say(const Notice& notice) {
  note(notice.level);
  const char* prefix = "==ERROR== ";
  if (notice.level == Notice::Level::kInfo) prefix = "==PROF== ";
  if (notice.level == Notice::Level::kWarning) prefix = "==WARNING== ";
  // In one write, so that the lines of several ranks do not mix. A closed output is no reason to stop profiling.
  const std::string line = prefix + printable(notice.text) + "\n";
  [[maybe_unused]] const ssize_t written = write(fd_, line.data(), line.size());
}

void Console::note(Notice::Level level) { worst_ = std::max(worst_, level); }

int Console::exit_status() const {
  if (worst_ == Notice::Level::kError) return kExitError;
  return worst_ == Notice::Level::kDegraded ? kExitDegraded : 0;
}

}  // namespace prof
