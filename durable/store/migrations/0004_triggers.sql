-- event_triggers   the event that starts each active definition
-- schedules        each schedule's next slot, and how far its latest has got
-- schedule_lines   for `overlap`: the slot that runs, and those that wait for it to end
-- pending_starts   what an event or a slot has yet to start
-- hooks            each webhook's id and secret
--
-- A `lane` is the subject type that a worker must have to act on the row, or '' for any worker.

CREATE TABLE durable.event_triggers (
    definition_id bigint PRIMARY KEY REFERENCES durable.definitions ON DELETE CASCADE,
    armed_at timestamptz NOT NULL DEFAULT durable.now(),  -- earlier events do not start it
    owner text COLLATE "C" NOT NULL,
    event text COLLATE "C" NOT NULL
);
CREATE INDEX event_triggers_event ON durable.event_triggers (event, owner);

CREATE TABLE durable.schedules (
    definition_id bigint PRIMARY KEY REFERENCES durable.definitions ON DELETE CASCADE,
    version_id bigint NOT NULL,
    stamp uuid NOT NULL DEFAULT gen_random_uuid(),  -- the fence: new at every change of position
    next_slot timestamptz,                          -- NULL while it is not armed
    due_at timestamptz,
    last_slot timestamptz,
    starts integer NOT NULL DEFAULT 0,              -- of the last slot
    cut_short boolean NOT NULL DEFAULT false,
    failures integer NOT NULL DEFAULT 0,
    owner text COLLATE "C" NOT NULL,
    lane text COLLATE "C" NOT NULL,
    timetable text NOT NULL,
    timezone text NOT NULL,
    scanned text,  -- while a for_each is under way: the last subject that it has dealt with, or ''
    last_error text
);
CREATE INDEX schedules_due ON durable.schedules (due_at) WHERE due_at IS NOT NULL;

CREATE TABLE durable.schedule_lines (
    definition_id bigint NOT NULL REFERENCES durable.schedules ON DELETE CASCADE,
    slot timestamptz,
    subject text COLLATE "C" NOT NULL,  -- '' without for_each
    waiting timestamptz[] NOT NULL,
    PRIMARY KEY (definition_id, subject)
);
CREATE INDEX schedule_lines_waiting ON durable.schedule_lines (definition_id, subject)
    WHERE waiting <> '{}';

-- An emit writes a row with no definition, which stands for all that the event triggers. A row
-- with no event is a slot's.
CREATE TABLE durable.pending_starts (
    id bigint GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
    event_id bigint REFERENCES durable.events ON DELETE CASCADE,
    definition_id bigint,
    happened_at timestamptz NOT NULL,  -- when the event was sent, or the slot
    due_at timestamptz NOT NULL,
    quiet_at timestamptz,              -- when its debounce ends
    failures integer NOT NULL DEFAULT 0,
    lane text COLLATE "C" NOT NULL DEFAULT '',
    series text COLLATE "C" NOT NULL DEFAULT '',  -- what a debounce goes by, or a slot's subject
    last_error text
) WITH (autovacuum_vacuum_scale_factor = 0.02, autovacuum_vacuum_cost_delay = 0);
CREATE INDEX pending_starts_due ON durable.pending_starts (lane, due_at, id);
CREATE INDEX pending_starts_event ON durable.pending_starts (event_id) WHERE event_id IS NOT NULL;
CREATE INDEX pending_starts_series
    ON durable.pending_starts (definition_id, series, happened_at, event_id)
    WHERE definition_id IS NOT NULL;
CREATE INDEX pending_starts_unseen ON durable.pending_starts (happened_at)
    WHERE event_id IS NOT NULL AND quiet_at IS NULL AND failures = 0 AND lane = '';

CREATE INDEX versions_subject_type ON durable.versions (subject_type)
    WHERE subject_type IS NOT NULL;

-- A row outlives its trigger, so that a definition which is activated again keeps its address.
CREATE TABLE durable.hooks (
    definition_id bigint PRIMARY KEY REFERENCES durable.definitions ON DELETE CASCADE,
    armed boolean NOT NULL DEFAULT true,
    id text COLLATE "C" NOT NULL UNIQUE,
    secret text NOT NULL
);
