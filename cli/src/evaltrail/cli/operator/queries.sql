-- name: list_clients
SELECT DISTINCT application_name FROM pg_stat_activity
 WHERE datname = current_database() AND application_name LIKE 'evaltrail-%';

-- name: list_tables
-- With the columns that name a row: its primary key, or else its ids.
SELECT relname,
       ARRAY(SELECT quote_ident(attname) FROM pg_attribute
              WHERE attrelid = own.oid AND attnum > 0
                AND coalesce(attnum = ANY (key.conkey), attnotnull AND attname ~ '(^|_)id$')
              ORDER BY attnum)
  FROM pg_class AS own
  LEFT JOIN pg_constraint AS key ON conrelid = own.oid AND contype = 'p'
 WHERE relkind = 'r' AND relnamespace = to_regnamespace($1);

-- name: make_digest_tables
CREATE TEMPORARY TABLE found_rows (name text, key text, digest bytea);
CREATE TEMPORARY TABLE expected_rows (name text, key text, digest bytea, entity text);

-- name: compare_rows
-- A row that is expected and not found is altered if another with its key is found instead. Found
-- rows that stand for none have no entity.
WITH lacking AS (
    SELECT name, key, digest FROM expected_rows EXCEPT ALL TABLE found_rows
), surplus AS (
    TABLE found_rows EXCEPT ALL SELECT name, key, digest FROM expected_rows
), differences AS (
    SELECT name, key, entity, instead.key IS NOT NULL AS is_altered
      FROM (SELECT DISTINCT * FROM expected_rows JOIN lacking USING (name, key, digest)) AS owned
      LEFT JOIN (SELECT DISTINCT name, key FROM surplus) AS instead USING (name, key)
     UNION ALL
    SELECT name, key, NULL, false FROM surplus
     WHERE NOT EXISTS (SELECT FROM lacking WHERE (name, key) = (surplus.name, surplus.key))
)
SELECT name, entity, is_altered, count(*), min(key) FROM differences
 GROUP BY name, entity, is_altered ORDER BY entity, name, is_altered;
