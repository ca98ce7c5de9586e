-- name: add_dataset
INSERT INTO datasets (id, project_id, name, description, metadata, created_at)
VALUES ($1, $2, $3, $4, $5, $6);

-- name: forget_catalog
DELETE FROM datasets WHERE project_id = $1;

-- name: find_dataset
SELECT id, project_id, name, created_at FROM datasets WHERE id = $1;

-- name: find_named_dataset
SELECT id FROM datasets WHERE name = $2 AND project_id = $1;

-- name: list_datasets
SELECT id, project_id, name, description, metadata, created_at, newest.version, newest.item_count
  FROM datasets
  LEFT JOIN LATERAL (
       SELECT version, item_count FROM versions
        WHERE dataset_id = datasets.id ORDER BY version DESC LIMIT 1
       ) AS newest ON true
 WHERE ($1::text IS NULL OR id = $1)
   AND ($2::text IS NULL OR project_id = $2)
   AND ($3::text = '' OR name = $3)
   AND ($4::timestamptz IS NULL OR (created_at, id) < ($4, $5))
 ORDER BY created_at DESC, id DESC
 LIMIT $6;

-- name: add_version
INSERT INTO versions (dataset_id, version, created_at, actor_id, actor_name, message, item_count,
                      added, changed, removed, last_position)
VALUES ($1, $2, $3, $4, $5, $6, $7, $8, $9, $10, $11);

-- name: list_versions
-- The newest first, from version $2 and time $3 back.
SELECT version, created_at, actor_id, actor_name, message, item_count, added, changed, removed,
       last_position
  FROM versions
 WHERE dataset_id = $1 AND version <= $2 AND created_at <= coalesce($3::timestamptz, 'infinity')
 ORDER BY version DESC
 LIMIT $4;

-- name: forget_dataset
WITH version AS (DELETE FROM versions WHERE dataset_id = $1)
DELETE FROM items WHERE dataset_id = $1;

-- name: end_items
UPDATE items SET until_version = $3
 WHERE dataset_id || id = ANY (ARRAY(SELECT $1::text || unnest($2::text[])))
   AND until_version = 2147483647
RETURNING id, position, created_at;

-- name: find_items
-- The present state of the items with these ids.
SELECT id, input, expected_output, metadata, tags, source_trace_id, source_span_id, status,
       created_at, updated_at
  FROM items
 WHERE dataset_id || id = ANY (ARRAY(SELECT $1::text || unnest($2::text[])))
   AND until_version = 2147483647;

-- name: list_items
-- Pages by key, so a deep page costs the same as the first. It stops at the item that takes the
-- page past $8 bytes. Status 0 is any status.
SELECT * FROM (
    SELECT *, sum(bytes) OVER (ORDER BY position ROWS UNBOUNDED PRECEDING) AS bytes_through FROM (
        SELECT id, input, expected_output, metadata, tags, source_trace_id, source_span_id, status,
               created_at, updated_at, position,
               octet_length(input) + octet_length(expected_output) + octet_length(metadata) AS bytes
          FROM items
         WHERE dataset_id = $1 AND position > $3 AND since_version <= $2 AND until_version > $2
           AND $4::smallint IN (0, status)
           AND ($5::bigint[] IS NULL OR position = ANY ($5))
         ORDER BY position OFFSET $6 LIMIT $7
    ) AS page
) AS sized
 WHERE bytes_through - bytes < $8;

-- name: sample_positions
SELECT ARRAY(
    SELECT position FROM items
     WHERE dataset_id = $1 AND since_version <= $2 AND until_version > $2 AND status = $3
     ORDER BY sha256(int8send($4) || int8send(position))
     LIMIT $5
);
