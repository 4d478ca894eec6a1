-- An activity that ends badly submits its compensations in the same transaction, as a chain: each
-- is parked on the wait '$turn' until the one before it has finished.

-- All that is below an activity. What is `spared` is a compensation, or is below one.
CREATE OR REPLACE FUNCTION runnerq.descendants(target uuid)
RETURNS TABLE (id uuid, unfinished boolean, compensates boolean, spared boolean)
LANGUAGE sql STABLE AS $$
    WITH RECURSIVE tree (id, unfinished, compensates, spared) AS (
        SELECT target, false, false, false
        UNION ALL
        SELECT child.*, tree.spared OR child.compensates FROM tree, LATERAL (
            SELECT a.id, a.finished_at IS NULL, a.compensates IS TRUE AS compensates
            FROM runnerq.activities a WHERE a.parent_id = tree.id OFFSET 0) child
    )
    SELECT * FROM tree WHERE id <> target
$$;

-- Those of these activities that have compensations to submit.
CREATE OR REPLACE FUNCTION runnerq.sagas(ids uuid[]) RETURNS uuid[] LANGUAGE plpgsql AS $$
BEGIN
    RETURN ARRAY(SELECT DISTINCT c.activity_id FROM runnerq.compensations c
                 WHERE c.activity_id = ANY (ids) AND NOT c.submitted);
END $$;

-- The rows that must be locked, beside their own, for these activities to end badly.
CREATE OR REPLACE FUNCTION runnerq.fallout(ids uuid[]) RETURNS uuid[] LANGUAGE plpgsql AS $$
DECLARE
    below uuid[] := ARRAY(
        SELECT DISTINCT d.id FROM unnest(runnerq.sagas(ids)) saga, runnerq.descendants(saga) d
        WHERE d.unfinished);
BEGIN
    RETURN below || runnerq.waiters(ids || below);
END $$;

-- Has a locked compensation wait for these, which are locked and unfinished, as well.
CREATE OR REPLACE FUNCTION runnerq.await_turn(
    w runnerq.write, waiter uuid, root uuid, earlier uuid[], not_before timestamptz
) RETURNS void LANGUAGE plpgsql AS $$
DECLARE
    added integer;
BEGIN
    INSERT INTO runnerq.dependencies (activity_id, root_id, target_id, queue, waits)
    SELECT waiter, root, target, w.queue, '{$turn}' FROM unnest(earlier) target
    ON CONFLICT DO NOTHING;
    GET DIAGNOSTICS added = ROW_COUNT;
    INSERT INTO runnerq.waits AS t (activity_id, deadline, remaining, armed, queue, name, kind)
    VALUES (waiter, not_before, added, true, w.queue, '$turn', 'wait_all')
    ON CONFLICT (activity_id, name) DO UPDATE SET remaining = t.remaining + added;
END $$;

-- Submits a locked activity's compensations, latest first, and returns their ids. The first follows
-- any that are under way below it, and none starts before `not_before`.
CREATE OR REPLACE FUNCTION runnerq.submit_compensations(
    w runnerq.write, saga runnerq.activities, not_before timestamptz
) RETURNS uuid[] LANGUAGE plpgsql AS $$
DECLARE
    earlier uuid[] := ARRAY(
        SELECT d.id FROM runnerq.descendants(saga.id) d WHERE d.compensates AND d.unfinished);
    compensation runnerq.compensations;
    ids uuid[] := '{}';
BEGIN
    PERFORM runnerq.lock_latecomers(w, earlier);
    earlier := ARRAY(
        SELECT a.id FROM runnerq.activities a WHERE a.id = ANY (earlier) AND a.finished_at IS NULL);
    FOR compensation IN
        SELECT * FROM runnerq.compensations c WHERE c.activity_id = saga.id AND NOT c.submitted
        ORDER BY c.seq DESC
    LOOP
        PERFORM runnerq.create_activities(
            w, saga, ARRAY[compensation.id], ARRAY[compensation.type], ARRAY[compensation.input],
            ARRAY[compensation.options], NULL, NULL, ARRAY[greatest(not_before, runnerq.now())]);
        IF earlier <> '{}' THEN
            PERFORM runnerq.await_turn(w, compensation.id, saga.root_id, earlier, not_before);
            PERFORM runnerq.append(
                w, compensation.id, 'activity_parked', '{"waits": ["$turn"]}', took => 0);
        END IF;
        earlier := ARRAY[compensation.id];
        ids := ids || compensation.id;
    END LOOP;
    RETURN ids;
END $$;

-- A compensation that is cancelled before its turn leaves its place in the chain to the next.
CREATE OR REPLACE FUNCTION runnerq.leave_chain(w runnerq.write, leaving uuid) RETURNS void
LANGUAGE plpgsql AS $$
DECLARE
    earlier uuid[] := ARRAY(
        SELECT d.target_id FROM runnerq.dependencies d
        WHERE d.activity_id = leaving AND d.root_id IS NOT NULL AND d.waits = '{$turn}');
    follower runnerq.dependencies;
BEGIN
    FOR follower IN
        SELECT * FROM runnerq.dependencies d WHERE d.target_id = leaving AND d.waits = '{$turn}'
    LOOP
        PERFORM runnerq.lock_latecomers(w, earlier || follower.activity_id);
        PERFORM runnerq.await_turn(w, follower.activity_id, follower.root_id, earlier, NULL);
    END LOOP;
    DELETE FROM runnerq.dependencies d WHERE d.target_id = ANY (earlier) AND d.activity_id = leaving;
    DELETE FROM runnerq.waits t WHERE t.activity_id = leaving AND t.name = '$turn';
END $$;

-- When the leases of the runs that were cancelled in this tree would have expired.
CREATE OR REPLACE FUNCTION runnerq.cut_off_until(target uuid) RETURNS timestamptz
LANGUAGE plpgsql AS $$
BEGIN
    RETURN (
        SELECT max(latest.due_at)
        FROM (SELECT target AS id UNION ALL SELECT d.id FROM runnerq.descendants(target) d) member,
             LATERAL (SELECT FROM runnerq.activities a
                      WHERE a.id = member.id AND a.status = 'cancelled' OFFSET 0) cancelled,
             LATERAL (SELECT e.due_at FROM runnerq.events e
                      WHERE e.activity_id = member.id AND e.name = 'activity_cancelled'
                      ORDER BY e.seq DESC LIMIT 1) latest);
END $$;

-- Every bad ending passes here before its waiters are told. Returns the locked activities that
-- have `ended`, with the descendants that were cancelled on their account.
CREATE OR REPLACE FUNCTION runnerq.compensate(w runnerq.write, ended uuid[]) RETURNS uuid[]
LANGUAGE plpgsql AS $$
DECLARE
    -- Never called in a WHERE clause: a volatile function there is run for every row of the table.
    sagas uuid[] := runnerq.sagas(ended);
    locked uuid[] := '{}';
    doomed uuid[];
    member uuid;
    saga runnerq.activities;
BEGIN
    IF sagas = '{}' THEN
        RETURN ended;
    END IF;
    sagas := ARRAY(
        SELECT a.id FROM runnerq.activities a WHERE a.id = ANY (sagas) AND a.status <> 'completed');
    LOOP  -- until no child was spawned while the locks were being taken
        doomed := ARRAY(SELECT DISTINCT d.id FROM unnest(sagas) top, runnerq.descendants(top) d
                        WHERE d.unfinished AND NOT d.spared);
        EXIT WHEN NOT EXISTS (SELECT unnest(doomed) EXCEPT SELECT unnest(locked));
        PERFORM runnerq.lock_latecomers(w, doomed);
        locked := doomed;
    END LOOP;
    FOREACH member IN ARRAY doomed LOOP
        PERFORM runnerq.cancel(w, member);
    END LOOP;

    sagas := sagas || runnerq.sagas(doomed);
    FOR saga IN
        SELECT * FROM runnerq.activities a WHERE a.id = ANY (sagas) ORDER BY a.depth DESC, a.id
    LOOP
        PERFORM runnerq.submit_compensations(w, saga, runnerq.cut_off_until(saga.id));
        UPDATE runnerq.compensations c SET (submitted, input, options) = (true, NULL, NULL)
        WHERE c.activity_id = saga.id;
    END LOOP;
    RETURN ended || doomed;
END $$;

-- `ctx.compensate`. The request has the compensation's id, type and options. Their number has a
-- `limit`, since one write must be able to submit them all.
CREATE OR REPLACE FUNCTION runnerq.note_compensation(
    w runnerq.write, a runnerq.activities, step text, request json, input json
) RETURNS json LANGUAGE plpgsql AS $$
DECLARE
    most CONSTANT integer := 10000;
    noted integer := coalesce((SELECT c.seq FROM runnerq.compensations c
                               WHERE c.activity_id = a.id ORDER BY c.seq DESC LIMIT 1), 0);
    ahead uuid := runnerq.ancestor_ahead(
        a, ARRAY[request ->> 'type'], ARRAY[(request ->> 'options')::json]);
BEGIN
    IF noted >= most THEN
        RETURN json_build_object('limit', most);
    ELSIF ahead IS NOT NULL THEN
        RETURN json_build_object('ahead', ahead);
    END IF;
    PERFORM runnerq.record_step(w, a, step, 'compensate', request -> 'type', NULL);
    INSERT INTO runnerq.compensations (activity_id, seq, id, queue, type, input, options)
    VALUES (a.id, noted + 1, (request ->> 'id')::uuid, w.queue, request ->> 'type', input,
            (request ->> 'options')::json);
    RETURN NULL;
END $$;

-- `ctx.undo` and `ctx.keep`. The step's value is the ids of the compensations that were submitted.
CREATE OR REPLACE FUNCTION runnerq.settle_compensations(
    w runnerq.write, a runnerq.activities, step text, step_kind text
) RETURNS void LANGUAGE plpgsql AS $$
DECLARE
    ids uuid[] := '{}';
BEGIN
    IF step_kind = 'undo' THEN
        ids := runnerq.submit_compensations(w, a, runnerq.cut_off_until(a.id));
    END IF;
    DELETE FROM runnerq.compensations c WHERE c.activity_id = a.id;
    PERFORM runnerq.record_step(w, a, step, step_kind, to_json(ids), NULL);
END $$;

-- One of these activities whose effects have been undone, or else the saga above the first that has
-- answered for it. A compensation, and what is below one, owes nothing to the saga that it undoes.
CREATE OR REPLACE FUNCTION runnerq.compensated(ids uuid[]) RETURNS uuid LANGUAGE plpgsql AS $$
BEGIN
    RETURN coalesce(
        (SELECT c.activity_id FROM runnerq.compensations c
         WHERE c.activity_id = ANY (ids) AND c.submitted LIMIT 1),
        (SELECT s.activity_id FROM runnerq.steps s
         WHERE s.activity_id = ANY (ids) AND s.kind = 'undo' AND s.result::text <> '[]' LIMIT 1),
        (WITH RECURSIVE line (id) AS (
             SELECT ids[1]
             UNION ALL
             SELECT (SELECT a.parent_id FROM runnerq.activities a
                     WHERE a.id = line.id AND a.compensates IS NULL)
             FROM line WHERE line.id IS NOT NULL)
         SELECT line.id FROM line, LATERAL (
             SELECT FROM runnerq.compensations c
             WHERE c.activity_id = line.id AND c.submitted LIMIT 1) undone
         LIMIT 1));
END $$;
