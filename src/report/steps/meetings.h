#pragma once

#include <functional>
#include <span>

#include "report/steps/breakdown.h"

namespace prof {

/// One rank's kernel in a collective, or at one end of a send.
struct Attendee {
  uint32_t rank = 0;      ///< This indexes the ranks that were given.
  uint32_t exchange = 0;  ///< This indexes RankSteps::exchanges, as does `previous`.
  /// This is the rank's last kernel before on that channel. Both ranks left that one together.
  uint32_t previous = GpuEvent::kNone;
};

/// Matches the ranks' kernels by their channels and numbers, and visits each set that met. `members` ranks took part,
/// of which the trace may lack some. It is 0 if that is not known.
///
/// Kernels without numbers are matched by their times. Kernels without links, as in reports before format 7, are
/// matched by their descriptions too, unless more ranks have that description than one communicator holds.
void for_each_meeting(std::span<const RankSteps> ranks,
                      const std::function<void(std::span<const Attendee>, uint32_t members)>& visit);

}  // namespace prof
