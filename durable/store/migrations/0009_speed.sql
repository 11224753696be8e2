-- The two halves of ctx.once. They are routines so that each half, with its BEGIN or COMMIT, takes
-- one round trip and keeps its plans.
DROP FUNCTION durable.begin_once, durable.finish_once;

-- Returns whether the name has yet to be recorded. A rival waits here.
CREATE FUNCTION durable.begin_once(
    instance uuid, visit_scope text, once_name text, patience_ms text
) RETURNS boolean LANGUAGE plpgsql SET enable_seqscan = off AS $$
DECLARE
    -- An expression, unlike a PERFORM, starts no executor.
    ignored text := set_config('lock_timeout', patience_ms, true)
        || set_config('idle_in_transaction_session_timeout', patience_ms, true);
BEGIN
    ignored := pg_advisory_xact_lock(hashtextextended(instance || visit_scope || once_name, 0));
    PERFORM FROM durable.markers
    WHERE instance_id = instance AND scope = visit_scope AND name = once_name;
    RETURN NOT FOUND;
END $$;

-- The share lock makes a takeover wait for the commit that follows. The marker's primary key has
-- the last word on whether this transaction is the only one.
CREATE PROCEDURE durable.finish_once(
    instance uuid, visit_scope text, once_name text, held_epoch bigint, held_seq integer,
    once_result text
) LANGUAGE plpgsql SET enable_seqscan = off AS $$
BEGIN
    INSERT INTO durable.markers (instance_id, scope, name, result)
    SELECT instance, visit_scope, once_name, once_result FROM durable.queue
    WHERE instance_id = instance AND epoch = held_epoch AND seq = held_seq FOR SHARE;
    IF NOT FOUND THEN
        RAISE 'the attempt no longer holds its instance' USING ERRCODE = 'DU001';
    END IF;
END $$;

-- A marker is written once, so its page needs no spare room.
ALTER TABLE durable.markers RESET (fillfactor);

-- lz4 compresses large payloads many times as fast as the default does.
DO $$ BEGIN
    ALTER TABLE durable.instances
        ALTER input SET COMPRESSION lz4, ALTER trigger SET COMPRESSION lz4,
        ALTER ending SET COMPRESSION lz4;
    ALTER TABLE durable.history ALTER events SET COMPRESSION lz4;
    ALTER TABLE durable.snapshots ALTER state SET COMPRESSION lz4;
    ALTER TABLE durable.events ALTER payload SET COMPRESSION lz4;
    ALTER TABLE durable.markers ALTER result SET COMPRESSION lz4;
    ALTER TABLE durable.checkpoints ALTER value SET COMPRESSION lz4;
    ALTER TABLE durable.fan_items ALTER input SET COMPRESSION lz4;
EXCEPTION WHEN feature_not_supported THEN
    NULL;  -- This server was built without it.
END $$;
