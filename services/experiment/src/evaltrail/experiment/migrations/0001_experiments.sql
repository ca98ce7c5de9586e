-- Owned by a project's catalog.
CREATE TABLE experiments (
    id                 text COLLATE "C" PRIMARY KEY,
    project_id         text COLLATE "C" NOT NULL,
    name               text COLLATE "C" NOT NULL,
    source             smallint NOT NULL,
    dataset_id         text COLLATE "C",
    dataset_version    integer,
    base_experiment_id text COLLATE "C",
    branch             text,
    -- An api.v1.Experiment with the fields that no query looks into.
    details            bytea NOT NULL,
    created_at         timestamptz NOT NULL,
    deleted_at         timestamptz
);
-- For find_named_experiment and find_numbered_names.
CREATE UNIQUE INDEX experiments_by_name ON experiments (name, project_id) WHERE deleted_at IS NULL;
-- For list_experiments and choose_base.
CREATE INDEX experiments_by_age ON experiments (project_id, created_at, id);
-- For list_experiments of one dataset.
CREATE INDEX experiments_by_dataset ON experiments (dataset_id, created_at, id);

CREATE TABLE runs (
    id            text COLLATE "C" PRIMARY KEY,
    dataset_id    text COLLATE "C" NOT NULL,
    number        integer NOT NULL,
    connection_id text COLLATE "C" NOT NULL,
    item_count    bigint NOT NULL,
    slice_count   integer NOT NULL,
    -- An api.v1.Run with the model, prompt and other settings.
    details       bytea NOT NULL
);
-- For next_run_number.
CREATE INDEX runs_by_dataset ON runs (dataset_id, number);

-- Owned by each experiment.
CREATE TABLE tallies (
    experiment_id text COLLATE "C" PRIMARY KEY,
    row_count     bigint NOT NULL,
    error_count   bigint NOT NULL,
    -- The revision at which the rows last changed.
    revision      bigint NOT NULL
) WITH (fillfactor = 50);

-- JSON is kept as text: jsonb would reorder keys and refuse \u0000. What a summary reads comes first.
CREATE TABLE rows (
    position        bigint NOT NULL,
    -- Hashes of the input and of the expected output as JSON values. The second is 0 for none.
    input_key       bigint NOT NULL,
    expected_key    bigint NOT NULL,
    failed          boolean NOT NULL,
    experiment_id   text COLLATE "C" NOT NULL,
    id              text COLLATE "C" NOT NULL,
    scores          text NOT NULL,
    metrics         text NOT NULL,
    failed_scores   text[],
    dataset_item_id text COLLATE "C",
    input           text NOT NULL,
    output          text NOT NULL,
    expected        text NOT NULL,
    error           text NOT NULL,
    metadata        text NOT NULL,
    tags            text[],
    trace_id        text,
    span_id         text,
    -- An api.v1.Row with the score details and comments.
    notes           bytea,
    -- An events.v1.Review if the row has feedback, which the other columns then include.
    review          bytea
);
-- For list_rows and read_measures.
CREATE INDEX rows_in_order ON rows (experiment_id, position);
-- For take_rows and find_row_ids. With experiment_id as a column of its own, the planner could take
-- the index above for an experiment that it has no statistics on, and read every row to find one.
CREATE INDEX rows_by_id ON rows ((experiment_id || id));

-- A run without a row here is pending.
CREATE TABLE run_states (
    run_id              text COLLATE "C" PRIMARY KEY,
    status              smallint NOT NULL,
    error               text,
    ended_at            timestamptz,
    skipped_comparisons bigint NOT NULL DEFAULT 0
);

CREATE TABLE slices (
    run_id   text COLLATE "C" NOT NULL,
    index    integer NOT NULL,
    attempt  integer NOT NULL,
    finished boolean NOT NULL DEFAULT false,
    PRIMARY KEY (run_id, index)
);

-- Owned by a project's list of connections.
CREATE TABLE connections (
    id             text COLLATE "C" PRIMARY KEY,
    project_id     text COLLATE "C" NOT NULL,
    name           text COLLATE "C" NOT NULL,
    provider       smallint NOT NULL,
    base_url       text NOT NULL,
    sealed_secrets bytea NOT NULL,
    created_at     timestamptz NOT NULL,
    UNIQUE (project_id, name)
);
