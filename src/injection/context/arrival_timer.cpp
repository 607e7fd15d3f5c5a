#include "injection/context/arrival_timer.h"

#include "model/limits.h"

namespace prof {

ArrivalRecord ArrivalTimer::call() const {
  const int64_t called_ns = head_.now_ns() - own_ns_;
  return {.after = after_, .called_ns = called_ns, .ready_ns = called_ns - drained_ns_};
}

bool ArrivalTimer::line_up(uint64_t barrier, int64_t release_id) {
  const SupervisorClient::Busy waiting(head_, -1);
  const Release release = head_.arrive(BarrierArrival{.barrier = barrier});
  head_.await(release);
  if (release.at_ns == 0) return false;
  own_ns_ = head_.now_ns() - release.at_ns;
  after_ = release_id;
  return true;
}

void ArrivalTimer::start(ArrivalRecord& arrival_record, const Release& gate) {
  after_ = ArrivalRecord::kDisturbed;
  if (gate.start_barrier != 0) arrival_record.lined_up = line_up(gate.start_barrier, gate.release_id);
  arrival_record.started_ns = head_.now_ns();
}

void ArrivalTimer::finish(ArrivalRecord arrival_record, const Release& gate) {
  arrival_record.release_id = gate.release_id;
  arrival_record.process = head_.process();
  if (passages_++ < limits::kPassages) head_.send(std::move(arrival_record));
  if (gate.exit_barrier == 0) return;
  const SupervisorClient::Busy busy(head_, 1);
  if (!line_up(gate.exit_barrier, gate.release_id)) after_ = ArrivalRecord::kDisturbed;
}

}  // namespace prof
