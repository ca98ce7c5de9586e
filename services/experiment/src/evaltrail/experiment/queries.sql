-- name: add_experiment
INSERT INTO experiments (id, project_id, name, source, dataset_id, dataset_version,
                         base_experiment_id, branch, details, created_at, external_id)
VALUES ($1, $2, $3, $4, $5, $6, $7, $8, $9, $10, $11);

-- name: update_experiment
UPDATE experiments SET name = $2, base_experiment_id = $3, details = $4 WHERE id = $1;

-- name: set_deleted_at
UPDATE experiments SET deleted_at = $2, erase_at = $3 WHERE id = $1;

-- name: add_run
INSERT INTO runs (id, dataset_id, number, connection_id, item_count, slice_count, details, schedule_id)
VALUES ($1, $2, $3, $4, $5, $6, $7, $8);

-- name: forget_catalog
WITH forgotten AS (DELETE FROM experiments WHERE project_id = $1 RETURNING id)
DELETE FROM runs WHERE id IN (SELECT id FROM forgotten);

-- name: find_experiment
SELECT id, project_id, source, name, details, deleted_at, created_at FROM experiments WHERE id = $1 AND erased_at IS NULL;

-- name: is_listed
SELECT deleted_at IS NULL FROM experiments WHERE id = $1;

-- name: find_named_experiment
SELECT id FROM experiments WHERE name = $2 AND project_id = $1 AND deleted_at IS NULL;

-- name: find_external_experiment
SELECT id FROM experiments WHERE external_id = $2 AND project_id = $1 AND deleted_at IS NULL
 ORDER BY created_at DESC LIMIT 1;

-- name: find_numbered_names
-- The name $2, and those that go on with a hyphen. A full stop sorts next after a hyphen.
SELECT name FROM experiments
 WHERE name >= $2 AND name < $2 || '.' AND project_id = $1 AND deleted_at IS NULL;

-- name: list_experiments
SELECT id, project_id, name, source, dataset_id, dataset_version, base_experiment_id, details,
       created_at, row_count, error_count, erased_count, erase_at
  FROM experiments LEFT JOIN tallies ON experiment_id = id
 WHERE ($1::text IS NULL AND (deleted_at IS NOT NULL) = $12 AND erased_at IS NULL OR id = $1)
   AND ($2::text IS NULL OR project_id = $2)
   AND ($3::text = '' OR dataset_id = $3)
   AND ($4::text = '' OR name = $4)
   AND ($5::smallint = 0 OR source = $5)
   AND ($6::integer IS NULL OR dataset_version = $6)
   AND ($7::text = '' OR external_id = $7)
   AND ($8::timestamptz IS NULL OR (created_at, id) < ($8, $9))
 ORDER BY created_at DESC, id DESC
OFFSET $10 LIMIT $11;

-- name: count_experiments
SELECT count(*) FROM experiments
 WHERE ($1::text IS NULL OR project_id = $1) AND (deleted_at IS NOT NULL) = $7 AND erased_at IS NULL
   AND ($2::text = '' OR dataset_id = $2)
   AND ($3::text = '' OR name = $3)
   AND ($4::smallint = 0 OR source = $4)
   AND ($5::integer IS NULL OR dataset_version = $5)
   AND ($6::text = '' OR external_id = $6);

-- name: count_by_dataset
SELECT dataset_id, count(*), max(created_at) FROM experiments
 WHERE dataset_id = ANY ($1::text[]) AND deleted_at IS NULL
 GROUP BY dataset_id;

-- name: choose_base
SELECT coalesce(
           (SELECT id FROM experiments WHERE id = own.base_experiment_id AND deleted_at IS NULL),
           (SELECT id FROM run_states JOIN experiments ON id = rescored_base
             WHERE run_id = own.id AND deleted_at IS NULL),
           (SELECT id FROM experiments
             WHERE project_id = own.project_id AND created_at < own.created_at
               AND own.branch IS NOT NULL AND branch = own.branch AND deleted_at IS NULL
             ORDER BY created_at DESC LIMIT 1),
           (SELECT id FROM experiments
             WHERE project_id = own.project_id AND created_at < own.created_at AND deleted_at IS NULL
             ORDER BY created_at DESC LIMIT 1)
       )
  FROM experiments AS own
 WHERE id = $1;

-- name: list_branch_experiments
-- The candidates for a gate's base. One from the experiment's own branch must be earlier than it.
SELECT other.id
  FROM experiments AS own
  JOIN experiments AS other ON other.project_id = own.project_id
 WHERE own.id = $1 AND other.branch = $2 AND other.deleted_at IS NULL
   AND (other.created_at < own.created_at OR own.branch IS DISTINCT FROM $2)
 ORDER BY other.created_at DESC LIMIT $3;

-- name: forget_experiment
WITH tally AS (DELETE FROM tallies WHERE experiment_id = $1),
     state AS (DELETE FROM run_states WHERE run_id = $1),
     slice AS (DELETE FROM slices WHERE run_id = $1),
     pending AS (DELETE FROM pending_rows WHERE run_id = $1)
DELETE FROM rows WHERE experiment_id = $1;

-- name: read_tally
-- With the revision, xmin tells any two states of the rows apart, even across a rebuild.
SELECT row_count, revision, xmin::text,
       (SELECT xmin::text FROM run_states WHERE run_id = $1) AS run_state
  FROM tallies WHERE experiment_id = $1;

-- name: add_to_tally
INSERT INTO tallies AS old (experiment_id, row_count, error_count, revision) VALUES ($1, $2, $3, $4)
    ON CONFLICT (experiment_id)
    DO UPDATE SET row_count = old.row_count + $2, error_count = old.error_count + $3, revision = $4
RETURNING row_count;

-- name: take_rows
-- Removes the rows that are about to be written again, and returns them to be merged.
DELETE FROM rows WHERE experiment_id || id = ANY (ARRAY(SELECT $1::text || unnest($2::text[])))
RETURNING id, input, output, expected, error, scores, metrics, metadata, tags, trace_id, span_id,
          dataset_item_id, notes, position, failed, review;

-- name: find_row_ids
SELECT id FROM rows WHERE experiment_id || id = ANY (ARRAY(SELECT $1::text || unnest($2::text[])));

-- name: find_rows
SELECT id, input, output, expected, error, scores, metrics, metadata, tags, trace_id, span_id,
       dataset_item_id, notes, review
  FROM rows WHERE experiment_id || id = ANY (ARRAY(SELECT $1::text || unnest($2::text[])));

-- name: find_rows_of_traces
SELECT rows.id, input, output, expected, error, scores, metrics, metadata, tags, trace_id, span_id,
       dataset_item_id, notes, experiment_id, project_id, name, source, created_at
  FROM rows JOIN experiments ON experiments.id = experiment_id
 WHERE trace_id COLLATE "C" = ANY ($2::text[]) AND trace_id IS NOT NULL
   AND ($1::text IS NULL OR project_id = $1) AND deleted_at IS NULL
 ORDER BY created_at, position LIMIT $3;

-- name: list_rows
-- Pages by key, so a deep page costs the same as the first.
SELECT id, input, output, expected, error, scores, metrics, metadata, tags, trace_id, span_id,
       dataset_item_id, notes, position,
       octet_length(input) + octet_length(output) + octet_length(expected) + octet_length(error)
       + octet_length(metadata) + octet_length(scores) + coalesce(octet_length(notes), 0) AS bytes
  FROM rows
 WHERE experiment_id = $1 AND position > $4
   AND ($2::text[] IS NULL OR tags @> $2)
   AND ($3::text[] IS NULL
        OR lower(concat(id, input, output, expected, error, metadata, tags) COLLATE "C") LIKE ALL ($3))
 ORDER BY position LIMIT $5;

-- name: pick_rows
-- The rows at the positions $2, in that order. Their `position` counts on from $3.
SELECT id, input, output, expected, error, scores, metrics, metadata, tags, trace_id, span_id,
       dataset_item_id, notes, $3 + rank AS position,
       octet_length(input) + octet_length(output) + octet_length(expected) + octet_length(error)
       + octet_length(metadata) + octet_length(scores) + coalesce(octet_length(notes), 0) AS bytes
  FROM unnest($2::bigint[]) WITH ORDINALITY AS wanted (place, rank)
 CROSS JOIN LATERAL (SELECT * FROM rows WHERE experiment_id = $1 AND position = place LIMIT 1) AS found
 ORDER BY rank;

-- name: list_labels
SELECT position, tags, metadata, octet_length(metadata) AS bytes FROM rows
 WHERE experiment_id = $1 AND position > $2
 ORDER BY position LIMIT $3;

-- name: list_reviews
SELECT position, review, octet_length(review) AS bytes FROM rows
 WHERE experiment_id = $1 AND position > $2 AND review IS NOT NULL
 ORDER BY position LIMIT $3;

-- name: read_measures
-- Whole columns as single values, which is many times faster than a record for each row.
SELECT string_agg(
           int8send(position) || int8send(input_key) || int8send(expected_key)
           || int8send(coalesce(hashtextextended(dataset_item_id, 0), 0)) || boolsend(failed)
           || int4send(octet_length(input) + octet_length(output) + octet_length(expected) + octet_length(error)
                       + octet_length(metadata) + octet_length(scores) + coalesce(octet_length(notes), 0)), ''),
       '[' || string_agg(scores, ',') || ']',
       '[' || string_agg(metrics, ',') || ']',
       json_object_agg(position, failed_scores) FILTER (WHERE failed_scores IS NOT NULL)
  FROM rows
 WHERE experiment_id = $1 AND position > $2 AND position <= $3;
