ALTER TABLE connections
    -- An api.v1.Connection with the limits, API version and prices.
    ADD settings bytea NOT NULL DEFAULT '',
    -- When it last came to lead elsewhere. Outputs from before then are not reused.
    ADD moved_at timestamptz NOT NULL DEFAULT 'epoch';

-- Owned by a project's list of prompts. A deleted version stays, to keep its number taken.
CREATE TABLE prompts (
    id         text COLLATE "C" PRIMARY KEY,
    project_id text COLLATE "C" NOT NULL,
    name       text COLLATE "C" NOT NULL,
    version    integer NOT NULL,
    labels     text[] NOT NULL DEFAULT '{}',
    -- An api.v1.SavedPrompt. Null once it is deleted.
    details    bytea,
    created_at timestamptz NOT NULL,
    UNIQUE (project_id, name, version)
);

-- Owned by a project's list of evaluators.
CREATE TABLE evaluators (
    id         text COLLATE "C" PRIMARY KEY,
    project_id text COLLATE "C" NOT NULL,
    name       text COLLATE "C" NOT NULL,
    version    integer NOT NULL,
    -- An api.v1.Evaluator.
    details    bytea NOT NULL,
    created_at timestamptz NOT NULL,
    UNIQUE (project_id, name)
);

ALTER TABLE runs ADD schedule_id text COLLATE "C";
-- For list_runs of one schedule.
CREATE INDEX runs_by_schedule ON runs (schedule_id) WHERE schedule_id IS NOT NULL;

ALTER TABLE run_states
    ADD stop_cause     smallint NOT NULL DEFAULT 0,
    ADD cost           double precision NOT NULL DEFAULT 0,
    ADD reused_outputs bigint NOT NULL DEFAULT 0,
    -- These two outrank the settings that the run began with. The second is an api.v1.Run.
    ADD max_cost       double precision,
    ADD rescored       bytea,
    ADD rescored_base  text COLLATE "C",
    -- Set if the present or last pass only makes these scores.
    ADD rescoring      text[],
    -- How the making of rows last ended.
    ADD made_status    smallint,
    ADD made_cause     smallint,
    ADD made_error     text;

ALTER TABLE slices
    -- The last one recorded in this attempt.
    ADD batch            integer NOT NULL DEFAULT 0,
    -- Those before the run was last retried or rescored.
    ADD earlier_attempts integer NOT NULL DEFAULT 0;

-- Owned by each run: its stored rows that await more work.
CREATE TABLE pending_rows (
    run_id   text COLLATE "C" NOT NULL,
    position bigint NOT NULL,
    slice    integer NOT NULL,
    -- The scores that it awaits. Null if it awaits a new output.
    names    text[],
    PRIMARY KEY (run_id, position)
);

-- No projection: workers report their calls every second, and so fill it again if it is lost.
CREATE UNLOGGED TABLE permits (
    connection_id text COLLATE "C" PRIMARY KEY,
    ledger        bytea NOT NULL
);
