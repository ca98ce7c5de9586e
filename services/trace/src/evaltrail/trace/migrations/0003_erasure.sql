-- Owned by a project's list of scores. Spans that come for these are left out.
CREATE TABLE erased_traces (
    project_id text COLLATE "C" NOT NULL,
    trace_id   text COLLATE "C" NOT NULL,
    PRIMARY KEY (project_id, trace_id)
);

-- No projections: the erased traces that have left the stream of spans, and the messages that have
-- brought spans of erased traces since. If they are lost, the whole stream is swept again.
CREATE TABLE swept_traces (LIKE erased_traces INCLUDING ALL);
CREATE TABLE late_batches (sequence bigint PRIMARY KEY);

-- The sequence at which the span's request first stood. Those that are here came no later than now.
DO $$ BEGIN
    EXECUTE format('ALTER TABLE spans ADD origin bigint NOT NULL DEFAULT %s', (SELECT position FROM intake));
END $$;
