#pragma once

#include "protocol/job.h"

// The messages between the head of a job on standby and a client, which is `prof --capture` or `prof --status`.
//
// The head queues its Replies, and answers each ChunkRequest with an UploadChunk of them as soon as it has any. So a
// client that is slow holds up nothing but its own results.
namespace prof {

/// If the settings' origin is the program, the request stands until that calls cudaProfilerStart.
struct CaptureRequest {
  Settings settings;
  std::string client;  ///< Names the command and its process, for the refusal of a second one.
};

struct StatusRequest {
  bool of_ranks = false;  ///< Otherwise only a JobStatus is wanted.
};

using ClientToHead = std::variant<CaptureRequest, StatusRequest, EndCapture, ChunkRequest, KeepAlive>;
using HeadToClient = std::variant<UploadChunk, KeepAlive>;

struct CaptureBegun {
  int ranks = 0;
  double waited_s = 0;  ///< The first rank to be held has waited this long for the others and the set-up.
};

/// The last reply to a CaptureRequest.
struct CaptureOver {
  std::string failure;  ///< Says why the capture never began, if it did not.
};

struct RankStatus {
  Process process;
  bool is_rank = true;
  bool has_ended = false;
  std::optional<RankPosition> position;  ///< It is unset if the process has ended, or has not answered.
};

/// The last reply to a StatusRequest.
struct JobStatus {
  std::string command;
  double age_s = 0;
  int ranks = 0;
  std::string absent;   ///< Names the ranks that have not started CUDA yet.
  std::string capture;  ///< Describes the capture that is under way.
};

/// Tells a client whose request stands that the program will ask for no more captures.
struct JobEnded {};

using Reply = std::variant<CaptureBegun, CaptureRecord, CaptureOver, RankStatus, JobStatus, JobEnded>;

}  // namespace prof
