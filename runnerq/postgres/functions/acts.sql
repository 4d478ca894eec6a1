-- The writes that handlers make in mid-run, other than checkpoints, spawns and waits.

-- Whether another repeat of this write has committed, so that its run may have gone on since.
CREATE OR REPLACE FUNCTION runnerq.straggles(w runnerq.write) RETURNS boolean LANGUAGE plpgsql AS $$
BEGIN
    RETURN w.repeated AND (SELECT r.commits FROM runnerq.repeats r WHERE r.write_id = w.id) > 1;
END $$;

-- A step failed, and will be tried again. Its count is kept on the wait for its backoff.
CREATE OR REPLACE FUNCTION runnerq.retry_step(
    w runnerq.write, a runnerq.activities, step text, request json, failure json
) RETURNS void LANGUAGE plpgsql AS $$
DECLARE
    failed integer := request ->> 'step_attempt';
    due timestamptz := runnerq.after((request ->> 'delay')::float8);
BEGIN
    INSERT INTO runnerq.waits AS t (activity_id, deadline, remaining, queue, name, kind, attempts, seq)
    VALUES (a.id, due, 1, w.queue, '$backoff:' || step, 'backoff', failed, a.seq)
    ON CONFLICT (activity_id, name) DO UPDATE SET (deadline, remaining, attempts) = (due, 1, failed)
    WHERE t.attempts < failed;
    IF FOUND THEN
        PERFORM runnerq.append(w, a.id, 'step_retrying', json_build_object(
            'step', step, 'step_attempt', failed, 'failure', failure, 'due_at', due),
            claim => a.token, took => (request ->> 'duration')::float8);
    END IF;
END $$;

-- A signal that was taken does not fit its type. As a failed step, it can be replaced and retried.
CREATE OR REPLACE FUNCTION runnerq.reject_signal(
    w runnerq.write, a runnerq.activities, step text, error json
) RETURNS void LANGUAGE plpgsql AS $$
BEGIN
    UPDATE runnerq.steps s SET failure = error
    WHERE (s.activity_id, s.name) = (a.id, step) AND s.failure IS NULL;
    IF FOUND THEN
        PERFORM runnerq.append(w, a.id, 'step_failed', json_build_object(
            'step', step, 'kind', 'signal', 'failure', error), claim => a.token);
    END IF;
END $$;

CREATE OR REPLACE FUNCTION runnerq.reject_message(
    w runnerq.write, a runnerq.activities, step text, request json, error json
) RETURNS void LANGUAGE plpgsql AS $$
DECLARE
    event_seq integer := runnerq.append(w, a.id, 'message_rejected', json_build_object(
        'topic', request -> 'topic', 'failure', error), claim => a.token);
BEGIN
    INSERT INTO runnerq.steps VALUES (a.id, event_seq, runnerq.now(), w.queue, step, 'receive', 'null');
END $$;

-- One act of a locked, running activity. Each takes effect once however often it is sent: most
-- record a step, and are then answered with its `value`.
CREATE OR REPLACE FUNCTION runnerq.act(
    w runnerq.write, a runnerq.activities, act text, step text, request json, payload json
) RETURNS json LANGUAGE plpgsql AS $$
DECLARE
    outcome json;
BEGIN
    IF act = 'emit' THEN
        RETURN runnerq.emit(w, a, step, request, payload);
    ELSIF act = 'decide_race' THEN
        RETURN runnerq.decide_race(w, a, step, request, payload);
    ELSIF act = 'retry_step' THEN
        PERFORM runnerq.retry_step(w, a, step, request, payload);
        RETURN '{}';
    ELSIF act = 'put_back' THEN
        IF NOT runnerq.straggles(w) THEN
            PERFORM runnerq.put_message_back(a.id, step, request ->> 'topic');
        END IF;
        RETURN '{}';
    ELSIF act = 'reject_signal' THEN
        PERFORM runnerq.reject_signal(w, a, step, payload);
        RETURN '{}';
    ELSIF NOT EXISTS (SELECT FROM runnerq.steps s WHERE (s.activity_id, s.name) = (a.id, step)) THEN
        CASE act
        WHEN 'compensate' THEN outcome := runnerq.note_compensation(w, a, step, request, payload);
        WHEN 'undo', 'keep' THEN PERFORM runnerq.settle_compensations(w, a, step, act);
        WHEN 'reject_message' THEN PERFORM runnerq.reject_message(w, a, step, request, payload);
        WHEN 'send' THEN outcome := runnerq.send_as_step(w, a, step, request, payload);
        END CASE;
    END IF;
    RETURN json_build_object('limit', outcome -> 'limit', 'nudged', outcome -> 'nudged',
        'ahead', outcome -> 'ahead', 'value',
        (SELECT s.result FROM runnerq.steps s WHERE (s.activity_id, s.name) = (a.id, step)));
END $$;

CREATE OR REPLACE FUNCTION runnerq.perform_acts(
    w runnerq.write, ids uuid[], tokens bigint[], acts text[], steps text[], requests json[],
    payloads json[]
) RETURNS SETOF runnerq.reply LANGUAGE plpgsql AS $$
DECLARE
    original xid8;
    held tid[];
    actor runnerq.activities;
    answers json[] := '{}';
BEGIN
    PERFORM runnerq.begin_write(w);
    original := runnerq.original(w, CASE WHEN w.repeated THEN ids END);
    PERFORM runnerq.lock(w, ids || ARRAY(
        SELECT (s.request ->> 'target')::uuid FROM unnest(acts, requests) s (act, request)
        WHERE s.act = 'send'
        UNION ALL
        SELECT d.id FROM unnest(ids, acts) s (id, act), LATERAL (
            SELECT * FROM runnerq.descendants(s.id) WHERE s.act = 'undo' OFFSET 0) d
        WHERE d.compensates AND d.unfinished));
    held := runnerq.held(w, ids, tokens);

    FOR n IN 1 .. cardinality(ids) LOOP
        answers[n] := '{}';
        CONTINUE WHEN held[n] IS NULL;
        SELECT * INTO actor FROM runnerq.activities a WHERE a.id = ids[n];
        answers[n] := runnerq.act(w, actor, acts[n], steps[n], requests[n], payloads[n]);
    END LOOP;

    RETURN QUERY SELECT * FROM runnerq.written(w, original);
    w.repeated := false;  -- each act is looked at anew, so a claim lost since is refused
    RETURN NEXT runnerq.answer(json_build_object(
        'answers', answers, 'refused', runnerq.refusals(w, ids, tokens, held)));
END $$;
CALL runnerq.pin_plans('runnerq.perform_acts');
