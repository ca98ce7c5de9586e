-- An erased dataset keeps its row, with only what the journal says of it.
ALTER TABLE datasets ADD erase_at timestamptz, ADD erased_at timestamptz;
-- For list_due_erasures and list_unemptied.
CREATE INDEX datasets_to_erase ON datasets (erase_at) WHERE erased_at IS NULL AND erase_at IS NOT NULL;
CREATE INDEX datasets_erased ON datasets (id) WHERE erased_at IS NOT NULL;
