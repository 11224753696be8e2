-- definitions, versions   what can run
-- instances               one row for each run, written when it starts and when it ends
-- queue                   one narrow row for each live instance: its lock, its fence, its turn
-- history, snapshots      what happened, and a state that bounds how much of it a claim reads
-- waits                   what a sleeping instance should be woken for
-- events, deliveries      what was sent, and what nobody has yet been woken for
-- consumptions            which instance has taken which event
-- markers, checkpoints    what ctx.once and ctx.progress recorded
-- workers                 one lease for each process
-- recovery                when the server was first found to be back from a crash or a failover
-- codec                   the name of the codec that payloads must go through, if there is one
--
-- An owner of '' is the whole application. Payloads are JSON kept as text, because jsonb refuses
-- \u0000 and rewrites numbers. One that has been through a codec begins with "!".

-- The one source of time for deadlines. Tests replace it to skip ahead.
CREATE FUNCTION durable.now() RETURNS timestamptz
LANGUAGE sql STABLE AS 'SELECT statement_timestamp()';

CREATE TABLE durable.definitions (
    id bigint GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
    owner text NOT NULL,
    key text NOT NULL,
    status text NOT NULL CHECK (status IN ('draft', 'active', 'retired')),
    version_id bigint,
    created_at timestamptz NOT NULL DEFAULT durable.now(),
    UNIQUE (key, owner)
);

CREATE TABLE durable.versions (
    id bigint GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
    definition_id bigint NOT NULL REFERENCES durable.definitions ON DELETE CASCADE,
    number integer NOT NULL,
    status text NOT NULL CHECK (status IN ('draft', 'published', 'superseded')),
    subject_type text,
    graph text NOT NULL,
    checksum text NOT NULL,
    published_by text,
    created_at timestamptz NOT NULL DEFAULT durable.now(),
    UNIQUE (definition_id, number)
);

-- The row holds the first event of the history, so that a start writes its input once.
CREATE TABLE durable.instances (
    id uuid PRIMARY KEY,
    version_id bigint NOT NULL,
    created_at timestamptz NOT NULL,
    ended_at timestamptz,
    priority integer NOT NULL,
    semantics smallint NOT NULL,
    depth smallint NOT NULL DEFAULT 0,
    parent_id uuid,
    root_id uuid,
    fan_id bigint,     -- set, with its position there, if the parent waits for it
    position integer,
    owner text COLLATE "C" NOT NULL,
    definition text COLLATE "C" NOT NULL,
    subject text COLLATE "C",
    started_by text,
    key_owner text COLLATE "C" NOT NULL DEFAULT '',  -- whose start key it is
    start_key text COLLATE "C",
    trace text,
    slot text,         -- the place that it needs under settings.concurrency
    origin text,       -- how its history begins, if that is more than a plain start
    -- These six are NULL while the instance is live.
    undoable boolean,
    status text CHECK (status IN ('completed', 'failed', 'cancelled')),
    node text,
    failure_code text,
    ending text,
    last_seq integer,
    input text NOT NULL,
    trigger text NOT NULL,
    start_input text   -- what its start key was used with, once a restart has replaced the input
) WITH (fillfactor = 70);
CREATE UNIQUE INDEX instances_start_key ON durable.instances (start_key, definition, key_owner)
    WHERE start_key IS NOT NULL;
-- The columns after an id let a search rule a row out without reading it.
CREATE INDEX instances_definition ON durable.instances (definition, id, version_id, owner);
CREATE INDEX instances_subject ON durable.instances (subject, id) WHERE subject IS NOT NULL;
CREATE INDEX instances_owner ON durable.instances (owner, id) WHERE owner <> '';
CREATE INDEX instances_parent ON durable.instances (parent_id, id) WHERE parent_id IS NOT NULL;
CREATE INDEX instances_fan ON durable.instances (fan_id, position) WHERE fan_id IS NOT NULL;
CREATE INDEX instances_failed ON durable.instances (id, failure_code, owner)
    WHERE failure_code IS NOT NULL;

-- Drawn at every claim and revocation, so that no epoch is ever used twice.
CREATE SEQUENCE durable.epochs;

-- A row is ready (ready_at), held (worker_id) or asleep (neither). A step's commit changes no
-- indexed column, and the spare room lets its new row version stay on the same page.
CREATE TABLE durable.queue (
    instance_id uuid PRIMARY KEY,
    epoch bigint NOT NULL DEFAULT 0,
    ready_at timestamptz,
    seq integer NOT NULL DEFAULT 1,           -- events in the history
    mail integer NOT NULL DEFAULT 0,          -- raised by whatever the instance should look at
    priority integer NOT NULL,
    started boolean NOT NULL DEFAULT false,
    waiting boolean NOT NULL DEFAULT false,
    orphaned boolean NOT NULL DEFAULT false,  -- its last worker lost the lease
    gated boolean NOT NULL DEFAULT false,     -- it has yet to be admitted, and nothing wakes it
    paused boolean NOT NULL DEFAULT false,
    worker_id uuid,
    owner text COLLATE "C" NOT NULL,
    step_type text COLLATE "C" NOT NULL DEFAULT '',  -- what a worker must serve; '' for any
    node text,
    cancellation text,                        -- the reason, as JSON, once a cancel is asked for
    requests text[],                          -- operators' events, to record between two attempts
    CHECK (ready_at IS NULL OR worker_id IS NULL)
) WITH (
    fillfactor = 50,
    autovacuum_vacuum_scale_factor = 0.02,
    autovacuum_vacuum_cost_delay = 0
);
CREATE INDEX queue_ready ON durable.queue (owner, step_type, priority DESC, started DESC, ready_at)
    WHERE ready_at IS NOT NULL;
CREATE INDEX queue_held ON durable.queue (worker_id) WHERE worker_id IS NOT NULL;

-- One row for each commit: a JSON array of events, the first of which has the number `seq`.
CREATE TABLE durable.history (
    instance_id uuid NOT NULL,
    seq integer NOT NULL,
    events text NOT NULL,
    PRIMARY KEY (instance_id, seq)
);

CREATE TABLE durable.snapshots (
    instance_id uuid PRIMARY KEY,
    seq integer NOT NULL,
    state text NOT NULL
);

-- An address is 'i:<instance>', 'c:<correlation>', 's:<subject>', or '' for none.
CREATE TABLE durable.waits (
    instance_id uuid NOT NULL,
    due_at timestamptz,
    kind text NOT NULL,
    any_worker boolean NOT NULL,              -- acting on it needs no particular step type
    owner text COLLATE "C" NOT NULL,
    event text COLLATE "C",
    address text COLLATE "C"
) WITH (autovacuum_vacuum_scale_factor = 0.02, autovacuum_vacuum_cost_delay = 0);
CREATE INDEX waits_instance ON durable.waits (instance_id);
CREATE INDEX waits_due ON durable.waits (due_at) WHERE due_at IS NOT NULL;
CREATE INDEX waits_event ON durable.waits (address, event, owner) WHERE address IS NOT NULL;

CREATE TABLE durable.events (
    id bigint GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
    sent_at timestamptz NOT NULL,
    instance_id uuid,                         -- set for a signal, whose owner is then ''
    spent boolean NOT NULL DEFAULT false,     -- a signal that its own instance has consumed
    owner text COLLATE "C" NOT NULL,
    name text COLLATE "C" NOT NULL,
    address text COLLATE "C",
    subject text COLLATE "C",
    key_owner text COLLATE "C" NOT NULL DEFAULT '',  -- whose key it is: the sender's
    idempotency_key text COLLATE "C",
    sent_by text,
    trace text,
    payload text NOT NULL
);
CREATE INDEX events_address ON durable.events (address, name, owner, spent, sent_at, id)
    WHERE address IS NOT NULL;
CREATE INDEX events_subject ON durable.events (subject, name, sent_at, id)
    WHERE subject IS NOT NULL;
CREATE INDEX events_emitted ON durable.events (name, owner, sent_at, id) WHERE instance_id IS NULL;
CREATE UNIQUE INDEX events_key
    ON durable.events (idempotency_key, name, key_owner, coalesce(instance_id::text, ''))
    WHERE idempotency_key IS NOT NULL;

CREATE TABLE durable.deliveries (
    event_id bigint PRIMARY KEY
) WITH (autovacuum_vacuum_scale_factor = 0.02, autovacuum_vacuum_cost_delay = 0);

CREATE TABLE durable.consumptions (
    instance_id uuid NOT NULL,
    event_id bigint NOT NULL,
    PRIMARY KEY (instance_id, event_id)
);

-- `scope` is a visit's key without the instance: node, visit, restart count and phase.
CREATE TABLE durable.markers (
    instance_id uuid NOT NULL,
    scope text COLLATE "C" NOT NULL,
    name text COLLATE "C" NOT NULL,
    result text NOT NULL,
    PRIMARY KEY (instance_id, scope, name)
) WITH (fillfactor = 90);

-- The latest of each phase, so that a hook's does not replace the one that a retry will read.
CREATE TABLE durable.checkpoints (
    instance_id uuid NOT NULL,
    phase text NOT NULL,
    scope text NOT NULL,
    value text NOT NULL,
    PRIMARY KEY (instance_id, phase)
);

-- Leases follow the real clock, not durable.now(): skipping a month must not kill every worker.
CREATE TABLE durable.workers (
    id uuid PRIMARY KEY,
    renewed_at timestamptz NOT NULL,
    lease interval NOT NULL,
    name text NOT NULL,
    step_types text[] NOT NULL
);

-- A crash or a promotion empties an unlogged table, and the first worker to notice fills it again.
CREATE UNLOGGED TABLE durable.recovery (
    noticed_at timestamptz NOT NULL,
    sole boolean PRIMARY KEY DEFAULT true CHECK (sole)
);
INSERT INTO durable.recovery VALUES ('-infinity');

CREATE TABLE durable.codec (
    sole boolean PRIMARY KEY DEFAULT true CHECK (sole),
    name text NOT NULL
);

-- The two halves of ctx.once. They are functions so that each half, with its BEGIN or COMMIT,
-- takes one round trip and keeps its plans.

-- Returns whether this transaction is the first to mark the name. A rival waits here.
CREATE FUNCTION durable.begin_once(
    instance uuid, held_epoch bigint, held_seq integer, visit_scope text, once_name text,
    label text, patience_ms text
) RETURNS boolean LANGUAGE plpgsql SET enable_seqscan = off AS $$
BEGIN
    PERFORM set_config('application_name', label, true),
            set_config('lock_timeout', patience_ms, true),
            set_config('idle_in_transaction_session_timeout', patience_ms, true)
    FROM durable.queue WHERE instance_id = instance AND epoch = held_epoch AND seq = held_seq;
    IF NOT FOUND THEN
        RAISE 'the attempt no longer holds its instance' USING ERRCODE = 'DU001';
    END IF;
    INSERT INTO durable.markers (instance_id, scope, name, result)
    VALUES (instance, visit_scope, once_name, 'null') ON CONFLICT DO NOTHING;
    RETURN FOUND;
END $$;

-- The share lock makes a takeover wait for the commit that follows.
CREATE FUNCTION durable.finish_once(
    instance uuid, held_epoch bigint, held_seq integer, visit_scope text, once_name text,
    once_result text
) RETURNS void LANGUAGE plpgsql SET enable_seqscan = off AS $$
BEGIN
    PERFORM FROM durable.queue
    WHERE instance_id = instance AND epoch = held_epoch AND seq = held_seq FOR SHARE;
    IF NOT FOUND THEN
        RAISE 'the attempt no longer holds its instance' USING ERRCODE = 'DU001';
    END IF;
    IF once_result <> 'null' THEN
        UPDATE durable.markers SET result = once_result
        WHERE instance_id = instance AND scope = visit_scope AND name = once_name;
    END IF;
END $$;
