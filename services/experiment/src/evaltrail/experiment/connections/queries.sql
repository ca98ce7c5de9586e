-- name: add_connection
INSERT INTO connections (id, name, base_url, sealed_secrets, settings, created_at, project_id, provider)
VALUES ($1, $2, $3, $4, $5, $6, $7, $8);

-- name: update_connection
UPDATE connections
   SET name = $2, base_url = $3, sealed_secrets = $4, settings = $5, moved_at = coalesce($6, moved_at)
 WHERE id = $1;

-- name: delete_connection
DELETE FROM connections WHERE id = $1;

-- name: forget_connections
DELETE FROM connections WHERE project_id = $1;

-- name: find_connection
SELECT id, project_id, name, provider, base_url, settings, created_at, sealed_secrets
  FROM connections WHERE id = $1;

-- name: list_connections
SELECT id, project_id, name, provider, base_url, settings, created_at
  FROM connections
 WHERE ($1::text IS NULL OR project_id = $1)
   AND ($2::text = '' OR name = $2)
   AND ($3::text IS NULL OR (name, id) > ($3, $4))
 ORDER BY name, id
 LIMIT $5;

-- name: list_sealed_connections
SELECT id, sealed_secrets FROM connections;
