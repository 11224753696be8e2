-- refusals   the latest starts that an event or a slot asked for, and that could not be made

CREATE TABLE durable.refusals (
    id bigint GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
    refused_at timestamptz NOT NULL DEFAULT durable.now(),
    happened_at timestamptz NOT NULL,  -- when the event was sent, or the slot
    owner text COLLATE "C" NOT NULL,   -- whose the instance would have been
    definition text COLLATE "C" NOT NULL,
    event text,
    subject text,
    correlation text,
    cause text NOT NULL
);
CREATE INDEX refusals_definition ON durable.refusals (owner, definition);
CREATE INDEX refusals_age ON durable.refusals (refused_at);

-- When a worker last said that it carries the topic.
ALTER TABLE durable.subscriptions ADD COLUMN renewed_at timestamptz NOT NULL DEFAULT durable.now();

-- Whose trial the current version is. NULL once it has been published in earnest.
ALTER TABLE durable.definitions ADD COLUMN trial_by text;
