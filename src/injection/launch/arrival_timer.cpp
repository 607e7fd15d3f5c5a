#include "injection/launch/arrival_timer.h"

#include "injection/context/drain.h"
#include "model/limits.h"

namespace prof {

ArrivalRecord ArrivalTimer::begin() const {
  const int64_t called_ns = rank_.now_ns() - rank_.activity().overhead_ns;
  return {.after = after_, .called_ns = called_ns, .ready_ns = called_ns - Drain::waited_ns()};
}

bool ArrivalTimer::join_barrier(uint64_t barrier, int64_t release_id) {
  const Release release = gates_.join_barrier(barrier);
  if (release.at_ns == 0) return false;
  rank_.activity().overhead_ns = rank_.now_ns() - release.at_ns;
  after_ = release_id;
  return true;
}

void ArrivalTimer::start(ArrivalRecord& record, const Release& gate) {
  after_ = ArrivalRecord::kDisturbed;
  if (gate.start_barrier != 0) record.had_start_barrier = join_barrier(gate.start_barrier, gate.release_id);
  record.started_ns = rank_.now_ns();
}

void ArrivalTimer::finish(ArrivalRecord record, const Release& gate) {
  record.release_id = gate.release_id;
  record.process = rank_.process();
  if (records_++ < limits::kArrivalRecords) rank_.send(std::move(record));
  if (gate.exit_barrier == 0) return;
  const auto busy = rank_.activity().busy();
  if (!join_barrier(gate.exit_barrier, gate.release_id)) after_ = ArrivalRecord::kDisturbed;
}

}  // namespace prof
