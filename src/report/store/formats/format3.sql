-- The same for format 3.
CREATE TEMP TABLE communicators (communicator, ranks);
CREATE TEMP TABLE nccl_choices (communicator, operation, bytes, algorithm, protocol);
CREATE TEMP TABLE arrivals (run, meeting, rank, host, pid, device_uuid, kernel, gate, after, called_ns, ready_ns,
                            started_ns, lined_up, clock_error_ns);
CREATE TEMP TABLE tracks (id, run, rank, host, pid, program, simulated, kind, number, name, device, context,
                          context_name);
CREATE TEMP TABLE event_names (id, kind, name, detail);
CREATE TEMP TABLE events (track, sequence, name, start_ns, duration_ns, bytes);
