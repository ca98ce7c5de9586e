-- name: add_dataset
INSERT INTO datasets (id, project_id, name, description, metadata, input_schema,
                      expected_output_schema, created_at)
VALUES ($1, $2, $3, $4, $5, $6, $7, $8);

-- name: update_dataset
UPDATE datasets SET name = $2, description = $3, metadata = $4 WHERE id = $1;

-- name: set_deleted_at
UPDATE datasets SET deleted_at = $2, erase_at = $3 WHERE id = $1;

-- name: erase_datasets
UPDATE datasets
   SET erased_at = $2, deleted_at = coalesce(deleted_at, $2), description = '', metadata = '', input_schema = '',
       expected_output_schema = ''
 WHERE id = ANY ($1::text[]);

-- name: list_searchable
SELECT id, name FROM datasets WHERE ($1::text IS NULL OR project_id = $1) AND id > $2 AND erased_at IS NULL ORDER BY id;

-- name: forget_catalog
DELETE FROM datasets WHERE project_id = $1;

-- name: find_dataset
SELECT id, project_id, name, created_at, deleted_at FROM datasets WHERE id = $1 AND erased_at IS NULL;

-- name: find_named_dataset
SELECT id FROM datasets WHERE name = $2 AND project_id = $1 AND deleted_at IS NULL;

-- name: list_datasets
SELECT id, project_id, name, description, metadata, created_at, erase_at, newest.version, newest.item_count,
       coalesce(schemas.input_schema, datasets.input_schema) AS input_schema,
       coalesce(schemas.expected_output_schema, datasets.expected_output_schema)
           AS expected_output_schema
  FROM datasets
  LEFT JOIN schemas ON dataset_id = id
  LEFT JOIN LATERAL (
       SELECT version, item_count FROM versions
        WHERE dataset_id = datasets.id ORDER BY version DESC LIMIT 1
       ) AS newest ON true
 WHERE ($1::text IS NULL AND (deleted_at IS NOT NULL) = $7 AND erased_at IS NULL OR id = $1)
   AND ($2::text IS NULL OR project_id = $2)
   AND ($3::text = '' OR name = $3)
   AND ($4::timestamptz IS NULL OR (created_at, id) < ($4, $5))
 ORDER BY created_at DESC, id DESC
 LIMIT $6;

-- name: forget_dataset
WITH version AS (DELETE FROM versions WHERE dataset_id = $1),
     schema AS (DELETE FROM schemas WHERE dataset_id = $1),
     label AS (DELETE FROM labels WHERE dataset_id = $1)
DELETE FROM items WHERE dataset_id = $1;

-- name: read_state
-- What a command on items needs to know.
SELECT coalesce(newest.version, 0), coalesce(newest.item_count, 0),
       coalesce(schemas.input_schema, datasets.input_schema),
       coalesce(schemas.expected_output_schema, datasets.expected_output_schema)
  FROM datasets
  LEFT JOIN schemas ON dataset_id = id
  LEFT JOIN LATERAL (
       SELECT version, item_count FROM versions WHERE dataset_id = $1 ORDER BY version DESC LIMIT 1
       ) AS newest ON true
 WHERE id = $1;

-- name: set_schemas
INSERT INTO schemas (dataset_id, input_schema, expected_output_schema) VALUES ($1, $2, $3)
    ON CONFLICT (dataset_id) DO UPDATE SET input_schema = $2, expected_output_schema = $3;

-- name: set_label
INSERT INTO labels (dataset_id, label, version) VALUES ($1, $2, $3)
    ON CONFLICT (dataset_id, label) DO UPDATE SET version = $3;

-- name: remove_label
DELETE FROM labels WHERE dataset_id = $1 AND label = $2;

-- name: list_labels
SELECT label, version FROM labels WHERE dataset_id = $1 ORDER BY label;

-- name: add_version
-- With no $11, the last position stays.
INSERT INTO versions (dataset_id, version, created_at, actor_id, actor_name, message, item_count,
                      added, changed, removed, last_position)
VALUES ($1, $2, $3, $4, $5, $6, $7, $8, $9, $10,
        coalesce($11::bigint,
                 (SELECT last_position FROM versions WHERE dataset_id = $1 ORDER BY version DESC LIMIT 1),
                 0));

-- name: list_versions
-- The newest first, from version $2 and time $3 back.
SELECT version, created_at, actor_id, actor_name, message, item_count, added, changed, removed,
       last_position
  FROM versions
 WHERE dataset_id = $1 AND version <= $2 AND created_at <= coalesce($3::timestamptz, 'infinity')
 ORDER BY version DESC
 LIMIT $4;

-- name: end_items
UPDATE items SET until_version = $3
 WHERE dataset_id || id = ANY (ARRAY(SELECT $1::text || unnest($2::text[])))
   AND until_version = 2147483647
RETURNING id, position, created_at;

-- name: set_status
WITH ended AS (
    UPDATE items SET until_version = $3
     WHERE dataset_id || id = ANY (ARRAY(SELECT $1::text || unnest($2::text[])))
       AND until_version = 2147483647
    RETURNING *
)
INSERT INTO items (since_version, updated_at, status, position, created_at, dataset_id, id, input,
                   expected_output, metadata, tags, source_trace_id, source_span_id)
SELECT $3, $4, $5, position, created_at, dataset_id, id, input, expected_output, metadata, tags,
       source_trace_id, source_span_id
  FROM ended;

-- name: restore_items
-- Version $3 gets the states of version $2. Those that both have are left alone.
WITH ended AS (
    UPDATE items SET until_version = $3
     WHERE dataset_id = $1 AND since_version > $2 AND until_version = 2147483647
)
INSERT INTO items (since_version, updated_at, status, position, created_at, dataset_id, id, input,
                   expected_output, metadata, tags, source_trace_id, source_span_id)
SELECT $3, $4, status, position, created_at, dataset_id, id, input, expected_output, metadata, tags,
       source_trace_id, source_span_id
  FROM items
 WHERE dataset_id = $1 AND since_version <= $2 AND until_version > $2 AND until_version < $3;

-- name: find_item_places
-- An id that was deleted and added again has several.
SELECT id, position, bool_or(until_version = 2147483647 AND status = $3) AS is_active FROM items
 WHERE dataset_id || id = ANY (ARRAY(SELECT $1::text || unnest($2::text[])))
 GROUP BY id, position ORDER BY position;

-- name: find_last_erasure
SELECT max(time) FROM audit_events WHERE target_id = $1 AND type = 'ItemsErased';

-- name: erase_items
-- Each version's count loses those of the items that had the status $3 in it.
WITH gone AS (
    DELETE FROM items WHERE dataset_id = $1 AND position = ANY ($2::bigint[])
    RETURNING since_version, until_version, status
), steps AS (
    SELECT version, sum(step) AS step
      FROM gone, LATERAL (VALUES (since_version, 1), (until_version, -1)) AS edge (version, step)
     WHERE status = $3 GROUP BY version
), losses AS (
    SELECT version, sum(step) OVER (ORDER BY version) AS lost
      FROM versions LEFT JOIN steps USING (version) WHERE dataset_id = $1
)
UPDATE versions SET item_count = item_count - lost
  FROM losses WHERE dataset_id = $1 AND versions.version = losses.version AND lost > 0;

-- name: find_items
-- The present state of the items with these ids.
SELECT id, input, expected_output, metadata, tags, source_trace_id, source_span_id, status
  FROM items
 WHERE dataset_id || id = ANY (ARRAY(SELECT $1::text || unnest($2::text[])))
   AND until_version = 2147483647;

-- name: find_items_anywhere
-- In the dataset $1, or else in all of the project $2, at the version $4.
SELECT found.*, datasets.id AS dataset_id, name
  FROM datasets
 CROSS JOIN LATERAL (
        SELECT id, input, expected_output, metadata, tags, source_trace_id, source_span_id, status,
               created_at, updated_at
          FROM items
         WHERE dataset_id || id = ANY (ARRAY(SELECT datasets.id || unnest($3::text[])))
           AND until_version > $4 AND since_version <= $4
        OFFSET 0
       ) AS found
 WHERE deleted_at IS NULL AND ($1::text = '' OR datasets.id = $1) AND ($1 <> '' OR project_id = $2);

-- name: list_items
-- Pages by key, so a deep page costs the same as the first. Status 0 is any status.
SELECT id, input, expected_output, metadata, tags, source_trace_id, source_span_id, status,
       created_at, updated_at, position,
       octet_length(input) + octet_length(expected_output) + octet_length(metadata) AS bytes
  FROM items
 WHERE dataset_id = $1 AND position > $6 AND since_version <= $2 AND until_version > $2
   AND $3::smallint IN (0, status)
   AND ($4::text[] IS NULL OR tags @> $4)
   AND ($5::text[] IS NULL
        OR lower(concat(id, input, expected_output, metadata, tags) COLLATE "C") LIKE ALL ($5))
 ORDER BY position LIMIT $7;

-- name: pick_items
-- The items at the positions $3, in that order. Their `position` counts on from $4.
SELECT id, input, expected_output, metadata, tags, source_trace_id, source_span_id, status,
       created_at, updated_at, $4 + rank AS position,
       octet_length(input) + octet_length(expected_output) + octet_length(metadata) AS bytes
  FROM unnest($3::bigint[]) WITH ORDINALITY AS wanted (place, rank)
 CROSS JOIN LATERAL (
        SELECT * FROM items
         WHERE dataset_id = $1 AND position = place AND since_version <= $2 AND until_version > $2
         LIMIT 1
       ) AS found
 ORDER BY rank;

-- name: count_tagged
SELECT count(*) FROM items
 WHERE dataset_id = $1 AND since_version <= $2 AND until_version > $2 AND status = $3
   AND tags @> $4;

-- name: sample_positions
SELECT ARRAY(
    SELECT position FROM items
     WHERE dataset_id = $1 AND since_version <= $2 AND until_version > $2 AND status = $3
       AND ($4::text[] IS NULL OR tags @> $4)
     ORDER BY sha256(int8send($5) || int8send(position))
     LIMIT $6
);

-- name: skip_items
-- The position of the last of the first $5 items. Null if there are fewer.
SELECT position FROM items
 WHERE dataset_id = $1 AND since_version <= $2 AND until_version > $2 AND status = $3
   AND ($4::text[] IS NULL OR tags @> $4)
 ORDER BY position OFFSET $5::bigint - 1 LIMIT 1;

-- name: list_touched
-- The positions of the states that began or ended after version $2, up to $3. At most $4 of them.
SELECT ARRAY(
    SELECT generate_series(
        (SELECT coalesce(max(last_position), 0) + 1 FROM versions WHERE dataset_id = $1 AND version = $2),
        (SELECT last_position FROM versions WHERE dataset_id = $1 AND version = $3))
     UNION ALL
    SELECT position FROM items
     WHERE dataset_id = $1 AND until_version > $2 AND until_version <= $3 AND until_version < 2147483647
     UNION ALL
    SELECT position FROM items
     WHERE dataset_id = $1 AND since_version > $2 AND since_version <= $3 AND updated_at <> created_at
     LIMIT $4
);

-- name: differences
-- From version $2 to $3, among items of status $4 (0 is any). A state that only one version has
-- is looked up by id in the other. A change is listed once, from its state in $3.
-- Only the positions $5 are looked at, if they are given.
SELECT own.id, own.input, own.expected_output, own.metadata, own.tags, own.source_trace_id,
       own.source_span_id, own.status, own.created_at, own.updated_at,
       other.id, other.input, other.expected_output, other.metadata, other.tags,
       other.source_trace_id, other.source_span_id, other.status, other.created_at, other.updated_at,
       own.position, side.is_after, other.id IS NOT NULL AS is_in_both,
       octet_length(own.input) + octet_length(own.expected_output) + octet_length(own.metadata)
       + coalesce(octet_length(other.input) + octet_length(other.expected_output)
                  + octet_length(other.metadata), 0) AS bytes
  FROM items AS own
 CROSS JOIN LATERAL (SELECT own.since_version <= $3 AND own.until_version > $3 AS is_after) AS side
  LEFT JOIN LATERAL (
       SELECT * FROM items
        WHERE dataset_id || id = $1 || own.id
          AND until_version > CASE WHEN side.is_after THEN $2 ELSE $3 END
        ORDER BY until_version LIMIT 1
       ) AS other
       ON other.since_version <= CASE WHEN side.is_after THEN $2 ELSE $3 END
          AND $4::smallint IN (0, other.status)
 WHERE own.dataset_id = $1 AND own.position > $6 AND $4 IN (0, own.status)
   AND ($5::bigint[] IS NULL OR own.position = ANY ($5))
   AND side.is_after <> (own.since_version <= $2 AND own.until_version > $2)
   AND (other.id IS NULL OR side.is_after AND
        (own.input, own.expected_output, own.metadata, coalesce(own.tags, '{}'),
         own.source_trace_id, own.source_span_id, own.status) IS DISTINCT FROM
        (other.input, other.expected_output, other.metadata, coalesce(other.tags, '{}'),
         other.source_trace_id, other.source_span_id, other.status))
 ORDER BY own.position LIMIT $7;

-- name: item_history
-- Each version that began or ended a state of the item. Positions rise as versions fall.
SELECT state.id, state.input, state.expected_output, state.metadata, state.tags,
       state.source_trace_id, state.source_span_id, state.status, state.created_at, state.updated_at,
       (SELECT status FROM items WHERE dataset_id || id = $1 || $2 AND until_version = version)
           AS earlier_status,
       version, versions.created_at AS changed_at, actor_id, actor_name, message,
       2147483647 - version AS position,
       coalesce(octet_length(state.input) + octet_length(state.expected_output)
                + octet_length(state.metadata), 0) AS bytes
  FROM versions
  LEFT JOIN LATERAL (
       SELECT * FROM items WHERE dataset_id || id = $1 || $2 AND until_version > version
        ORDER BY until_version LIMIT 1
       ) AS state ON state.since_version = version
 WHERE versions.dataset_id = $1 AND version < 2147483647 - $3::bigint
   AND version = ANY (ARRAY(
       SELECT unnest(ARRAY[since_version, until_version]) FROM items
        WHERE dataset_id || id = $1::text || $2::text))
 ORDER BY version DESC LIMIT $4;
