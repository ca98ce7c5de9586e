-- name: save_evaluator
INSERT INTO evaluators (id, project_id, name, version, details, created_at) VALUES ($1, $2, $3, $4, $5, $6)
    ON CONFLICT (id) DO UPDATE SET name = $3, version = $4, details = $5;

-- name: delete_evaluator
DELETE FROM evaluators WHERE id = $1;

-- name: forget_evaluators
DELETE FROM evaluators WHERE project_id = $1;

-- name: find_evaluator
SELECT id, project_id, name, version, details, created_at FROM evaluators WHERE id = $1;

-- name: list_evaluators
SELECT id, project_id, name, version, details, created_at
  FROM evaluators
 WHERE ($1::text IS NULL OR project_id = $1)
   AND ($2::text = '' OR name = $2)
   AND ($3::text IS NULL OR (name, id) > ($3, $4))
 ORDER BY name, id
 LIMIT $5;
