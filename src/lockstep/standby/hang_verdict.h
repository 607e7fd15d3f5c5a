#pragma once

#include <string>
#include <vector>

#include "protocol/client.h"

namespace prof {

/// Says whether a job hangs, and on whom, from where its ranks are. The first line is the verdict, and the others are
/// its evidence.
///
/// A rank is blamed if others have made an NCCL call that it has not, and have since stood still. One that is itself
/// waiting in such a call only passes the blame on.
std::vector<std::string> describe_hang(const std::vector<RankStatus>& ranks);
/// Returns true if that verdict names a rank.
bool hangs(const std::vector<RankStatus>& ranks);

/// Returns text such as "allgather of 4096 bytes" for the latest call. The size is the whole buffer's, as on every
/// page.
std::string describe_call(const CallCount& count);

/// Returns a time such as "120 ms", "35 s" or "3.5 h".
std::string rough_duration(double seconds);

}  // namespace prof
