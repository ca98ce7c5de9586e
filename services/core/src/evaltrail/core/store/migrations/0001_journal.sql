-- How far each entity has been applied. A command locks its entity's row.
CREATE TABLE entities (
    kind     text COLLATE "C" NOT NULL,
    id       text COLLATE "C" NOT NULL,
    revision bigint NOT NULL DEFAULT 0,
    sequence bigint NOT NULL DEFAULT 0,
    digest   bytea NOT NULL DEFAULT '',
    time     timestamptz NOT NULL DEFAULT 'epoch',
    damage   text,
    PRIMARY KEY (kind, id)
) WITH (fillfactor = 50);
-- For read_progress.
CREATE INDEX entities_halted ON entities (kind, id) WHERE damage IS NOT NULL;

-- Every applied envelope. The follower looks for gaps in it.
CREATE TABLE envelopes (
    sequence    bigint PRIMARY KEY,
    entity      text COLLATE "C" NOT NULL,
    receipt_key bytea,
    receipt     bytea
);
-- For forget_entity.
CREATE INDEX envelopes_by_entity ON envelopes (entity);
-- For find_receipt.
CREATE INDEX envelopes_by_receipt ON envelopes (receipt_key) WHERE receipt_key IS NOT NULL;

CREATE TABLE audit_events (
    id          text COLLATE "C" NOT NULL,
    time        timestamptz NOT NULL,
    entity      text COLLATE "C" NOT NULL,
    type        text NOT NULL,
    actor_id    text NOT NULL,
    actor_name  text NOT NULL,
    target_type text NOT NULL,
    target_id   text COLLATE "C" NOT NULL,
    project_id  text NOT NULL,
    request_id  text NOT NULL,
    summary     text NOT NULL,
    PRIMARY KEY (time, id)
);
-- For list_audit_events about one thing.
CREATE INDEX audit_events_by_target ON audit_events (target_id, time, id);
-- For forget_entity.
CREATE INDEX audit_events_by_entity ON audit_events (entity);

-- Every envelope up to this sequence is applied, or belongs to a halted entity.
CREATE TABLE follower (position bigint NOT NULL);
INSERT INTO follower VALUES (0);
