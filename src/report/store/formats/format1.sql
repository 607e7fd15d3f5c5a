-- Stands in for what a report of format 1 lacks. Temporary tables leave the file as it is.
CREATE TEMP TABLE launch_sites (result, thread, context_name);
CREATE TEMP TABLE nvtx_open_ranges (result, position, domain, name);
CREATE TEMP TABLE call_frames (result, kind, position, module, file, line, function);
