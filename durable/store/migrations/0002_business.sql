-- paused_owners   tenants whose instances no worker may claim
-- outbox          what must reach the outside at least once: lifecycle events and webhooks
-- subscriptions   the lifecycle events that some worker has ever listened to
-- terminations    terminated instances that no worker has yet put in its traces and metrics

CREATE TABLE durable.paused_owners (
    owner text COLLATE "C" PRIMARY KEY
);

-- A courier takes a row by pushing its due_at ahead, and keeps pushing while it works.
CREATE TABLE durable.outbox (
    id uuid PRIMARY KEY DEFAULT gen_random_uuid(),
    instance_id uuid NOT NULL,
    created_at timestamptz NOT NULL DEFAULT durable.now(),
    due_at timestamptz NOT NULL DEFAULT durable.now(),
    attempts integer NOT NULL DEFAULT 0,
    topic text COLLATE "C" NOT NULL,
    last_error text,
    payload text NOT NULL
) WITH (autovacuum_vacuum_scale_factor = 0.02, autovacuum_vacuum_cost_delay = 0);
CREATE INDEX outbox_due ON durable.outbox (topic, due_at);

CREATE TABLE durable.subscriptions (
    topic text COLLATE "C" PRIMARY KEY
);

-- Not messages in the outbox: those are owed to someone, and these only while telemetry is on.
CREATE TABLE durable.terminations (
    instance_id uuid PRIMARY KEY
);
