-- name: erase_experiments
WITH run AS (UPDATE runs SET details = '' WHERE id = ANY ($1::text[]))
UPDATE experiments
   SET erased_at = $2, deleted_at = coalesce(deleted_at, $2), details = '', branch = NULL, external_id = NULL
 WHERE id = ANY ($1::text[]);

-- name: list_expired
SELECT id FROM unnest($1::text[], $2::timestamptz[]) AS kept (project, since)
  JOIN experiments ON project_id = project AND created_at < since AND deleted_at IS NULL;

-- name: list_searchable
SELECT id, name FROM experiments
 WHERE ($1::text IS NULL OR project_id = $1) AND id > $2 AND erased_at IS NULL ORDER BY id;

-- name: list_experiments_of_dataset
-- Deleted ones too.
SELECT id, project_id, source FROM experiments
 WHERE dataset_id = $1 AND ($2::text IS NULL OR project_id = $2) AND erased_at IS NULL;

-- name: find_item_row_ids
SELECT id FROM rows WHERE experiment_id = $1 AND dataset_item_id = ANY ($2::text[]);

-- name: find_row_places
SELECT id, position FROM rows WHERE experiment_id || id = ANY (ARRAY(SELECT $1::text || unnest($2::text[])))
 ORDER BY position;

-- name: count_erased_rows
SELECT sum(erased_count) FROM tallies WHERE experiment_id = ANY ($1::text[]);

-- name: erase_rows
WITH gone AS (
    DELETE FROM rows WHERE experiment_id = $1 AND position = ANY ($2::bigint[]) RETURNING failed
), pending AS (
    DELETE FROM pending_rows WHERE run_id = $1 AND position = ANY ($2)
)
UPDATE tallies
   SET row_count = row_count - cardinality($2), erased_count = erased_count + cardinality($2),
       error_count = error_count - (SELECT count(*) FROM gone WHERE failed), revision = $3
 WHERE experiment_id = $1;

-- name: close_gaps
-- Positions count from 1 without gaps. width_bucket says how many of the sorted $2 come before one.
-- Pending rows are taken out and put back, since their key is checked row by row.
WITH moved AS (
    UPDATE rows SET position = position - width_bucket(position, $2::bigint[])
     WHERE experiment_id = $1 AND position > ($2::bigint[])[1]
), pending AS (
    DELETE FROM pending_rows WHERE run_id = $1 RETURNING *
)
INSERT INTO pending_rows (run_id, position, slice, names)
SELECT run_id, position - width_bucket(position, $2::bigint[]), slice, names FROM pending ORDER BY position;

-- name: find_quote
SELECT 1 FROM run_states WHERE run_id = $1 AND (error ~ $2 OR made_error ~ $2);

-- name: cut_quotes
UPDATE run_states
   SET error = regexp_replace(error, $2, '\1'), made_error = regexp_replace(made_error, $2, '\1')
 WHERE run_id = $1;
