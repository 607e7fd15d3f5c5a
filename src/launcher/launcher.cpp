#include "launcher/launcher.h"

#include <unistd.h>

#include <algorithm>
#include <array>
#include <cstdlib>

#include "base/text.h"
#include "model/limits.h"

namespace prof {
namespace {

struct Variables {
  const Environment& environment;

  std::string text(const char* name) const { return environment(name).value_or(""); }
  std::optional<int> number(const char* name) const { return parse_int(text(name)); }

  std::optional<Placement> place(const char* launcher, const char* rank_name, const char* size_name) const {
    const auto rank = number(rank_name);
    const auto size = number(size_name);
    if (!rank || !size || *rank < 0 || *rank >= *size || *size > limits::kRanks) return std::nullopt;
    return Placement{.launcher = launcher, .rank = *rank, .size = *size};
  }
};

std::optional<Placement> torchrun(const Variables& variables) {
  auto placement = variables.place("torchrun", "RANK", "WORLD_SIZE");
  if (!placement) return placement;
  // Scripts also set RANK and WORLD_SIZE by hand. With no MASTER_ADDR, they cannot span nodes.
  placement->head_host = variables.text("MASTER_ADDR");
  const bool local =
      placement->head_host.empty() || placement->head_host == "localhost" || placement->head_host.starts_with("127.");
  placement->local_size = variables.number("LOCAL_WORLD_SIZE").value_or(local ? placement->size : 1);
  // The run id is "none" in static multi-node jobs, but no two jobs can share torch's own port.
  placement->run = variables.text("TORCHELASTIC_RUN_ID") + ":" + variables.text("MASTER_PORT");
  placement->started_by_hand = variables.text("TORCHELASTIC_RUN_ID").empty();
  return placement;
}

/// Finds the host of mpirun, in "id;tcp://10.0.0.1,10.1.0.1:port" for Open MPI 4 or "prterun-HOST-PID@1" for 5.
std::string mpirun_host(const Variables& variables) {
  const std::string uri = variables.text("OMPI_MCA_orte_hnp_uri");
  if (const size_t scheme = uri.find("tcp://"); scheme != std::string::npos) {
    const std::string addresses = uri.substr(scheme + 6);
    return addresses.substr(0, addresses.find_first_of(",:"));
  }
  const std::string name = variables.text("PMIX_NAMESPACE");
  const size_t first = name.find('-');
  const size_t last = name.rfind('-');
  return first < last ? name.substr(first + 1, last - first - 1) : "";
}

std::optional<Placement> open_mpi(const Variables& variables) {
  auto placement = variables.place("Open MPI", "OMPI_COMM_WORLD_RANK", "OMPI_COMM_WORLD_SIZE");
  if (!placement) return placement;
  placement->local_size = variables.number("OMPI_COMM_WORLD_LOCAL_SIZE").value_or(1);
  // Open MPI 4 squeezes mpirun's host and pid into 16 bits of the namespace; its URI tells jobs apart.
  placement->run = variables.text("PMIX_NAMESPACE") + ":" + variables.text("OMPI_MCA_orte_hnp_uri");
  placement->head_host = mpirun_host(variables);
  return placement;
}

/// Returns the number of tasks on a node, from a list such as "4(x2),3", which stands for 4, 4, 3.
std::optional<int> slurm_tasks_on(std::string_view list, int64_t node) {
  for (const std::string& entry : split_list(list)) {
    const size_t times = entry.find("(x");
    node -= times == std::string::npos ? 1 : parse_int(entry.substr(times + 2, entry.size() - times - 3)).value_or(1);
    if (node < 0) return parse_int(entry.substr(0, times));
  }
  return std::nullopt;
}

std::optional<Placement> slurm(const Variables& variables) {
  // A batch script has SLURM_PROCID too, but is no step and has no step size.
  auto placement = variables.place("Slurm", "SLURM_PROCID", "SLURM_STEP_NUM_TASKS");
  if (!placement) return placement;
  placement->local_size =
      slurm_tasks_on(variables.text("SLURM_STEP_TASKS_PER_NODE"), variables.number("SLURM_NODEID").value_or(0))
          .value_or(1);
  placement->run = variables.text("SLURM_JOB_ID") + "." + variables.text("SLURM_STEP_ID");
  placement->head_host = first_slurm_host(variables.text("SLURM_STEP_NODELIST"));
  return placement;
}

}  // namespace

std::optional<std::string> process_variable(const std::string& name) {
  const char* value = std::getenv(name.c_str());
  return value != nullptr ? std::optional<std::string>(value) : std::nullopt;
}

std::optional<std::filesystem::path> config_directory(const Environment& environment) {
  if (const auto base = environment("XDG_CONFIG_HOME"); base && !base->empty()) return *base + "/prof";
  if (const auto home = environment("HOME"); home && !home->empty()) return *home + "/.config/prof";
  return std::nullopt;
}

std::string host_name() {
  std::array<char, 256> name{};
  return gethostname(name.data(), name.size() - 1) == 0 ? name.data() : "unknown";
}

std::optional<Placement> detect_placement(const Environment& environment) {
  const Variables variables{environment};
  auto by_torchrun = torchrun(variables);
  auto outer = open_mpi(variables);
  if (!outer) outer = slurm(variables);
  // A wrapper script may copy the outer launcher's rank to RANK. The outer launcher's variables then say more.
  const bool copied = by_torchrun && outer && by_torchrun->started_by_hand && by_torchrun->rank == outer->rank &&
                      by_torchrun->size == outer->size;
  auto placement = by_torchrun && !copied ? by_torchrun : outer;
  // A script that sets its own rank and size may leave the launcher's local size behind.
  if (placement) placement->local_size = std::clamp(placement->local_size, 1, placement->size);
  return placement;
}

bool is_in_mpi_step() {
  return process_variable("PMIX_RANK") || process_variable("PMI_RANK") || process_variable("OMPI_COMM_WORLD_RANK");
}

std::string first_slurm_host(std::string_view list) {
  std::string host;
  for (size_t i = 0; i < list.size() && list[i] != ','; ++i) {
    if (list[i] != '[') {
      host += list[i];
      continue;
    }
    host += list.substr(i + 1, list.find_first_of("-,]", i) - i - 1);
    i = std::min(list.find(']', i), list.size());
  }
  return host;
}

}  // namespace prof
