#include "injection/timekeeper.h"

#include "model/limits.h"

namespace prof {

Passage Timekeeper::call() const {
  const int64_t called_ns = head_.now_ns() - own_ns_;
  return {.after = after_, .called_ns = called_ns, .ready_ns = called_ns - drained_ns_};
}

bool Timekeeper::line_up(uint64_t lineup, int64_t meeting) {
  const HeadClient::Busy waiting(head_, -1);
  const Release release = head_.arrive({.lineup = lineup}, [] {});
  head_.await(release);
  if (release.at_ns == 0) return false;
  own_ns_ = head_.now_ns() - release.at_ns;
  after_ = meeting;
  return true;
}

void Timekeeper::start(Passage& passage, const Release& gate) {
  after_ = Passage::kDisturbed;
  if (gate.lineup != 0) passage.lined_up = line_up(gate.lineup, gate.meeting);
  passage.started_ns = head_.now_ns();
}

void Timekeeper::finish(Passage passage, const Release& gate) {
  passage.meeting = gate.meeting;
  passage.process = head_.process();
  if (passages_++ < limits::kPassages) head_.send(std::move(passage));
  if (gate.parting == 0) return;
  const HeadClient::Busy busy(head_, 1);
  if (!line_up(gate.parting, gate.meeting)) after_ = Passage::kDisturbed;
}

}  // namespace prof
