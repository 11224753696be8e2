-- fans         the children that one visit waits for, and how far they have come
-- fan_items    those that have yet to start
-- fan_words    what a fan has been told, and has yet to act on
-- admissions   instances that are due to pass their gate, or have left their slot
-- slots        who holds, and who queues for, each key of settings.concurrency
-- grants       the recent attempts under each rate

CREATE TABLE durable.fans (
    id bigint GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
    instance_id uuid NOT NULL,
    scope text COLLATE "C" NOT NULL,
    host uuid,  -- the inline engine that runs the children
    trace text,
    progress text NOT NULL,
    UNIQUE (instance_id, scope)
) WITH (fillfactor = 70);

CREATE TABLE durable.fan_items (
    instance_id uuid NOT NULL,
    fan_id bigint NOT NULL,
    position integer NOT NULL,
    version_id bigint NOT NULL,
    child_owner text NOT NULL,
    definition text NOT NULL,
    subject text,
    slot text,
    origin text,
    input text NOT NULL,
    trigger text NOT NULL,
    PRIMARY KEY (instance_id, fan_id, position)
);

-- `instance_id` is the parent.
CREATE TABLE durable.fan_words (
    instance_id uuid NOT NULL,
    id bigint GENERATED ALWAYS AS IDENTITY,
    fan_id bigint NOT NULL,
    position integer,
    result_bytes integer NOT NULL DEFAULT 0,
    word text NOT NULL,
    PRIMARY KEY (instance_id, id)
) WITH (autovacuum_vacuum_scale_factor = 0.02, autovacuum_vacuum_cost_delay = 0);

CREATE TABLE durable.admissions (
    instance_id uuid NOT NULL,
    id bigint GENERATED ALWAYS AS IDENTITY,
    due_at timestamptz NOT NULL,
    leaving boolean NOT NULL DEFAULT false,
    slot text,
    PRIMARY KEY (instance_id, id)
) WITH (autovacuum_vacuum_scale_factor = 0.02, autovacuum_vacuum_cost_delay = 0);
CREATE INDEX admissions_due ON durable.admissions (due_at, id);

-- A slot reads "<key> <max> <on_conflict>".
CREATE TABLE durable.slots (
    instance_id uuid PRIMARY KEY,
    ticket bigint GENERATED ALWAYS AS IDENTITY,
    granted boolean NOT NULL DEFAULT false,
    key text COLLATE "C" NOT NULL,
    slot text NOT NULL
) WITH (fillfactor = 70, autovacuum_vacuum_scale_factor = 0.02, autovacuum_vacuum_cost_delay = 0);
CREATE INDEX slots_key ON durable.slots (key, ticket);

-- `first` and `last` number the attempts, so that two rows give the count of a whole window.
CREATE TABLE durable.grants (
    key text COLLATE "C" NOT NULL,
    granted_at timestamptz NOT NULL,
    first bigint NOT NULL,
    last bigint NOT NULL,
    PRIMARY KEY (key, granted_at, first)
) WITH (autovacuum_vacuum_scale_factor = 0.02, autovacuum_vacuum_cost_delay = 0);
