-- For writes on the caller's connection.

-- Sends a write's hints, with one for the runs that its answer nudges, and returns the answer.
CREATE OR REPLACE FUNCTION runnerq.hinted(channel text, payloads text[], answer json) RETURNS text
LANGUAGE plpgsql AS $$
DECLARE
    most_ids CONSTANT integer := 100;
    nudged json := answer -> 'nudged';
BEGIN
    IF json_typeof(nudged) = 'array' THEN
        payloads := payloads || json_build_array(
            '', 'nudge', CASE WHEN json_array_length(nudged) <= most_ids THEN nudged END)::text;
    END IF;
    PERFORM pg_notify(channel, payload) FROM unnest(payloads) payload;
    RETURN answer::text;
END $$;

CREATE OR REPLACE FUNCTION runnerq.refuse_commit() RETURNS void LANGUAGE plpgsql AS $$
BEGIN
    RAISE SQLSTATE 'RQ010' USING MESSAGE = 'a step''s transaction may end only with its checkpoint';
END $$;

-- Ends the session if its worker freezes for this long in the transaction, which frees its locks.
CREATE OR REPLACE FUNCTION runnerq.limit_idling(seconds double precision) RETURNS void
LANGUAGE plpgsql AS $$
DECLARE
    setting CONSTANT text := 'idle_in_transaction_session_timeout';
    already double precision := date_part('epoch', current_setting(setting)::interval);
BEGIN
    IF seconds < coalesce(nullif(already, 0), 2000000) THEN
        PERFORM set_config(setting, ceil(seconds * 1000)::bigint::text, true);
    END IF;
END $$;

-- The first statement of an exactly-once step. It locks nothing, and returns what is amiss.
CREATE OR REPLACE FUNCTION runnerq.begin_step(on_queue text, owner uuid, idle_limit double precision)
RETURNS text LANGUAGE plpgsql AS $$
BEGIN
    IF NOT EXISTS (SELECT FROM runnerq.activities a WHERE a.id = owner AND a.queue = on_queue) THEN
        RETURN 'elsewhere';
    ELSIF current_setting('transaction_isolation') NOT LIKE 'read %' THEN
        RETURN current_setting('transaction_isolation');
    END IF;
    PERFORM runnerq.limit_idling(idle_limit);
    -- A commit evaluates a held cursor, so until the checkpoint closes this one, any commit fails.
    EXECUTE 'DECLARE runnerq_step NO SCROLL CURSOR WITH HOLD FOR SELECT runnerq.refuse_commit()';
    RETURN NULL;
END $$;
CALL runnerq.pin_plans('runnerq.begin_step');

-- Its last statement. The activity stays locked from here to the commit.
CREATE OR REPLACE FUNCTION runnerq.checkpoint_within(
    w runnerq.write, owner uuid, claim bigint, step text, value json, took double precision,
    idle_limit double precision
) RETURNS SETOF runnerq.reply LANGUAGE plpgsql AS $$
BEGIN
    IF NOT EXISTS (SELECT FROM pg_cursors c WHERE c.name = 'runnerq_step') THEN
        PERFORM runnerq.refuse_commit();  -- the step has rolled back, and this is a new transaction
    END IF;
    EXECUTE 'CLOSE runnerq_step';
    PERFORM runnerq.limit_idling(idle_limit);
    RETURN QUERY SELECT * FROM runnerq.checkpoint(
        w, ARRAY[owner], ARRAY[claim], ARRAY[step], ARRAY['run'], ARRAY[value], NULL, ARRAY[took]);
END $$;

-- Whether a checkpoint_within has committed. The lock waits for its transaction to end.
CREATE OR REPLACE FUNCTION runnerq.has_committed(w runnerq.write, owner uuid) RETURNS boolean
LANGUAGE plpgsql AS $$
BEGIN
    PERFORM runnerq.begin_write(w);
    PERFORM runnerq.lock(w, ARRAY[owner]);
    RETURN runnerq.original(w, ARRAY[owner]) IS NOT NULL;
END $$;
CALL runnerq.pin_plans('runnerq.has_committed');
