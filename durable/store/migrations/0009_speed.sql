-- The two halves of ctx.once. They are routines so that each half, with its BEGIN or COMMIT, takes
-- one round trip and keeps its plans.
DROP FUNCTION durable.begin_once, durable.finish_once;

-- Returns whether this transaction is the first to mark the name. A rival waits here. The marker
-- goes first so that it commits with the function's writes even if the function itself commits, and
-- it is not read, which under SERIALIZABLE would make unrelated calls conflict.
CREATE FUNCTION durable.begin_once(
    instance uuid, held_epoch bigint, held_seq integer, visit_scope text, once_name text,
    patience_ms text
) RETURNS boolean LANGUAGE plpgsql SET enable_seqscan = off AS $$
DECLARE
    -- An expression, unlike a PERFORM, starts no executor.
    ignored text := set_config('lock_timeout', patience_ms, true)
        || set_config('idle_in_transaction_session_timeout', patience_ms, true);
BEGIN
    INSERT INTO durable.markers (instance_id, scope, name, result)
    SELECT instance, visit_scope, once_name, 'null' FROM durable.queue
    WHERE instance_id = instance AND epoch = held_epoch AND seq = held_seq ON CONFLICT DO NOTHING;
    IF FOUND THEN
        RETURN true;
    END IF;
    PERFORM FROM durable.queue
    WHERE instance_id = instance AND epoch = held_epoch AND seq = held_seq;
    IF NOT FOUND THEN
        RAISE 'the attempt no longer holds its instance' USING ERRCODE = 'DU001';
    END IF;
    RETURN false;
END $$;

-- The share lock makes a takeover wait for the commit that follows.
CREATE PROCEDURE durable.finish_once(
    instance uuid, held_epoch bigint, held_seq integer, visit_scope text, once_name text,
    once_result text
) LANGUAGE plpgsql SET enable_seqscan = off AS $$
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
