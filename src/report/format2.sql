-- The same for format 2.
CREATE TEMP TABLE replays (result, workload, reason);
CREATE TEMP TABLE metric_sources (result, metric, rank);
