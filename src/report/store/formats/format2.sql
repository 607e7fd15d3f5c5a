-- The same for format 2.
CREATE TEMP TABLE replays (result, workload, reason);
CREATE TEMP TABLE metric_sources (result, metric, rank);
CREATE TEMP TABLE functions (id, module, name);
CREATE TEMP TABLE instructions (function, offset, text, file, line, scoreboards);
CREATE TEMP TABLE instruction_counts (result, function, offset, executed, threads);
CREATE TEMP TABLE instruction_stalls (result, function, offset, reason, samples, not_issued);
CREATE TEMP TABLE source_files (run, path, text);
CREATE TEMP TABLE timelines (result, metric, start_ns, duration_ns, value);
