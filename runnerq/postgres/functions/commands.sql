-- A target, and its descendants that have not finished.
CREATE OR REPLACE FUNCTION runnerq.to_cancel(w runnerq.write, target uuid) RETURNS uuid[]
LANGUAGE plpgsql AS $$
BEGIN
    RETURN ARRAY(
        WITH RECURSIVE tree AS (
            SELECT a.id, true AS chosen FROM runnerq.activities a
            WHERE a.id = target AND a.queue = w.queue
            UNION ALL
            SELECT child.id, child.finished_at IS NULL FROM tree, LATERAL (
                SELECT a.id, a.finished_at FROM runnerq.activities a
                WHERE a.parent_id = tree.id OFFSET 0) child
        )
        SELECT id FROM tree WHERE chosen);
END $$;

-- A target, and the descendants that would fail it again if they were left as they are: those that
-- were cancelled with it, and each child that failed, unless its parent had stopped waiting for it.
CREATE OR REPLACE FUNCTION runnerq.to_retry(w runnerq.write, target uuid) RETURNS uuid[]
LANGUAGE plpgsql AS $$
BEGIN
    RETURN ARRAY(
        WITH RECURSIVE tree AS (
            SELECT a.id, true AS chosen, a.finished_at AS ended FROM runnerq.activities a
            WHERE a.id = target AND a.queue = w.queue
            UNION ALL
            SELECT child.id, verdict.chosen,
                   CASE WHEN verdict.chosen THEN child.finished_at ELSE tree.ended END
            FROM tree, LATERAL (
                SELECT a.id, a.status, a.finished_at,
                       (SELECT d.status IS NOT NULL OR d.waits <> '{}' FROM runnerq.dependencies d
                        WHERE (d.target_id, d.activity_id) = (a.id, tree.id)) AS awaited
                FROM runnerq.activities a WHERE a.parent_id = tree.id OFFSET 0
            ) child, LATERAL (SELECT CASE
                WHEN child.status = 'cancelled'
                    THEN child.finished_at = tree.ended OR tree.chosen AND child.awaited IS TRUE
                WHEN child.status IN ('failed', 'dead_letter')
                    THEN tree.chosen AND child.awaited IS NOT FALSE
                ELSE false END AS chosen) verdict
        )
        SELECT id FROM tree WHERE chosen);
END $$;

CREATE OR REPLACE FUNCTION runnerq.command_reach(w runnerq.write, command text, target uuid) RETURNS uuid[]
LANGUAGE plpgsql AS $$
BEGIN
    RETURN CASE command
        WHEN 'cancel_tree' THEN runnerq.to_cancel(w, target)
        WHEN 'retry' THEN runnerq.to_retry(w, target)
        ELSE ARRAY[target]
    END;
END $$;

-- Gives a failed activity a fresh start. What succeeded stays recorded, and sleeps keep their ends.
CREATE OR REPLACE FUNCTION runnerq.redrive(w runnerq.write, target uuid) RETURNS void LANGUAGE plpgsql AS $$
BEGIN
    DELETE FROM runnerq.steps s WHERE s.activity_id = target AND s.failure IS NOT NULL;
    DELETE FROM runnerq.waits t WHERE t.activity_id = target AND t.kind <> 'sleep';
    UPDATE runnerq.dependencies d SET status = NULL, failure = NULL
    WHERE d.activity_id = target AND d.root_id IS NOT NULL AND d.status <> 'completed';
    PERFORM runnerq.append(w, target, 'activity_redriven', due => runnerq.now());
END $$;

-- Carries out an operator's command or a signal, if the target's status is one of `allowed`.
CREATE OR REPLACE FUNCTION runnerq.command(
    w runnerq.write, command text, target uuid, allowed text[], argument text, payload json,
    delay double precision, run_at timestamptz
) RETURNS SETOF runnerq.reply LANGUAGE plpgsql AS $$
DECLARE
    original xid8;
    locked uuid[];
    reached uuid[];
    member uuid;
    found_status text;
    was_due timestamptz;
    nudged uuid[];
BEGIN
    PERFORM runnerq.begin_write(w);
    original := runnerq.original(w, CASE WHEN w.repeated THEN ARRAY[target] END);
    IF original IS NOT NULL THEN
        RETURN QUERY SELECT * FROM runnerq.written(w, original);
        RETURN NEXT runnerq.answer(json_build_object('done', true, 'nudged', ARRAY[target]));
        RETURN;
    END IF;

    locked := runnerq.command_reach(w, command, target);
    PERFORM runnerq.lock(
        w, locked || CASE WHEN command LIKE 'cancel%' THEN runnerq.waiters(locked) END);
    LOOP  -- until no child was spawned while the locks were being taken
        reached := runnerq.command_reach(w, command, target);
        EXIT WHEN NOT EXISTS (SELECT unnest(reached) EXCEPT SELECT unnest(locked));
        PERFORM runnerq.lock_latecomers(w, reached);
        locked := reached;
    END LOOP;

    SELECT a.status, a.due_at INTO found_status, was_due FROM runnerq.activities a
    WHERE a.id = target AND a.queue = w.queue;
    IF found_status IS NULL OR found_status <> ALL (allowed) THEN
        RETURN NEXT runnerq.answer(json_build_object('done', false, 'status', found_status));
        RETURN;
    END IF;

    CASE command
    WHEN 'cancel', 'cancel_tree' THEN
        FOREACH member IN ARRAY reached LOOP
            PERFORM runnerq.append(w, member, 'activity_cancelled');
        END LOOP;
        nudged := runnerq.tell_waiters(w, reached);
    WHEN 'retry' THEN
        FOREACH member IN ARRAY reached LOOP
            PERFORM runnerq.redrive(w, member);
        END LOOP;
    WHEN 'reschedule' THEN
        -- With no time given it is due now, and keeps its place in line if it was due already.
        PERFORM runnerq.append(w, target, 'activity_rescheduled', due => coalesce(
            run_at, runnerq.after(delay), least(was_due, runnerq.now())));
    WHEN 'set_priority' THEN
        PERFORM runnerq.append(
            w, target, 'priority_changed', json_build_object('priority', argument));
    WHEN 'signal' THEN
        INSERT INTO runnerq.signals VALUES (target, runnerq.now(), w.queue, argument, payload)
        ON CONFLICT (activity_id, name) DO UPDATE SET data = payload;
        PERFORM runnerq.append(w, target, 'signal_received', json_build_object('signal', argument));
        IF runnerq.count_down(w, target, argument, 1, 'signal') THEN
            nudged := ARRAY[target];
        END IF;
    END CASE;

    RETURN QUERY SELECT * FROM runnerq.written(w, NULL);
    RETURN NEXT runnerq.answer(json_build_object('done', true, 'nudged', nudged));
END $$;
CALL runnerq.pin_plans('runnerq.command');
