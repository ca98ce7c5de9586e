-- name: lock_ledger
-- With the database's clock, which every replica shares.
INSERT INTO permits (connection_id, ledger) VALUES ($1, '')
    ON CONFLICT (connection_id) DO UPDATE SET ledger = permits.ledger
RETURNING ledger, extract(epoch FROM clock_timestamp())::double precision;

-- name: save_ledger
UPDATE permits SET ledger = $2 WHERE connection_id = $1;
