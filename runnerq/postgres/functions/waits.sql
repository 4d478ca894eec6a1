-- No wake-up is lost, because both sides hold the waiter's lock. A signal or a result counts down
-- the wait's `remaining` and wakes the waiter if it has parked; parking looks at `remaining` and
-- wakes itself if it came second. A wait for results also locks its targets while it counts them.

CREATE OR REPLACE FUNCTION runnerq.waiters(targets uuid[]) RETURNS uuid[] LANGUAGE plpgsql AS $$
BEGIN
    RETURN ARRAY(SELECT DISTINCT d.activity_id FROM runnerq.dependencies d
                 WHERE d.target_id = ANY (targets) AND d.waits <> '{}');
END $$;

CREATE OR REPLACE FUNCTION runnerq.wake(w runnerq.write, waiter uuid, reason text, due timestamptz)
RETURNS void LANGUAGE plpgsql AS $$
BEGIN
    PERFORM runnerq.append(w, waiter, 'activity_woken', json_build_object('reason', reason), due);
END $$;

-- Tells a locked waiter's wait that `arrived` of the things it awaits have come. True if the wait
-- is over and the waiter is running, so that its worker should be nudged.
CREATE OR REPLACE FUNCTION runnerq.count_down(
    w runnerq.write, waiter uuid, step text, arrived bigint, reason text
) RETURNS boolean LANGUAGE plpgsql AS $$
DECLARE
    wait runnerq.waits;
    waiter_status text;
BEGIN
    UPDATE runnerq.waits t SET remaining = greatest(t.remaining - arrived, 0)
    WHERE t.activity_id = waiter AND t.name = step AND (t.kind = 'signal') = (reason = 'signal')
      AND t.kind <> 'sleep'
    RETURNING * INTO wait;
    IF NOT FOUND OR wait.remaining > 0 THEN
        RETURN false;
    END IF;
    SELECT a.status INTO waiter_status FROM runnerq.activities a WHERE a.id = waiter;
    IF step = '$turn' THEN  -- a compensation's, which no handler will end
        DELETE FROM runnerq.waits t WHERE t.activity_id = waiter AND t.name = step;
        PERFORM runnerq.wake(w, waiter, reason, greatest(wait.deadline, runnerq.now()));
    ELSIF waiter_status = 'waiting' AND wait.armed THEN
        PERFORM runnerq.wake(w, waiter, reason, runnerq.now());
    END IF;
    RETURN waiter_status = 'running';
END $$;

-- Passes on that locked activities have finished. Returns the running waiters to nudge.
CREATE OR REPLACE FUNCTION runnerq.tell_waiters(w runnerq.write, finished uuid[]) RETURNS uuid[]
LANGUAGE plpgsql AS $$
DECLARE
    waiters uuid[] := runnerq.waiters(finished);
    counted record;
    nudged uuid[] := '{}';
BEGIN
    IF waiters = '{}' THEN
        RETURN nudged;
    END IF;
    PERFORM runnerq.lock_latecomers(w, waiters);
    FOR counted IN
        SELECT d.activity_id, step, count(*) AS arrived
        FROM runnerq.dependencies d, unnest(d.waits) step
        WHERE d.target_id = ANY (finished) GROUP BY 1, 2
    LOOP
        IF runnerq.count_down(w, counted.activity_id, counted.step, counted.arrived, 'result') THEN
            nudged := nudged || counted.activity_id;
        END IF;
    END LOOP;
    -- Nothing counts a turn afresh, so a target that is retried must not be counted twice.
    DELETE FROM runnerq.dependencies d WHERE d.target_id = ANY (finished) AND d.waits = '{$turn}';
    RETURN nudged;
END $$;

CREATE OR REPLACE FUNCTION runnerq.park(
    w runnerq.write, waiter uuid, claim bigint, took double precision, steps text[]
) RETURNS void LANGUAGE plpgsql AS $$
DECLARE
    due timestamptz;
    over text;
BEGIN
    UPDATE runnerq.waits t SET armed = false WHERE t.activity_id = waiter AND t.armed;
    WITH armed AS (
        UPDATE runnerq.waits t SET armed = true
        WHERE t.activity_id = waiter AND t.name = ANY (steps) RETURNING t.*
    )
    SELECT min(deadline),
           CASE WHEN bool_or(remaining = 0 AND kind = 'signal') THEN 'signal'
                WHEN bool_or(remaining = 0 AND kind = 'receive') THEN 'message'
                WHEN bool_or(remaining = 0) OR count(*) < cardinality(steps) THEN 'result' END
    INTO due, over FROM armed;

    PERFORM runnerq.append(
        w, waiter, 'activity_parked', json_build_object('waits', steps[:20]), due, claim, took);
    IF over IS NOT NULL THEN
        PERFORM runnerq.wake(w, waiter, over, runnerq.now());
    END IF;
END $$;

-- Ends a wait for all or any of `targets` if it can, copying the outcomes that the handler will
-- see. One that it has seen already counts as finished, whatever has become of its activity since.
CREATE OR REPLACE FUNCTION runnerq.try_join(
    w runnerq.write, a runnerq.activities, step text, step_kind text, targets uuid[],
    OUT still_to_come integer, OUT missing uuid
) LANGUAGE plpgsql AS $$
DECLARE
    finished uuid[];
    error json;
BEGIN
    SELECT coalesce(array_agg(s.id ORDER BY t.finished_at NULLS FIRST, s.n)
                    FILTER (WHERE t.finished_at IS NOT NULL OR d.status IS NOT NULL), '{}'),
           (array_agg(s.id) FILTER (WHERE t.id IS NULL AND d.status IS NULL))[1]
    INTO finished, missing
    FROM unnest(targets) WITH ORDINALITY s (id, n)
    LEFT JOIN LATERAL (SELECT id, finished_at FROM runnerq.activities
                       WHERE id = s.id AND queue = w.queue OFFSET 0) t ON true
    LEFT JOIN LATERAL (SELECT status FROM runnerq.dependencies
                       WHERE (target_id, activity_id) = (s.id, a.id) OFFSET 0) d ON true;
    IF missing IS NOT NULL THEN
        RETURN;
    ELSIF step_kind = 'wait_any' THEN
        finished := finished[:1];
        still_to_come := 1 - cardinality(finished);
    ELSE
        still_to_come := cardinality(targets) - cardinality(finished);
    END IF;

    IF still_to_come > 0 THEN
        INSERT INTO runnerq.dependencies AS d (activity_id, root_id, target_id, queue, waits)
        SELECT a.id, a.root_id, target, w.queue, ARRAY[step] FROM unnest(targets) target
        ON CONFLICT (target_id, activity_id) DO UPDATE SET waits = d.waits || step
        WHERE step <> ALL (d.waits);
        RETURN;
    END IF;

    INSERT INTO runnerq.dependencies AS d
    SELECT a.id, a.root_id, t.id, w.queue, '{}', t.status, t.result,
           CASE WHEN t.status IN ('failed', 'dead_letter') THEN t.last_error END
    FROM runnerq.activities t WHERE t.id = ANY (finished)
    ON CONFLICT (target_id, activity_id) DO UPDATE
    SET (status, result, failure, waits) =
        (excluded.status, excluded.result, excluded.failure, array_remove(d.waits, step))
    WHERE d.status IS NULL;

    SELECT json_build_object(
        'type', CASE d.status WHEN 'cancelled' THEN 'ActivityCancelledError'
                              ELSE 'ActivityFailedError' END,
        'message', format('activity %s ended as %s', d.target_id, d.status))
    INTO error FROM runnerq.dependencies d
    WHERE d.target_id = ANY (finished) AND d.activity_id = a.id AND d.status <> 'completed' LIMIT 1;
    PERFORM runnerq.record_step(w, a, step, step_kind,
        CASE step_kind WHEN 'wait_any' THEN to_json(finished[1]) ELSE 'null' END, error);
END $$;

-- When the signal, message or results that a wait needs had come, if they have.
CREATE OR REPLACE FUNCTION runnerq.answered_at(
    a runnerq.activities, step text, step_kind text, targets uuid[], on_topic text
) RETURNS timestamptz LANGUAGE plpgsql AS $$
BEGIN
    IF step_kind = 'receive' THEN
        RETURN (runnerq.next_message(a.id, on_topic)).sent_at;
    ELSIF step_kind = 'signal' THEN
        RETURN (SELECT s.first_sent_at FROM runnerq.signals s
                WHERE s.activity_id = a.id AND s.name = step);
    END IF;
    RETURN (
        SELECT CASE WHEN step_kind = 'wait_any' THEN min(at)
                    WHEN count(at) = count(*) THEN max(at) END
        FROM unnest(targets) target, coalesce(
            (SELECT t.finished_at FROM runnerq.activities t WHERE t.id = target),
            (SELECT a.created_at FROM runnerq.dependencies d
             WHERE (d.target_id, d.activity_id) = (target, a.id) AND d.status IS NOT NULL)) at);
END $$;

CREATE OR REPLACE FUNCTION runnerq.close_wait(waiter uuid, step text, targets uuid[]) RETURNS json
LANGUAGE plpgsql AS $$
BEGIN
    DELETE FROM runnerq.waits t WHERE t.activity_id = waiter AND t.name = step;
    IF targets <> '{}' THEN
        UPDATE runnerq.dependencies d SET waits = array_remove(d.waits, step)
        WHERE d.target_id = ANY (targets) AND d.activity_id = waiter AND step = ANY (d.waits);
    END IF;
    RETURN '{"over": true}';
END $$;

-- Ends one wait of a locked, running activity if it can, and otherwise keeps it open. In a race
-- the `mode` is 'peek' until it is the wait's turn, and 'drop' if it has lost.
CREATE OR REPLACE FUNCTION runnerq.try_wait(
    w runnerq.write, a runnerq.activities, step text, step_kind text, seconds double precision,
    targets uuid[], mode text, on_topic text
) RETURNS json LANGUAGE plpgsql AS $$
DECLARE
    ends_at timestamptz;
    still_to_come integer := 1;
    missing uuid;
    sent json;
    ready_at timestamptz;
BEGIN
    IF mode = 'drop' THEN
        RETURN runnerq.close_wait(a.id, step, targets);
    END IF;
    IF EXISTS (SELECT FROM runnerq.steps s WHERE s.activity_id = a.id AND s.name = step) THEN
        RETURN '{"over": true}';
    END IF;
    SELECT t.deadline INTO ends_at FROM runnerq.waits t
    WHERE t.activity_id = a.id AND t.name = step AND t.kind = step_kind;
    IF NOT FOUND THEN
        ends_at := runnerq.after(seconds);
    END IF;

    IF mode = 'peek' THEN
        ready_at := least(runnerq.answered_at(a, step, step_kind, targets, on_topic),
                          CASE WHEN ends_at <= runnerq.now() THEN ends_at END);
        IF ready_at IS NOT NULL THEN
            RETURN json_build_object('ready_at', date_part('epoch', ready_at));
        END IF;
    END IF;

    IF step_kind IN ('signal', 'receive') THEN
        sent := CASE step_kind
            WHEN 'receive' THEN runnerq.take_message(a.id, on_topic, ends_at)
            ELSE (SELECT s.data FROM runnerq.signals s WHERE s.activity_id = a.id AND s.name = step
                    AND s.first_sent_at <= coalesce(ends_at, 'infinity')) END;
        IF sent IS NOT NULL THEN
            PERFORM runnerq.record_step(w, a, step, step_kind, sent, NULL);
            still_to_come := 0;
        END IF;
    ELSIF step_kind NOT IN ('sleep', 'backoff') THEN
        SELECT * INTO still_to_come, missing FROM runnerq.try_join(w, a, step, step_kind, targets);
        IF missing IS NOT NULL THEN
            RETURN json_build_object('missing', missing);
        END IF;
    END IF;

    IF still_to_come > 0 AND coalesce(ends_at, 'infinity') > runnerq.now() THEN
        -- A target that is retried is counted twice and wakes its waiter early; this counts afresh.
        INSERT INTO runnerq.waits AS t
        VALUES (a.id, ends_at, still_to_come, false, w.queue, step, step_kind, on_topic,
                NULL, a.seq)
        ON CONFLICT (activity_id, name) DO UPDATE
        SET (deadline, remaining, kind, topic) = (ends_at, still_to_come, step_kind, on_topic);
        RETURN json_build_object('seconds_left', runnerq.seconds_until(ends_at));
    ELSIF step_kind = 'backoff' THEN  -- its row stays, with the count of attempts
        UPDATE runnerq.waits t SET remaining = 0 WHERE t.activity_id = a.id AND t.name = step;
        RETURN '{"over": true}';
    ELSIF step_kind = 'sleep' THEN
        PERFORM runnerq.record_step(w, a, step, step_kind, 'null', NULL);
    ELSIF still_to_come > 0 THEN
        PERFORM runnerq.record_step(w, a, step, step_kind, NULL, json_build_object(
            'type', CASE step_kind WHEN 'result' THEN 'TimeoutError' ELSE 'SignalTimeoutError' END,
            'message', format('no %s came in time', replace(step_kind, 'receive', 'message'))));
    END IF;

    RETURN runnerq.close_wait(a.id, step, targets);
END $$;

-- Tries the waits of many runs. Each of `requests` has a step, kind, seconds, targets, mode and topic.
CREATE OR REPLACE FUNCTION runnerq.try_waits(w runnerq.write, ids uuid[], tokens bigint[], requests json[])
RETURNS SETOF runnerq.reply LANGUAGE plpgsql AS $$
DECLARE
    original xid8;
    unchanged json[];
    held tid[];
    request record;
    waiter runnerq.activities;
    states json[] := '{}';
BEGIN
    PERFORM runnerq.begin_write(w);
    IF w.repeated THEN
        original := runnerq.original(w, ids);
    END IF;
    -- A wait that is still counting is answered from its row, so that polling locks nothing.
    unchanged := ARRAY(
        SELECT (SELECT json_build_object('seconds_left', runnerq.seconds_until(t.deadline))
                FROM runnerq.waits t
                WHERE t.activity_id = s.id AND t.name = s.body ->> 'step'
                  AND t.kind = s.body ->> 'kind' AND t.remaining > 0
                  AND s.body ->> 'mode' IS DISTINCT FROM 'drop'
                  AND coalesce(t.deadline, 'infinity') > runnerq.now())
        FROM unnest(ids, requests) s (id, body));
    PERFORM runnerq.lock(w, ARRAY(
        SELECT unnest(s.id || r.targets)
        FROM unnest(ids, requests, unchanged) s (id, body, state),
             json_to_record(s.body) r (targets uuid[])
        WHERE s.state IS NULL));
    held := runnerq.held(w, ids, tokens);

    FOR request IN
        SELECT s.id, s.place, s.state, r.*
        FROM unnest(ids, held, requests, unchanged) s (id, place, body, state),
             json_to_record(s.body)
                r (step text, kind text, seconds float8, targets uuid[], mode text, topic text)
    LOOP
        IF request.place IS NOT NULL AND request.state IS NULL THEN
            SELECT * INTO waiter FROM runnerq.activities a WHERE a.id = request.id;
            request.state := runnerq.try_wait(
                w, waiter, request.step, request.kind, request.seconds, request.targets,
                request.mode, request.topic);
        END IF;
        states := array_append(states, coalesce(request.state, '{}'));
    END LOOP;

    RETURN QUERY SELECT * FROM runnerq.written(w, original);
    w.repeated := false;  -- a wait is tried anew each time, so a claim lost since is refused
    RETURN NEXT runnerq.answer(json_build_object(
        'states', states, 'refused', runnerq.refusals(w, ids, tokens, held)));
END $$;
CALL runnerq.pin_plans('runnerq.try_waits');
