#pragma once

#include <variant>

#include "orchestrator/cli/options.h"

// What a command line can ask for. main.cpp runs the one that `parse_command` returns.
namespace prof {

/// --help or --version.
struct HelpCommand {
  std::string text;
};

struct ProfileCommand : Options {};
/// --standby. If it has options for them, the program's cudaProfilerStart calls get captures.
struct StandbyCommand : Options {
  std::optional<Options> program_capture;
};
/// --capture, or the `prof` that writes the captures which a program asks for.
struct CaptureCommand : Options {};
struct StatusCommand : Options {};
struct DryRunCommand : Options {};  ///< Of a profile, or of an import if it has `imports`.
struct DoctorCommand : Options {};
struct ImportCommand : Options {};

/// The --list options, of which several may be given.
struct ListCommand : Options {
  bool sets = false;
  bool sections = false;
  bool rules = false;
  bool metrics = false;
  bool chips = false;
};

/// --query-metrics.
struct QueryCommand : Options {
  enum class Depth { kBase, kSuffix, kAll };

  Depth depth = Depth::kBase;
  std::string kind = "profiling";  ///< A choice of --query-metrics-collection.
};

using Command = std::variant<HelpCommand, ProfileCommand, DryRunCommand, DoctorCommand, ImportCommand, ListCommand,
                             QueryCommand, StandbyCommand, CaptureCommand, StatusCommand>;

/// Parses the words after prof's own name, and the config file. Throws std::invalid_argument.
Command parse_command(const std::vector<std::string>& words);

}  // namespace prof
