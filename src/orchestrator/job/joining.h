#pragma once

#include "orchestrator/cli/options.h"
#include "orchestrator/job/head_server.h"
#include "orchestrator/process/signals.h"
#include "report/store/report_path.h"

namespace prof {

/// Says how a `prof`'s attempt to join its job ended.
struct Joining {
  std::unique_ptr<HeadLink> head_link;
  std::optional<JobStart> start;  ///< It is empty if the `prof` was refused or interrupted.
  std::vector<Notice> notices;
  int stop_signal = 0;
  int peers = 1;
  std::string head_host;
  bool alone = false;      ///< The head was not found, so this `prof` stands in for it.
  bool is_listed = false;  ///< This `prof` is the head of a job on standby.
};

/// Finds or becomes the head, and waits until the job may start. Throws CommunicatorError.
Joining join_job(const Options& options, const std::optional<ReportPath>& path, Signals& signals,
                 const HeadServer::FlushResults& flush_results);

/// Returns the hello of this `prof`, for a job of `peers`.
PeerHello introduce(const Options& options, int peers);

}  // namespace prof
