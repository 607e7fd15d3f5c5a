#pragma once

#include <filesystem>
#include <functional>
#include <optional>
#include <string>
#include <string_view>

namespace prof {

using Environment = std::function<std::optional<std::string>(const std::string& name)>;

/// This process's environment.
std::optional<std::string> process_variable(const std::string& name);

/// $XDG_CONFIG_HOME/prof, or ~/.config/prof.
std::optional<std::filesystem::path> config_directory(const Environment& environment);

std::string host_name();

/// A process's place in its job, as the launcher's variables give it.
struct Placement {
  std::string launcher;
  int rank = 0;
  int size = 1;
  int local_size = 1;     ///< Ranks on this node.
  std::string run;        ///< Equal on all ranks, and differs from other jobs that run at the same time.
  std::string head_host;  ///< Empty if the launcher does not say.

  std::string launch() const { return launcher + " " + run; }
  /// False for ranks that were started by hand, with RANK and WORLD_SIZE.
  bool has_launcher() const { return !launch().starts_with("torchrun :"); }
  bool single_node() const { return local_size >= size; }
  bool operator==(const Placement&) const = default;
};

/// Nothing outside a launcher. Tries torchrun, then Open MPI, then Slurm: each may run inside the next, whose
/// variables it then inherits.
std::optional<Placement> detect_placement(const Environment& environment = process_variable);

/// True below a launcher that serves MPI_Init, which it does once for each rank.
bool is_in_mpi_step();

/// The first host of a Slurm list such as "gpu[03-05,9],login".
std::string first_slurm_host(std::string_view list);

}  // namespace prof
