-- Owned by a project's catalog.
CREATE TABLE datasets (
    id          text COLLATE "C" PRIMARY KEY,
    project_id  text COLLATE "C" NOT NULL,
    name        text COLLATE "C" NOT NULL,
    description text NOT NULL,
    metadata    text NOT NULL,
    created_at  timestamptz NOT NULL,
    deleted_at  timestamptz,
    -- Those it was created with. A row in `schemas` replaces them.
    input_schema           text NOT NULL,
    expected_output_schema text NOT NULL
);
-- For find_named_dataset.
CREATE UNIQUE INDEX datasets_by_name ON datasets (name, project_id) WHERE deleted_at IS NULL;
-- For list_datasets.
CREATE INDEX datasets_by_age ON datasets (project_id, created_at, id);

-- The rest is owned by each dataset. Version 0 has no row.
CREATE TABLE versions (
    dataset_id    text COLLATE "C" NOT NULL,
    version       integer NOT NULL,
    created_at    timestamptz NOT NULL,
    actor_id      text NOT NULL,
    actor_name    text NOT NULL,
    message       text NOT NULL,
    item_count    bigint NOT NULL,
    added         bigint NOT NULL,
    changed       bigint NOT NULL,
    removed       bigint NOT NULL,
    last_position bigint NOT NULL,
    PRIMARY KEY (dataset_id, version)
);

CREATE TABLE schemas (
    dataset_id             text COLLATE "C" PRIMARY KEY,
    input_schema           text NOT NULL,
    expected_output_schema text NOT NULL
);

CREATE TABLE labels (
    dataset_id text COLLATE "C" NOT NULL,
    label      text COLLATE "C" NOT NULL,
    version    integer NOT NULL,
    PRIMARY KEY (dataset_id, label)
);

-- One row for each state of an item, which holds from since_version up to before until_version.
-- JSON is kept as text: jsonb would reorder keys and refuse \u0000.
CREATE TABLE items (
    position        bigint NOT NULL,
    created_at      timestamptz NOT NULL,
    updated_at      timestamptz NOT NULL,
    since_version   integer NOT NULL,
    until_version   integer NOT NULL DEFAULT 2147483647,
    status          smallint NOT NULL,
    dataset_id      text COLLATE "C" NOT NULL,
    id              text COLLATE "C" NOT NULL,
    input           text NOT NULL,
    expected_output text NOT NULL,
    metadata        text NOT NULL,
    tags            text[],
    source_trace_id text,
    source_span_id  text
);
-- For list_items.
CREATE INDEX items_in_order ON items (dataset_id, position, until_version, since_version);
-- For finding items by id. With dataset_id as a column of its own, the planner could take the
-- index above for a dataset that it has no statistics on, and read every item to find one.
CREATE INDEX items_by_id ON items ((dataset_id || id), until_version);
