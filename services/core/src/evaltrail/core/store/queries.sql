-- name: lock_entity
-- The update changes nothing. It takes the row's lock, and returns its newest values.
INSERT INTO entities (kind, id) VALUES ($1, $2)
    ON CONFLICT (kind, id) DO UPDATE SET revision = entities.revision
RETURNING revision, sequence, digest, time, damage, is_erased;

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
   SET revision = DEFAULT, sequence = DEFAULT, digest = DEFAULT, time = DEFAULT, damage = NULL,
       erased_revision = DEFAULT, is_erased = DEFAULT
 WHERE kind = $1 AND id = $2;

-- name: note_erasure
UPDATE entities SET erased_revision = $3, is_erased = $4 WHERE kind = $1 AND id = $2;

-- name: read_erased_revision
SELECT erased_revision FROM entities WHERE kind = $1 AND id = $2;

-- name: list_due_erasures
-- This and the next two are for the table of a catalog.
SELECT project_id, (array_agg(id))[:$1] FROM {table}
 WHERE erase_at <= now() AND erased_at IS NULL GROUP BY project_id;

-- name: list_unerased
-- With $2, only those whose time has come, since one may have been brought back.
SELECT id, name FROM {table} WHERE id = ANY ($1::text[]) AND erased_at IS NULL AND (NOT $2 OR erase_at <= now());

-- name: list_unemptied
SELECT id FROM {table} AS listed
 WHERE erased_at IS NOT NULL
   AND NOT EXISTS (SELECT FROM entities WHERE kind = $1 AND id = listed.id AND (is_erased OR damage IS NOT NULL));

-- name: list_unswept
SELECT kind, id FROM entities LEFT JOIN sweeps USING (kind, id)
 WHERE erased_revision > 0 AND erased_revision > coalesce(sweeps.revision, 0) AND damage IS NULL;

-- name: note_sweep
INSERT INTO sweeps (kind, id, revision) VALUES ($1, $2, $3)
    ON CONFLICT (kind, id) DO UPDATE SET revision = greatest(sweeps.revision, $3);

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

-- name: read_sequence
SELECT sequence FROM entities WHERE kind = $1 AND id = $2;

-- name: save_position
UPDATE follower SET position = $1 WHERE position < $1;
