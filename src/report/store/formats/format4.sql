-- The same for format 4.
CREATE TEMP TABLE launch_counts (run, rank, host, pid, sequence, launches);
CREATE TEMP TABLE coverage (run, rank, host, pid, step_launches, launches);
