-- For searches and the overview. An instance that starts on time and completes enters none of
-- these indexes, and its ending still changes no indexed column.

ALTER TABLE durable.instances ADD COLUMN stopped_at timestamptz
    GENERATED ALWAYS AS (CASE WHEN status <> 'completed' THEN ended_at END) STORED;
CREATE INDEX instances_failed_at ON durable.instances (stopped_at) WHERE failure_code IS NOT NULL;
CREATE INDEX instances_cancelled ON durable.instances (id)
    WHERE stopped_at IS NOT NULL AND failure_code IS NULL;

-- An id holds the time on its starter's clock, which lets the primary key serve a search by time.
-- An instance is astray if the database's clock said otherwise.
CREATE FUNCTION durable.astray(id uuid, created_at timestamptz) RETURNS boolean
LANGUAGE sql IMMUTABLE AS $$
SELECT abs(
    date_part('epoch', created_at - timestamptz 'epoch')
    - ('x' || encode(uuid_send(id), 'hex'))::bit(48)::bigint / 1000::float8
) > 60
$$;
CREATE INDEX instances_astray ON durable.instances (id, created_at)
    WHERE durable.astray(id, created_at);
