-- drafts   the one editable graph of a definition. It is apart from `versions`, so that no
--          statement ever has a reason to change a version's graph.

ALTER TABLE durable.definitions ADD COLUMN name text, ADD COLUMN description text;
CREATE INDEX definitions_owner ON durable.definitions (owner, key);

CREATE TABLE durable.drafts (
    definition_id bigint PRIMARY KEY REFERENCES durable.definitions ON DELETE CASCADE,
    subject_type text,
    graph text NOT NULL,
    checksum text NOT NULL,
    unreviewed text NOT NULL,  -- a JSON list of the [kind, value] pairs that an import flagged
    saved_at timestamptz NOT NULL DEFAULT durable.now()
);

-- For the overlay. It leaves out `node`, or every ending would change an indexed column.
CREATE INDEX instances_failed_version ON durable.instances (version_id, owner)
    WHERE failure_code IS NOT NULL;

-- For exporting and erasing.
CREATE INDEX events_owner ON durable.events (owner, id) WHERE owner <> '';
CREATE INDEX outbox_instance ON durable.outbox (instance_id);
