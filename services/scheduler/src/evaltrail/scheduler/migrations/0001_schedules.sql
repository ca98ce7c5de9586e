-- Each schedule is an entity, and owns its rows of both tables.
CREATE TABLE schedules (
    id                     text COLLATE "C" PRIMARY KEY,
    project_id             text COLLATE "C" NOT NULL,
    dataset_id             text COLLATE "C" NOT NULL,
    name                   text COLLATE "C" NOT NULL,
    -- Null while it is off.
    next_run_at            timestamptz,
    baseline_experiment_id text,
    -- An events.v1.ScheduleDetails.
    details                bytea NOT NULL,
    firing_count           integer NOT NULL DEFAULT 0,
    last_run_at            timestamptz,
    last_run_id            text,
    last_error             text,
    troubles               integer[] NOT NULL DEFAULT '{}',
    created_at             timestamptz NOT NULL
);
-- For list_due_schedules.
CREATE INDEX schedules_by_next_run ON schedules (next_run_at) WHERE next_run_at IS NOT NULL;
-- For list_schedules.
CREATE INDEX schedules_by_age ON schedules (project_id, created_at, id);
CREATE INDEX schedules_by_dataset ON schedules (dataset_id);
-- For list_troubles.
CREATE INDEX schedules_in_trouble ON schedules (id) WHERE troubles <> '{}';

CREATE TABLE firings (
    schedule_id    text COLLATE "C" NOT NULL,
    number         integer NOT NULL,
    due_at         timestamptz,
    fired_at       timestamptz NOT NULL,
    missed_count   bigint NOT NULL,
    missed_times   timestamptz[] NOT NULL,
    -- An api.v1.StartScheduledRunRequest, until its run has started.
    request        bytea,
    run_id         text,
    ended_at       timestamptz,
    is_sound       boolean NOT NULL DEFAULT false,
    is_compared    boolean NOT NULL DEFAULT false,
    has_regressed  boolean NOT NULL DEFAULT false,
    error_count    bigint,
    -- An events.v1.Conclusion.
    conclusion     bytea NOT NULL DEFAULT '',
    has_alert      boolean NOT NULL DEFAULT false,
    -- Set while its alert is to be sent.
    alert_due_at   timestamptz,
    alert_attempts integer NOT NULL DEFAULT 0,
    alert_error    text,
    PRIMARY KEY (schedule_id, number)
);
-- For list_open_firings.
CREATE INDEX firings_open ON firings (schedule_id, number) WHERE ended_at IS NULL;
-- For list_due_alerts.
CREATE INDEX firings_to_alert ON firings (alert_due_at) WHERE alert_due_at IS NOT NULL;
