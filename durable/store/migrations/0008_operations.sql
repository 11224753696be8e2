-- sweeps   how far the workers have got through a table that they prune, and when they go on

CREATE TABLE durable.sweeps (
    name text PRIMARY KEY,
    due_at timestamptz NOT NULL,
    lapped_at timestamptz NOT NULL,   -- when it last began from the table's first row
    kept bigint NOT NULL DEFAULT 0,   -- the rows that it left behind in that lap
    fresh bigint NOT NULL DEFAULT 0,  -- the rows that it has met for the first time since then
    position text                     -- the last key that it has dealt with
);

ALTER TABLE durable.workers ADD COLUMN fires_timers boolean NOT NULL DEFAULT false;

CREATE INDEX consumptions_event ON durable.consumptions (event_id);

-- It is immutable because the time in an origin is always written with its offset.
CREATE FUNCTION durable.hears_since(origin text, created_at timestamptz) RETURNS timestamptz
LANGUAGE sql IMMUTABLE AS $$SELECT coalesce((origin::json ->> 'since')::timestamptz, created_at)$$;

-- Only a failure writes to these two. They name no other column of an ending, or every ending
-- would have to write to every index.
CREATE INDEX instances_retryable
    ON durable.instances (version_id, owner, durable.hears_since(origin, created_at))
    WHERE failure_code NOT IN ('ended_by_graph', 'step_limit_exceeded');
CREATE INDEX instances_uncompensated ON durable.instances (id)
    WHERE failure_code = 'compensation_failed';
