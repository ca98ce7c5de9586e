-- name: read_position
SELECT position FROM intake;

-- name: move_position
-- It finds nothing if another replica has moved it meanwhile.
UPDATE intake SET position = $2 WHERE position = $1 RETURNING true;

-- name: drop_spans
-- Those that have come again, as after a client's retry.
DELETE FROM spans USING unnest($1::text[], $2::text[], $3::text[]) AS again (trace, project, span)
 WHERE (trace_id, project_id, span_id) = (trace, project, span);

-- name: summarise_traces
-- An agent's span may repeat its model calls' tokens, so those of model calls alone count if there are any.
WITH summary AS (
    SELECT trace, project, found.*
      FROM unnest($1::text[], $2::text[]) AS touched (trace, project)
     CROSS JOIN LATERAL (
            SELECT coalesce((array_agg(trace_name ORDER BY NOT is_root, end_time DESC) FILTER (WHERE trace_name IS NOT NULL))[1],
                            (array_agg(name ORDER BY NOT is_root, start_time))[1]) AS name,
                   min(start_time) AS start_time, max(end_time) AS end_time, min(received_at) AS received_at,
                   count(*) AS span_count, count(*) FILTER (WHERE is_error) AS error_count,
                   coalesce(sum(input_tokens) FILTER (WHERE is_model), sum(input_tokens), 0) AS input_tokens,
                   coalesce(sum(output_tokens) FILTER (WHERE is_model), sum(output_tokens), 0) AS output_tokens,
                   coalesce(array_agg(DISTINCT model) FILTER (WHERE model IS NOT NULL), '{}') AS models,
                   array_agg(DISTINCT tags) FILTER (WHERE tags IS NOT NULL) AS tag_lists,
                   max(environment) AS environment, max(session_id) AS session_id, max(user_id) AS user_id,
                   max(experiment_id) AS experiment_id,
                   (array_agg(span_id ORDER BY trace_input IS NULL, NOT is_root, start_time)
                        FILTER (WHERE octet_length(input) > 0 OR trace_input IS NOT NULL))[1] AS input_span_id,
                   (array_agg(span_id ORDER BY trace_output IS NULL, NOT is_root, end_time DESC)
                        FILTER (WHERE octet_length(output) > 0 OR trace_output IS NOT NULL))[1] AS output_span_id,
                   (array_agg(span_id ORDER BY start_time, span_id) FILTER (WHERE is_root))[1] AS root_span_id,
                   max(received_at) AS last_received_at
              FROM spans WHERE trace_id = trace AND project_id = project
           ) AS found
), queued AS (
    -- A trace is taken as whole soon after its root, or after a longer silence. Old ones, as in a replay, never are.
    INSERT INTO unjudged (project_id, trace_id, root_span_id, due_at)
    SELECT project, trace, coalesce(root_span_id, ''),
           now() + CASE WHEN root_span_id IS NOT NULL THEN interval '2 s' ELSE interval '30 s' END
      FROM summary WHERE experiment_id IS NULL AND last_received_at > now() - interval '10 minutes'
        ON CONFLICT (project_id, trace_id) DO UPDATE
       SET root_span_id = excluded.root_span_id, due_at = greatest(excluded.due_at, unjudged.due_at - interval '28 s')
)
INSERT INTO traces AS old
SELECT trace, project, name, start_time, end_time, received_at, span_count, error_count, input_tokens,
       output_tokens, models,
       CASE WHEN tag_lists IS NULL THEN '{}'
            ELSE ARRAY(SELECT DISTINCT json_array_elements_text(list::json) FROM unnest(tag_lists) AS list ORDER BY 1) END,
       environment, session_id, user_id, experiment_id, input_span_id, output_span_id
  FROM summary
    ON CONFLICT (trace_id, project_id) DO UPDATE
   SET (name, start_time, end_time, span_count, error_count, input_tokens, output_tokens, models, tags,
        environment, session_id, user_id, experiment_id, input_span_id, output_span_id)
     = (excluded.name, excluded.start_time, excluded.end_time, excluded.span_count, excluded.error_count,
        excluded.input_tokens, excluded.output_tokens, excluded.models, excluded.tags, excluded.environment,
        excluded.session_id, excluded.user_id, excluded.experiment_id, excluded.input_span_id, excluded.output_span_id),
       received_at = least(old.received_at, excluded.received_at);

-- name: expire_traces
WITH expired AS (
    DELETE FROM traces WHERE ctid = ANY (ARRAY(SELECT ctid FROM traces WHERE received_at < $1 LIMIT $2))
    RETURNING trace_id, project_id
), span AS (
    DELETE FROM spans USING expired WHERE (spans.trace_id, spans.project_id) = (expired.trace_id, expired.project_id)
)
SELECT count(*) FROM expired;

-- name: list_traces
-- $15 is the largest input or output to give.
SELECT trace.trace_id, trace.project_id, trace.name, trace.start_time, trace.end_time, span_count, error_count,
       trace.input_tokens, trace.output_tokens, models, trace.tags, trace.environment, trace.session_id,
       trace.user_id, trace.experiment_id,
       CASE WHEN octet_length(first.input) <= $15 THEN first.input END AS input,
       CASE WHEN octet_length(last.output) <= $15 THEN last.output END AS output
  FROM traces AS trace
  LEFT JOIN LATERAL (SELECT coalesce(trace_input, input) AS input FROM spans WHERE (trace_id, project_id, span_id) = (trace.trace_id, trace.project_id, input_span_id) LIMIT 1) AS first ON true
  LEFT JOIN LATERAL (SELECT coalesce(trace_output, output) AS output FROM spans WHERE (trace_id, project_id, span_id) = (trace.trace_id, trace.project_id, output_span_id) LIMIT 1) AS last ON true
 WHERE ($1::text IS NULL OR trace.project_id = $1)
   AND ($2::text[] IS NULL OR trace.trace_id = ANY ($2))
   AND ($3::text = '' OR trace.name = $3)
   AND ($4::text = '' OR $4 = ANY (models))
   AND trace.tags @> $5::text[]
   AND ($6::text = '' OR trace.environment = $6)
   AND ($7::text = '' OR trace.session_id = $7)
   AND ($8::text = '' OR trace.user_id = $8)
   AND ($9::text = '' OR trace.experiment_id = $9)
   AND ($10::boolean IS NULL OR (error_count > 0) = $10)
   AND ($11::timestamptz IS NULL OR trace.start_time >= $11)
   AND ($12::timestamptz IS NULL OR (trace.start_time, trace.trace_id) < ($12, $13))
   AND ($14::text = '' OR concat_ws(' ', trace.trace_id, trace.name, first.input, last.output) COLLATE "C" ~ $14)
 ORDER BY trace.start_time DESC, trace.trace_id DESC
 LIMIT $16;

-- name: list_projects_of_trace
SELECT project_id FROM traces WHERE trace_id = $1 AND ($2::text IS NULL OR project_id = $2);

-- name: list_spans
SELECT details, input, output, row_number() OVER (ORDER BY start_time, NOT is_root, span_id) AS position,
       octet_length(details) + octet_length(input) + octet_length(output) AS bytes
  FROM spans WHERE trace_id = $1 AND project_id = $2 AND ($3::text = '' OR span_id = $3)
 ORDER BY position LIMIT $4;

-- name: find_spans
SELECT details, input, output, alias FROM spans WHERE alias = ANY ($2::text[]) AND project_id = $1
 ORDER BY received_at;

-- name: save_scores
INSERT INTO scores (project_id, id, trace_id, subject, name, created_at, details)
SELECT $1, * FROM unnest($2::text[], $3::text[], $4::text[], $5::text[], $6::timestamptz[], $7::bytea[])
    ON CONFLICT (project_id, id) DO UPDATE
   SET (trace_id, subject, name, details) = (excluded.trace_id, excluded.subject, excluded.name, excluded.details);

-- name: find_first_write
SELECT min(created_at) FROM scores WHERE project_id = $1 AND id = ANY ($2);

-- name: forget_scores
WITH erased AS (DELETE FROM erased_traces WHERE project_id = $1)
DELETE FROM scores WHERE project_id = $1;

-- name: list_scores
SELECT details, project_id, created_at, id FROM scores
 WHERE ($1::text IS NULL OR project_id = $1)
   AND ($2::text[] IS NULL OR trace_id = ANY ($2))
   AND ($3::text = '' OR subject = $3)
   AND ($4::text = '' OR name = $4)
   AND ($5::timestamptz IS NULL OR (created_at, id) < ($5, $6))
 ORDER BY created_at DESC, id DESC
 LIMIT $7;

-- name: list_unjudged_projects
SELECT DISTINCT project_id FROM unjudged WHERE due_at <= now();

-- name: claim_unjudged
UPDATE unjudged SET due_at = now() + interval '5 minutes'
 WHERE project_id = $1 AND trace_id = ANY (ARRAY(
           SELECT trace_id FROM unjudged WHERE project_id = $1 AND due_at <= now() LIMIT $2 FOR UPDATE SKIP LOCKED))
RETURNING trace_id, root_span_id;

-- name: finish_unjudged
-- One whose root has come since it was claimed is due again.
WITH claimed AS (
    SELECT trace_id, root_span_id = root AS is_done
      FROM unjudged JOIN unnest($2::text[], $3::text[]) AS seen (trace, root) ON trace_id = trace
     WHERE project_id = $1 FOR UPDATE OF unjudged SKIP LOCKED
), again AS (
    UPDATE unjudged SET due_at = now() + interval '2 s'
     WHERE project_id = $1 AND trace_id IN (SELECT trace_id FROM claimed WHERE NOT is_done)
)
DELETE FROM unjudged WHERE project_id = $1 AND trace_id IN (SELECT trace_id FROM claimed WHERE is_done);

-- name: drop_unjudged
DELETE FROM unjudged
 WHERE project_id = $1 AND trace_id = ANY (ARRAY(
           SELECT trace_id FROM unjudged WHERE project_id = $1 AND due_at <= now() FOR UPDATE SKIP LOCKED));

-- name: count_live_score
-- It finds nothing once the cap $2 is reached.
INSERT INTO live_counts AS old (evaluator_id, hour, count) VALUES ($1, date_trunc('hour', now(), 'UTC'), 1)
    ON CONFLICT (evaluator_id) DO UPDATE
   SET count = CASE WHEN old.hour = excluded.hour THEN old.count + 1 ELSE 1 END, hour = excluded.hour
 WHERE old.hour <> excluded.hour OR old.count < $2
RETURNING true;

-- name: uncount_live_score
UPDATE live_counts SET count = count - 1
 WHERE evaluator_id = $1 AND hour = date_trunc('hour', now(), 'UTC') AND count > 0;

-- name: list_newer_spans
-- The places in these arrays, from 1, of spans that are stored from the same request or a later one.
SELECT place FROM unnest($1::text[], $2::text[], $3::text[], $4::bigint[]) WITH ORDINALITY AS copy (trace, project, span, first, place)
 WHERE EXISTS (SELECT FROM spans WHERE (trace_id, project_id, span_id) = (trace, project, span) AND origin >= first);

-- name: find_erased_traces
SELECT trace_id, project_id FROM unnest($1::text[], $2::text[]) AS asked (trace, project)
  JOIN erased_traces ON (project_id, trace_id) = (project, trace);

-- name: note_late_batches
INSERT INTO late_batches SELECT unnest($1::bigint[]) ON CONFLICT DO NOTHING;

-- name: list_late_batches
SELECT sequence FROM late_batches ORDER BY sequence;

-- name: forget_late_batch
DELETE FROM late_batches WHERE sequence = $1;

-- name: save_erased_traces
INSERT INTO erased_traces (project_id, trace_id) SELECT $1, unnest($2::text[]);

-- name: list_erased_traces
SELECT project_id, trace_id FROM erased_traces;

-- name: list_unerased_traces
SELECT id FROM unnest($2::text[]) AS id
 WHERE NOT EXISTS (SELECT FROM erased_traces WHERE (project_id, trace_id) = ($1, id));

-- name: list_unswept_traces
SELECT project_id, trace_id FROM erased_traces EXCEPT SELECT project_id, trace_id FROM swept_traces;

-- name: note_swept_traces
INSERT INTO swept_traces (project_id, trace_id) SELECT * FROM unnest($1::text[], $2::text[]) ON CONFLICT DO NOTHING;

-- name: hold_intake
-- It waits for spans that were let through just before their trace's erasure.
SELECT FROM intake FOR UPDATE;

-- name: drop_erased_traces
WITH erased AS (
    SELECT project_id, trace_id FROM erased_traces EXCEPT SELECT project_id, trace_id FROM swept_traces
), span AS (
    DELETE FROM spans USING erased WHERE (spans.trace_id, spans.project_id) = (erased.trace_id, erased.project_id)
), waiting AS (
    DELETE FROM unjudged USING erased WHERE (unjudged.trace_id, unjudged.project_id) = (erased.trace_id, erased.project_id)
)
DELETE FROM traces USING erased WHERE (traces.trace_id, traces.project_id) = (erased.trace_id, erased.project_id);

-- name: list_projects_that_know_trace
SELECT project_id FROM (
    SELECT project_id FROM traces WHERE trace_id = $1
     UNION SELECT project_id FROM scores WHERE trace_id = $1
     UNION SELECT project_id FROM erased_traces WHERE trace_id = $1
) AS known WHERE $2::text IS NULL OR project_id = $2;

-- name: list_scored_projects
SELECT id FROM entities WHERE kind = 'scores' AND ($1::text IS NULL OR id = $1) AND id > $2 ORDER BY id;

-- name: find_score_ids
SELECT id FROM scores WHERE trace_id = ANY ($2::text[]) AND project_id = $1
 UNION SELECT id FROM scores WHERE project_id = $1 AND id = ANY ($3::text[]);

-- name: drop_scores
DELETE FROM scores WHERE project_id = $1 AND id = ANY ($2::text[]);

-- name: list_late_scores
SELECT project_id, trace_id FROM erased_traces AS erased
 CROSS JOIN LATERAL (SELECT FROM scores WHERE trace_id = erased.trace_id AND project_id = erased.project_id LIMIT 1) AS late;
