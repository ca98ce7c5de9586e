-- name: lock_entity
-- The update changes nothing. It takes the row's lock, and returns its newest values.
INSERT INTO entities (kind, id) VALUES ($1, $2)
    ON CONFLICT (kind, id) DO UPDATE SET revision = entities.revision
RETURNING revision, sequence, digest, time, damage;

-- name: advance_entity
WITH entity AS (
    UPDATE entities SET revision = $4, sequence = $5, digest = $6, time = $7, damage = NULL
     WHERE kind = $1 AND id = $2
), envelope AS (
    INSERT INTO envelopes (sequence, entity, receipt_key, receipt) VALUES ($5, $3, $8, $9)
)
INSERT INTO audit_events (entity, time, id, type, actor_id, actor_name, target_type, target_id,
                          project_id, request_id, summary)
SELECT $3, $7, *
  FROM unnest($10::text[], $11::text[], $12::text[], $13::text[], $14::text[], $15::text[],
              $16::text[], $17::text[], $18::text[]);

-- name: halt_entity
INSERT INTO entities (kind, id, damage) VALUES ($1, $2, $3)
    ON CONFLICT (kind, id) DO UPDATE SET damage = $3;

-- name: forget_entity
WITH envelope AS (
    DELETE FROM envelopes WHERE entity = $3
), audit AS (
    DELETE FROM audit_events WHERE entity = $3
)
UPDATE entities
   SET revision = DEFAULT, sequence = DEFAULT, digest = DEFAULT, time = DEFAULT, damage = NULL
 WHERE kind = $1 AND id = $2;

-- name: find_receipt
SELECT receipt FROM envelopes WHERE receipt_key = $1;

-- name: read_progress
SELECT position,
       (SELECT coalesce(max(sequence), 0) FROM envelopes) AS newest,
       ARRAY(SELECT ARRAY[kind, id, damage] FROM entities WHERE damage IS NOT NULL) AS halted
  FROM follower;

-- name: find_first_gap
SELECT min(wanted) FROM generate_series($1::bigint + 1, $2::bigint) AS wanted
 WHERE NOT EXISTS (SELECT FROM envelopes WHERE sequence = wanted AND sequence BETWEEN $1 AND $2);

-- name: save_position
UPDATE follower SET position = $1 WHERE position < $1;

-- name: list_audit_events
SELECT id, time, type, actor_id, actor_name, target_type, target_id, project_id, request_id, summary
  FROM audit_events
 WHERE ($1::text IS NULL OR project_id = $1)
   AND ($2::text = '' OR target_id = $2)
   AND ($3::text = '' OR $3 IN (actor_id, actor_name))
   AND ($4::text = '' OR type = $4)
   AND ($5::timestamptz IS NULL OR time >= $5)
   AND ($6::timestamptz IS NULL OR time < $6)
   AND ($7::timestamptz IS NULL OR (time, id) < ($7, $8))
 ORDER BY time DESC, id DESC
 LIMIT $9;
