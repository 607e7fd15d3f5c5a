#pragma once

#include <optional>
#include <string>
#include <vector>

#include "communicator/rendezvous.h"
#include "metrics/sections.h"
#include "model/settings.h"
#include "report/pages.h"

namespace prof {

enum class CommunicatorKind { kNone, kShmem, kTcp };

struct Options {
  std::vector<std::string> command_line;  ///< As given, for the report.
  std::vector<std::string> program;
  std::vector<std::string> imports;
  Settings settings;
  std::vector<Section> sections;

  CommunicatorKind communicator = CommunicatorKind::kNone;
  TcpOverrides tcp;
  std::optional<int> shmem_peers;

  std::optional<std::string> report;
  bool force = false;
  std::optional<Page> page;
  bool csv = false;
  bool json = false;

  bool dry_run = false;
  bool doctor = false;
  std::string help;  ///< If set, it is all that was asked for.
  std::vector<std::string> warnings;

  /// With -o, results are printed only on request.
  bool prints_results() const { return !report || page || csv || json; }
};

/// Takes the arguments after prof's own name. Throws std::invalid_argument.
Options parse_options(const std::vector<std::string>& arguments);

}  // namespace prof
