-- These three are projected from the stream of spans, up to this sequence.
CREATE TABLE intake (position bigint NOT NULL);
INSERT INTO intake VALUES (0);

CREATE TABLE spans (
    trace_id      text COLLATE "C" NOT NULL,
    project_id    text COLLATE "C" NOT NULL,
    span_id       text COLLATE "C" NOT NULL,
    is_root       boolean NOT NULL,
    is_error      boolean NOT NULL,
    is_model      boolean NOT NULL,
    start_time    timestamptz NOT NULL,
    end_time      timestamptz NOT NULL,
    received_at   timestamptz NOT NULL,
    name          text NOT NULL,
    model         text,
    input_tokens  bigint,
    output_tokens bigint,
    -- A JSON array.
    tags          text,
    environment   text,
    session_id    text,
    user_id       text,
    experiment_id text,
    alias         text COLLATE "C",
    input         text NOT NULL,
    output        text NOT NULL,
    -- An api.v1.Span without its input and output.
    details       bytea NOT NULL,
    PRIMARY KEY (trace_id, project_id, span_id)
);
-- For find_spans.
CREATE INDEX spans_by_alias ON spans (alias) WHERE alias IS NOT NULL;

CREATE TABLE traces (
    trace_id       text COLLATE "C" NOT NULL,
    project_id     text COLLATE "C" NOT NULL,
    name           text NOT NULL,
    start_time     timestamptz NOT NULL,
    end_time       timestamptz NOT NULL,
    -- When its first span came.
    received_at    timestamptz NOT NULL,
    span_count     bigint NOT NULL,
    error_count    bigint NOT NULL,
    input_tokens   bigint NOT NULL,
    output_tokens  bigint NOT NULL,
    models         text[] NOT NULL,
    tags           text[] NOT NULL,
    environment    text,
    session_id     text,
    user_id        text,
    experiment_id  text,
    input_span_id  text COLLATE "C",
    output_span_id text COLLATE "C",
    PRIMARY KEY (trace_id, project_id)
) WITH (fillfactor = 80);
-- For list_traces.
CREATE INDEX traces_by_time ON traces (project_id, start_time, trace_id);
-- For expire_traces.
CREATE INDEX traces_by_age ON traces (received_at);

-- Owned by a project's list of scores.
CREATE TABLE scores (
    project_id text COLLATE "C" NOT NULL,
    id         text COLLATE "C" NOT NULL,
    trace_id   text COLLATE "C",
    subject    text COLLATE "C",
    name       text,
    created_at timestamptz NOT NULL,
    -- An api.v1.TraceScore.
    details    bytea NOT NULL,
    PRIMARY KEY (project_id, id)
);
-- For list_scores.
CREATE INDEX scores_by_trace ON scores (trace_id);
CREATE INDEX scores_by_subject ON scores (subject) WHERE subject IS NOT NULL;
CREATE INDEX scores_by_age ON scores (project_id, created_at, id);

-- No projections: the new traces that live evaluators have yet to see, and their counts this hour.
CREATE TABLE unjudged (
    project_id text COLLATE "C" NOT NULL,
    trace_id   text COLLATE "C" NOT NULL,
    due_at     timestamptz NOT NULL,
    PRIMARY KEY (project_id, trace_id)
);
CREATE TABLE live_counts (
    evaluator_id text COLLATE "C" PRIMARY KEY,
    hour         timestamptz NOT NULL,
    count        integer NOT NULL
);
