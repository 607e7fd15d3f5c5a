#pragma once

#include <optional>
#include <string>
#include <vector>

#include "communicator/network/rendezvous.h"
#include "metrics/sections.h"
#include "model/settings.h"
#include "options/command_line.h"
#include "options/config_file.h"
#include "report/analysis/presentation.h"

namespace prof {

enum class CommunicatorKind { kNone, kShmem, kTcp };

/// What --set, --section and --metrics ask for.
struct Collection {
  Registry known = registry();    ///< With those of --section-folder.
  std::vector<Section> sections;  ///< Only ones that are collected.
  std::vector<Argument> metrics;  ///< One item each.
  bool is_default = true;
  bool extra_suffixes = true;
  std::optional<Argument> chips;
};

struct CodeOptions {
  bool sass = true;
  bool embeds_source = false;
  std::vector<std::string> source_folders;
};

struct Listing {
  enum class Depth { kBase, kSuffix, kAll };

  bool sets = false;
  bool sections = false;
  bool rules = false;
  bool metrics = false;
  bool chips = false;
  Depth depth = Depth::kBase;
  std::string kind = "profiling";
};

struct ProgramOptions {
  bool application_only = false;
  std::string process_filter;
  bool check_exit_code = true;
  bool null_stdin = false;
  std::vector<std::string> preloads;
};

struct Options {
  std::vector<std::string> words;          ///< As given, for the report.
  CommandLine command;                     ///< Without the config file's options.
  std::optional<std::string> config_file;  ///< If one has added options.
  bool config_hides_itself = false;        ///< See found_config.h.
  Mode mode = Mode::kLaunchAndAttach;

  std::vector<std::string> imports;
  Settings settings;
  Collection collection;
  CodeOptions code;
  Listing listing;
  ProgramOptions program;
  bool parks_in_memory = false;

  CommunicatorKind communicator = CommunicatorKind::kNone;
  TcpOverrides tcp;
  std::optional<int> shmem_peers;

  std::optional<std::string> report;
  std::vector<Argument> exports;
  std::optional<std::string> baseline;
  bool force = false;
  bool prints_results = true;  ///< With -o, only on request.
  bool page_chosen = false;
  PageStyle style;
  bool json = false;
  std::optional<std::string> log_file;
  bool quiet = false;
  bool verbose = false;

  bool dry_run = false;
  bool doctor = false;
  std::string help;  ///< If set, it is all that was asked for.
  std::vector<std::string> warnings;
};

/// Takes the arguments after prof's own name, and reads the config file. The metrics are left to `plan_metrics`.
/// Throws std::invalid_argument.
Options parse_options(const std::vector<std::string>& words);

}  // namespace prof
