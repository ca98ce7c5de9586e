-- name: add_prompt
INSERT INTO prompts (id, project_id, name, version, details, created_at) VALUES ($1, $2, $3, $4, $5, $6);

-- name: label_prompt
-- The version $3 gets exactly the labels $4, and the others lose them.
UPDATE prompts
   SET labels = CASE WHEN version = $3 THEN $4
                     ELSE ARRAY(SELECT label FROM unnest(labels) AS label WHERE label <> ALL ($4)) END
 WHERE project_id = $1 AND name = $2 AND (version = $3 OR labels && $4::text[]);

-- name: delete_prompt
UPDATE prompts SET details = NULL, labels = '{}' WHERE id = $1;

-- name: forget_prompts
DELETE FROM prompts WHERE project_id = $1;

-- name: next_prompt_version
SELECT coalesce(max(version), 0) + 1 FROM prompts WHERE project_id = $1 AND name = $2;

-- name: find_prompt
SELECT id, project_id, name, version, labels, details, created_at
  FROM prompts WHERE id = $1 AND details IS NOT NULL;

-- name: list_prompts
-- Those with the label $3 and the version $4. With $5, only the newest of each name.
SELECT id, project_id, name, version, labels, details, created_at
  FROM prompts AS own
 WHERE ($1::text IS NULL OR project_id = $1) AND details IS NOT NULL
   AND ($2::text = '' OR name = $2)
   AND ($3::text = '' OR $3 = ANY (labels))
   AND ($4::integer = 0 OR version = $4)
   AND NOT ($5 AND EXISTS (SELECT FROM prompts
                            WHERE project_id = own.project_id AND name = own.name
                              AND version > own.version AND details IS NOT NULL))
   AND ($6::text IS NULL OR (name, -version, id) > ($6, -$7::integer, $8))
 ORDER BY name, version DESC, id
 LIMIT $9;
