#include "orchestrator/process/descriptor_limit.h"

#include <fcntl.h>
#include <fmt/format.h>
#include <sys/resource.h>

#include "communicator/descriptor.h"
#include "launcher/launcher.h"

namespace prof {
namespace {

/// These are kept free for the report and its journal, the exports, the ranks of this node and nvdisasm.
constexpr rlim_t kSpareDescriptors = 32;

std::optional<rlimit> original_limit;

}  // namespace

void raise_descriptor_limit() {
  rlimit limit{};
  if (getrlimit(RLIMIT_NOFILE, &limit) != 0) return;
  if (!original_limit) original_limit = limit;
  limit.rlim_cur = limit.rlim_max;
  setrlimit(RLIMIT_NOFILE, &limit);
}

void restore_descriptor_limit() {
  if (original_limit) setrlimit(RLIMIT_NOFILE, &*original_limit);
}

std::optional<std::string> descriptor_shortage(int connections) {
  rlimit limit{};
  if (getrlimit(RLIMIT_NOFILE, &limit) != 0) return std::nullopt;
  const Descriptor lowest_free(open("/dev/null", O_RDONLY | O_CLOEXEC));
  const rlim_t used = lowest_free ? static_cast<rlim_t>(lowest_free.get()) : limit.rlim_cur;
  const rlim_t needed = used + static_cast<rlim_t>(connections) + kSpareDescriptors;
  if (needed <= limit.rlim_cur) return std::nullopt;
  return fmt::format(
      "The head on {} needs at least {} file descriptors for this job, and may open {}. Raise the hard limit "
      "(ulimit -Hn; under Slurm, where srun is called), or profile fewer nodes.",
      host_name(), needed, limit.rlim_cur);
}

}  // namespace prof
