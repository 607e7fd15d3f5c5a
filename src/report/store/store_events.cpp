// This file reads a trace's events quickly, for an analysis of all of them.

#include "report/store/store.h"

namespace prof {

void Store::for_each_stored_event(int64_t track, const std::function<void(const StoredEvent&)>& visit) {
  Query events = database_.query(
      "SELECT sequence, name, start_ns, duration_ns, queued_ns FROM events WHERE track = ? ORDER BY sequence", track);
  Query calls = database_.query(
      "SELECT sequence, operation, communicator, ranks, comm_rank, peer, bytes, number FROM event_calls "
      "WHERE track = ? ORDER BY sequence, position",
      track);
  NcclCall call;
  int64_t call_sequence = 0;
  const auto next_call = [&] {
    return calls.next(call_sequence, call.operation, call.communicator, call.ranks, call.comm_rank, call.peer,
                      call.bytes, call.number);
  };
  bool has_call = next_call();
  StoredEvent event;
  for (int64_t sequence = 0; events.next(sequence, event.name, event.start_ns, event.duration_ns, event.queued_ns);) {
    event.calls.clear();
    for (; has_call && call_sequence <= sequence; has_call = next_call()) {
      if (call_sequence == sequence) event.calls.push_back(call);
    }
    visit(event);
  }
}

TraceEvent Store::event_named(int64_t name) {
  TraceEvent event;
  Query row = database_.query("SELECT kind, name, detail, symbol FROM event_names WHERE id = ?", name);
  if (!row.next(event.kind, event.name, event.detail, event.symbol))
    throw ReportError("an event of its trace has no name");
  return event;
}

std::multimap<std::string, KernelName> Store::traced_kernels() {
  Query rows = database_.query(
      "SELECT DISTINCT name, function, demangled, mangled FROM event_names JOIN kernel_names USING (symbol)");
  std::multimap<std::string, KernelName> kernels;
  std::string name;
  for (KernelName kernel; rows.next(name, kernel.function, kernel.demangled, kernel.mangled);)
    kernels.emplace(name, kernel);
  return kernels;
}

}  // namespace prof
