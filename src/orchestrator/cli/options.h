#pragma once

#include <sys/types.h>

#include "communicator/network/rendezvous.h"
#include "metrics/sections.h"
#include "model/settings.h"
#include "options/command_line.h"
#include "report/analysis/presentation.h"

namespace prof {

/// The head of a job on standby sets this for the `prof` that writes the captures which the program asks for.
inline constexpr const char* kCaptureWriterVariable = "PROF_CAPTURE_WRITER";

enum class CommunicatorKind { kNone, kShmem, kTcp };

/// The choices of --kernel-name-base and --print-kernel-base.
inline std::map<std::string, NameBase> name_bases() {
  return {{"function", NameBase::kFunction}, {"demangled", NameBase::kDemangled}, {"mangled", NameBase::kMangled}};
}

/// What --set, --section and --metrics ask for.
struct Collection {
  Registry known = registry();    ///< The built-in sections, and those of --section-folder.
  std::vector<Section> sections;  ///< Those that were asked for and that prof collects.
  std::vector<Argument> metrics;  ///< The items of --metrics.
  bool is_default = true;         ///< None of the three options was given.
  bool extra_suffixes = true;
  std::optional<Argument> chips;
};

/// What the report keeps for the source page.
struct CodeOptions {
  bool sass = true;
  bool embeds_source = false;
  std::vector<std::string> source_folders;
};

struct ProgramOptions {
  bool application_only = false;
  std::string process_filter;
  bool check_exit_code = true;
  bool null_stdin = false;
  std::vector<std::string> preloads;
};

/// The options of one command; see command.h. Those that mean nothing to the command keep their defaults.
struct Options {
  std::vector<std::string> words;          ///< The command line as it was typed, for the report.
  CommandLine command;                     ///< The command line as it was parsed, without the config file's options.
  std::optional<std::string> config_file;  ///< Set if that file has added options.
  bool config_hides_itself = false;        ///< It was only found in the working folder, and silences prof's messages.

  std::vector<std::string> imports;
  Settings settings;  ///< Its lists of metrics are empty until `plan_metrics` has made a copy that has them.
  Collection collection;
  CodeOptions code;
  ProgramOptions program;
  bool keeps_counters_in_memory = false;  ///< Application replay keeps its counter images in memory between runs.

  CommunicatorKind communicator = CommunicatorKind::kNone;
  TcpOverrides tcp;
  std::optional<int> shmem_peers;
  std::string job_name;  ///< --capture or --status names this job on standby.
  /// On standby, this says why the captures that the program asks for could not be written from this node.
  std::string program_capture_problem;

  std::optional<std::string> report;
  std::vector<Argument> exports;
  std::optional<std::string> baseline;
  bool force = false;
  bool prints_results = true;  ///< With -o or an export, results are printed only if a page was chosen.
  bool page_chosen = false;
  bool has_default_page = false;  ///< No option asks for a page of results, so a report of --top gets its summary.
  PageStyle style;
  bool json = false;
  std::optional<std::string> log_file;
  bool quiet = false;
  bool verbose = false;

  std::vector<std::string> warnings;  ///< Printed once the console has been set up.
};

// Application replay starts the program again for each pass, which a launcher above `prof` may not allow.

/// Returns why the program that process `pid` belongs to cannot be started again, or an empty text if it can.
std::string obstacle_to_rerun(pid_t pid);
/// Switches the settings to the nearest replay mode that needs only one run, and returns the warning for that.
std::string fall_back_to_one_run(const Options& options, const std::string& obstacle, Settings& settings);
/// Rewrites the user's command with `prof` in front of the launcher, where it can start the whole job again.
std::string command_above_launcher(const Options& options);

}  // namespace prof
