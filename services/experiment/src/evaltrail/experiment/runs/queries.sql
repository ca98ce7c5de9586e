-- name: next_run_number
SELECT coalesce(max(number), 0) + 1 FROM runs WHERE dataset_id = $1;

-- name: read_runs
SELECT id, project_id, name, number, runs.dataset_id, dataset_version, connection_id, item_count,
       runs.details, created_at, base_experiment_id, schedule_id,
       status, rescoring, made_cause, error, ended_at, stop_cause, skipped_comparisons, cost, reused_outputs,
       max_cost, rescored, coalesce(row_count, 0) AS row_count, coalesce(error_count, 0) AS error_count,
       erased_count, pending.unscored, pending.to_redo
  FROM runs
  JOIN experiments USING (id)
  LEFT JOIN run_states ON run_id = id
  LEFT JOIN tallies ON experiment_id = id
 CROSS JOIN LATERAL (SELECT count(names) AS unscored, count(*) - count(names) AS to_redo
                       FROM pending_rows WHERE pending_rows.run_id = runs.id) AS pending
 WHERE id = ANY ($1::text[])
 ORDER BY created_at DESC, id DESC;

-- name: list_runs
SELECT id, created_at
  FROM runs JOIN experiments USING (id)
 WHERE deleted_at IS NULL
   AND ($1::text IS NULL OR project_id = $1)
   AND ($2::text = '' OR experiments.dataset_id = $2)
   AND ($3::text = '' OR name = $3)
   AND ($4::text = '' OR schedule_id = $4)
   AND ($5::timestamptz IS NULL OR (created_at, id) < ($5, $6))
 ORDER BY created_at DESC, id DESC
 LIMIT $7;

-- name: read_run_state
SELECT slice_count, status, rescoring, made_status, made_cause, made_error,
       ARRAY(SELECT ARRAY[index, attempt, earlier_attempts, batch, finished::integer]
               FROM slices WHERE run_id = $1)
  FROM runs LEFT JOIN run_states ON run_id = id
 WHERE id = $1;

-- name: list_unfinished_runs
SELECT id, project_id, slice_count, created_at, deleted_at,
       ARRAY(SELECT index FROM slices WHERE run_id = runs.id AND finished) AS finished
  FROM runs JOIN experiments USING (id)
 WHERE NOT EXISTS (SELECT FROM run_states WHERE run_id = id AND ended_at IS NOT NULL) AND erased_at IS NULL
 ORDER BY created_at;

-- name: find_whole_run
-- The dataset's newest run before the number $2, with the status $3, no early stop and few errors. One with
-- under half of $4 items was a trial, and comes last.
SELECT id
  FROM runs JOIN experiments USING (id) JOIN run_states ON run_id = id JOIN tallies ON experiment_id = id
 WHERE runs.dataset_id = $1 AND ($2::integer IS NULL OR number < $2) AND deleted_at IS NULL
   AND status = $3 AND stop_cause = 0 AND error_count * 10 <= row_count
 ORDER BY item_count * 2 < $4, number DESC LIMIT 1;

-- name: list_earlier_runs
-- Those of the dataset that called the connection $3 at its present address.
SELECT runs.id, runs.details, provider
  FROM runs JOIN experiments USING (id) JOIN connections ON connections.id = connection_id
 WHERE runs.dataset_id = $1 AND number < $2 AND connection_id = $3 AND deleted_at IS NULL
   AND experiments.created_at > moved_at
 ORDER BY number DESC LIMIT $4;

-- name: count_outputs_without_expected
SELECT count(*) FROM rows WHERE experiment_id = $1 AND NOT failed AND expected_key = 0;

-- name: list_pending_rows
SELECT id, input, output, expected, error, scores, metrics, metadata, tags, trace_id, span_id,
       dataset_item_id, notes, review, names, pending.position,
       octet_length(input) + octet_length(output) + octet_length(expected) + octet_length(error)
       + octet_length(metadata) + coalesce(octet_length(notes), 0) AS bytes
  FROM pending_rows AS pending
 CROSS JOIN LATERAL (SELECT * FROM rows WHERE experiment_id = $1 AND position = pending.position LIMIT 1) AS found
 WHERE run_id = $1 AND slice = $2 AND pending.position > $3
 ORDER BY pending.position LIMIT $4;

-- name: pick_row_ids
SELECT position, id, dataset_item_id, input_key
  FROM rows WHERE experiment_id = $1 AND position = ANY ($2::bigint[]) ORDER BY position;

-- name: read_pending_scores
SELECT name, array_agg(position) FROM pending_rows, unnest(names) AS name WHERE run_id = $1 GROUP BY name;

-- name: set_run_running
INSERT INTO run_states (run_id, status) VALUES ($1, $2) ON CONFLICT (run_id) DO UPDATE SET status = $2;

-- name: end_run
INSERT INTO run_states (run_id, status, error, stop_cause, ended_at) VALUES ($1, $2, $3, $4, $5)
    ON CONFLICT (run_id)
    DO UPDATE SET status = $2, error = $3, stop_cause = $4, ended_at = $5;

-- name: reopen_run
-- With $4 it is only rescored. A new attempt number shuts out any worker that is still at it.
WITH slice AS (
    UPDATE slices SET finished = false, attempt = attempt + 1, earlier_attempts = attempt + 1 WHERE run_id = $1
)
UPDATE run_states
   SET status = $2, ended_at = NULL, max_cost = coalesce($3, max_cost), rescored = coalesce($4, rescored),
       rescored_base = coalesce($6, rescored_base), rescoring = CASE WHEN $4::bytea IS NOT NULL THEN $7::text[] END,
       made_status = CASE WHEN rescoring IS NOT NULL THEN made_status ELSE status END,
       made_cause = CASE WHEN rescoring IS NOT NULL THEN made_cause ELSE stop_cause END,
       made_error = CASE WHEN rescoring IS NOT NULL THEN made_error ELSE error END,
       skipped_comparisons = coalesce($5, skipped_comparisons)
 WHERE run_id = $1;

-- name: await_failed_work
INSERT INTO pending_rows AS old (run_id, position, slice, names)
SELECT $1, position, position % $2,
       CASE WHEN NOT failed THEN ARRAY(SELECT unnest(failed_scores) INTERSECT SELECT unnest($3::text[]) ORDER BY 1) END
  FROM rows WHERE experiment_id = $1 AND (failed OR failed_scores && $3)
    ON CONFLICT (run_id, position) DO UPDATE
   SET names = ARRAY(SELECT unnest(old.names) UNION SELECT unnest(excluded.names) ORDER BY 1)
 WHERE old.names IS NOT NULL;

-- name: await_scores
WITH not_to_redo AS (DELETE FROM pending_rows WHERE run_id = $1 AND names IS NULL)
INSERT INTO pending_rows AS old (run_id, position, slice, names)
SELECT $1, position, position % $2, $3 FROM rows WHERE experiment_id = $1 AND NOT failed
    ON CONFLICT (run_id, position) DO UPDATE
   SET names = ARRAY(SELECT unnest(old.names) UNION SELECT unnest($3::text[]) ORDER BY 1);

-- name: note_results
WITH slice AS (UPDATE slices SET batch = $3 WHERE run_id = $1 AND index = $2),
     pending AS (DELETE FROM pending_rows WHERE run_id = $1 AND position = ANY ($4::bigint[]))
UPDATE run_states
   SET skipped_comparisons = skipped_comparisons + $5, cost = cost + $6, reused_outputs = reused_outputs + $7
 WHERE run_id = $1;

-- name: claim_slice
INSERT INTO slices (run_id, index, attempt) VALUES ($1, $2, $3)
    ON CONFLICT (run_id, index) DO UPDATE SET attempt = $3, batch = 0;

-- name: finish_slice
UPDATE slices SET finished = true WHERE run_id = $1 AND index = $2;
