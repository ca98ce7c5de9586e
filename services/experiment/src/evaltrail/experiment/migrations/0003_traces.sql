ALTER TABLE experiments ADD external_id text COLLATE "C";
-- For find_external_experiment.
CREATE INDEX experiments_by_external_id ON experiments (external_id) WHERE external_id IS NOT NULL;
-- For find_rows_of_traces.
CREATE INDEX rows_by_trace ON rows (trace_id COLLATE "C") WHERE trace_id IS NOT NULL;
