-- name: list_events
SELECT id, time, type, actor_id, actor_name, target_type, target_id, project_id, request_id, summary
  FROM audit_events
 WHERE ($1::text IS NULL OR project_id = $1)
   AND ($2::text = '' OR target_id = $2)
   AND ($3::text = '' OR $3 IN (actor_id, actor_name))
   AND ($4::text = '' OR type = $4)
   AND ($5::text = '' OR request_id = $5)
   AND ($6::timestamptz IS NULL OR time >= $6)
   AND ($7::timestamptz IS NULL OR time < $7)
   AND ($8::timestamptz IS NULL OR (time, id) < ($8, $9))
 ORDER BY time DESC, id DESC
 LIMIT $10;

-- name: is_applied
SELECT EXISTS (SELECT FROM envelopes WHERE sequence = $1);

-- name: list_earlier_events
-- Before the event $1: those of the types $2, about the thing $3 or in the entity $4, since $5.
SELECT ARRAY(
    SELECT id FROM audit_events
     WHERE id < $1 AND type = ANY ($2)
       AND ($3::text IS NULL OR target_id = $3)
       AND ($4::text IS NULL OR entity = $4)
       AND ($5::timestamptz IS NULL OR time >= $5)
     ORDER BY id
);

-- name: list_events_to_search
-- Newest first, from before ($3, $4): those of the project $1 that are not of the types $2.
SELECT time, id FROM audit_events
 WHERE ($1::text IS NULL OR project_id = $1)
   AND type <> ALL ($2::text[])
   AND ($3::timestamptz IS NULL OR (time, id) < ($3, $4))
 ORDER BY time DESC, id DESC
 LIMIT $5;
