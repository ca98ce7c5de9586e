-- name: add_schedule
INSERT INTO schedules (id, name, next_run_at, baseline_experiment_id, details, project_id, dataset_id, created_at)
VALUES ($1, $2, $3, $4, $5, $6, $7, $8);

-- name: update_schedule
-- Switching it on clears why it was switched off.
UPDATE schedules
   SET name = $2, next_run_at = $3, baseline_experiment_id = $4, details = $5,
       last_error = CASE WHEN next_run_at IS NOT NULL OR $3::timestamptz IS NULL THEN last_error END
 WHERE id = $1;

-- name: reseal_schedule
UPDATE schedules SET details = $2 WHERE id = $1;

-- name: list_schedule_details
SELECT id, details FROM schedules;

-- name: end_schedule
UPDATE schedules SET next_run_at = NULL, last_error = $2 WHERE id = $1;

-- name: forget_schedule
WITH firing AS (DELETE FROM firings WHERE schedule_id = $1)
DELETE FROM schedules WHERE id = $1;

-- name: find_schedule
SELECT id, project_id, name, next_run_at, baseline_experiment_id, details, last_run_at, last_run_id,
       last_error, troubles, created_at, firing_count
  FROM schedules WHERE id = $1;

-- name: list_schedules
SELECT id, project_id, name, next_run_at, baseline_experiment_id, details, last_run_at, last_run_id,
       last_error, troubles, created_at
  FROM schedules
 WHERE ($1::text IS NULL OR project_id = $1)
   AND ($2::text = '' OR dataset_id = $2)
   AND ($3::text = '' OR name = $3)
   AND ($4::timestamptz IS NULL OR (created_at, id) < ($4, $5))
 ORDER BY created_at DESC, id DESC
 LIMIT $6;

-- name: list_schedules_of_dataset
SELECT id FROM schedules WHERE dataset_id = $1;

-- name: list_due_schedules
SELECT id FROM schedules WHERE next_run_at <= $1 ORDER BY next_run_at;

-- name: list_troubles
SELECT project_id, id, name, unnest(troubles) FROM schedules WHERE troubles <> '{}' AND next_run_at IS NOT NULL;

-- name: read_backlog
SELECT (SELECT min(next_run_at) FROM schedules WHERE next_run_at IS NOT NULL),
       (SELECT min(fired_at) FROM firings WHERE ended_at IS NULL AND run_id IS NULL),
       (SELECT count(*) FROM firings WHERE alert_due_at IS NOT NULL);

-- name: add_firing
WITH schedule AS (
    UPDATE schedules SET firing_count = $2, next_run_at = coalesce($3, next_run_at) WHERE id = $1
)
INSERT INTO firings (schedule_id, number, missed_count, missed_times, due_at, fired_at, request)
VALUES ($1, $2, $4, $5, $6, $7, $8);

-- name: add_missed_times
WITH schedule AS (UPDATE schedules SET next_run_at = $3 WHERE id = $1)
UPDATE firings
   SET missed_count = missed_count + $4,
       missed_times = (missed_times || $5::timestamptz[])[greatest(1, cardinality(missed_times || $5) - $6 + 1):]
 WHERE schedule_id = $1 AND number = $2;

-- name: start_firing
-- One replica may start it although another has found that it cannot.
WITH schedule AS (UPDATE schedules SET last_run_id = $3, last_run_at = $4, last_error = NULL WHERE id = $1)
UPDATE firings SET run_id = $3, request = NULL, ended_at = NULL, conclusion = '', alert_due_at = NULL
 WHERE schedule_id = $1 AND number = $2;

-- name: end_firing
WITH firing AS (
    UPDATE firings
       SET ended_at = $3, is_sound = $4, is_compared = $5, error_count = $6, conclusion = $7, alert_due_at = $8,
           has_alert = $8::timestamptz IS NOT NULL, has_regressed = $12
     WHERE schedule_id = $1 AND number = $2
    RETURNING run_id
)
UPDATE schedules
   SET troubles = CASE WHEN $9::integer[] IS NULL OR EXISTS (SELECT FROM firings WHERE schedule_id = $1 AND number > $2 AND ended_at IS NOT NULL)
                       THEN troubles ELSE $9 END,
       last_error = coalesce($10, last_error),
       baseline_experiment_id = CASE WHEN $11 THEN (SELECT run_id FROM firing) ELSE baseline_experiment_id END
 WHERE id = $1;

-- name: note_alert
UPDATE firings SET alert_due_at = $3, alert_attempts = alert_attempts + $4, alert_error = $5
 WHERE schedule_id = $1 AND number = $2;

-- name: find_firing
SELECT number, due_at, fired_at, missed_count, missed_times, run_id, ended_at, conclusion,
       alert_due_at, alert_attempts, alert_error, request
  FROM firings WHERE schedule_id = $1 AND number = $2;

-- name: list_firings
SELECT number, due_at, fired_at, missed_count, missed_times, run_id, ended_at, conclusion,
       alert_due_at, alert_attempts, alert_error
  FROM firings WHERE schedule_id = $1 AND number < $2 ORDER BY number DESC LIMIT $3;

-- name: find_last_timed_firing
SELECT number, run_id, ended_at FROM firings WHERE schedule_id = $1 AND due_at IS NOT NULL
 ORDER BY number DESC LIMIT 1;

-- name: list_sound_firings
SELECT run_id, error_count, number FROM firings WHERE schedule_id = $1 AND number < $2 AND is_sound
 ORDER BY number DESC LIMIT $3;

-- name: find_told_regression
-- The last one whose alert was not lost, unless a sound run since then had none.
SELECT run_id, conclusion, has_regressed FROM firings
 WHERE schedule_id = $1 AND number < $2
   AND CASE WHEN has_regressed THEN has_alert AND (alert_due_at IS NOT NULL OR alert_error IS NULL) ELSE is_sound END
 ORDER BY number DESC LIMIT 1;

-- name: find_earlier_open_firing
SELECT number FROM firings WHERE ended_at IS NULL AND schedule_id = $1 AND number < $2 LIMIT 1;

-- name: list_open_firings
SELECT schedule_id, number FROM firings WHERE ended_at IS NULL ORDER BY fired_at;

-- name: list_due_alerts
SELECT schedule_id, number FROM firings WHERE alert_due_at <= $1 ORDER BY alert_due_at;
