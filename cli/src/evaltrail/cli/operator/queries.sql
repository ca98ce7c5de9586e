-- name: list_clients
SELECT DISTINCT application_name FROM pg_stat_activity
 WHERE datname = current_database() AND application_name LIKE 'evaltrail-%';

-- name: list_columns
-- And whether each names a row, as its table's primary key does, or else its ids.
SELECT relname, attname,
       coalesce(attnum = ANY (key.conkey), attnotnull AND attname ~ '(^|_)id$')
  FROM pg_class AS own
  JOIN pg_attribute ON attrelid = own.oid AND attnum > 0 AND NOT attisdropped
  LEFT JOIN pg_constraint AS key ON conrelid = own.oid AND contype = 'p'
 WHERE relkind = 'r' AND relnamespace = to_regnamespace($1)
 ORDER BY attnum;

-- name: make_digest_tables
-- A digest leaves out the row's messages with maps.
CREATE TEMPORARY TABLE found_rows (name text, key text, digest bytea, messages bytea[]);
CREATE TEMPORARY TABLE expected_rows (LIKE found_rows, entity text);

-- name: compare_digests
-- A row that is expected and not found is altered if another with its key is found instead. Found
-- rows that stand for none have no entity.
WITH lacking AS (
    SELECT name, key, digest FROM expected_rows EXCEPT ALL SELECT name, key, digest FROM found_rows
), surplus AS (
    SELECT name, key, digest FROM found_rows EXCEPT ALL SELECT name, key, digest FROM expected_rows
)
SELECT name, entity, instead.key IS NOT NULL AS is_altered, key
  FROM (SELECT DISTINCT name, key, entity FROM expected_rows JOIN lacking USING (name, key, digest))
       AS owned
  LEFT JOIN (SELECT DISTINCT name, key FROM surplus) AS instead USING (name, key)
 UNION ALL
SELECT name, NULL, false, key FROM surplus
 WHERE NOT EXISTS (SELECT FROM lacking WHERE (name, key) = (surplus.name, surplus.key));

-- name: compare_messages
SELECT name, entity, key, expected_rows.messages, found_rows.messages
  FROM expected_rows JOIN found_rows USING (name, key, digest)
 WHERE expected_rows.messages <> found_rows.messages;
