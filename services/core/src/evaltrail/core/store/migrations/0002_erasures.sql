ALTER TABLE entities
    -- The revision of its last erasure.
    ADD erased_revision bigint NOT NULL DEFAULT 0,
    -- All of its content is gone, and it takes no more commands.
    ADD is_erased       boolean NOT NULL DEFAULT false;
-- For list_unswept.
CREATE INDEX entities_erased ON entities (kind, id) WHERE erased_revision > 0;

-- No projection: the erasures whose messages have been deleted. If it is lost they are looked for again.
CREATE TABLE sweeps (
    kind     text COLLATE "C" NOT NULL,
    id       text COLLATE "C" NOT NULL,
    revision bigint NOT NULL,
    PRIMARY KEY (kind, id)
);
