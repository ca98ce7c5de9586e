-- An erased experiment keeps its row, with only what the journal says of it.
ALTER TABLE experiments ADD erase_at timestamptz, ADD erased_at timestamptz;
-- For list_due_erasures and list_unemptied.
CREATE INDEX experiments_to_erase ON experiments (erase_at) WHERE erased_at IS NULL AND erase_at IS NOT NULL;
CREATE INDEX experiments_erased ON experiments (id) WHERE erased_at IS NOT NULL;

ALTER TABLE tallies ADD erased_count bigint NOT NULL DEFAULT 0;
