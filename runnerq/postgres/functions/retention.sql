CREATE OR REPLACE FUNCTION runnerq.tree(root uuid) RETURNS SETOF runnerq.activities LANGUAGE sql STABLE AS $$
    SELECT * FROM runnerq.activities a WHERE a.id = root
    UNION ALL
    SELECT * FROM runnerq.activities a WHERE a.root_id = root AND a.depth > 0
$$;

-- Why a tree must stay, or NULL if it may go.
CREATE OR REPLACE FUNCTION runnerq.reason_to_keep(w runnerq.write, root uuid, finished_by timestamptz)
RETURNS text LANGUAGE plpgsql AS $$
DECLARE
    followed boolean := EXISTS (SELECT FROM runnerq.subscriptions s WHERE s.queue = w.queue);
BEGIN
    RETURN CASE
        WHEN EXISTS (
            SELECT FROM runnerq.tree(root) member
            WHERE member.finished_at IS NULL OR member.finished_at > finished_by) THEN 'unfinished'
        -- Each consumer's tree is read once, however many of the members it depends on.
        WHEN EXISTS (
            SELECT FROM (
                SELECT DISTINCT d.root_id FROM runnerq.tree(root) member, LATERAL (
                    SELECT root_id FROM runnerq.dependencies
                    WHERE target_id = member.id AND root_id <> root OFFSET 0) d
            ) consumer, LATERAL (
                SELECT FROM runnerq.tree(consumer.root_id) other
                WHERE other.finished_at IS NULL LIMIT 1) live) THEN 'pinned'
        WHEN followed AND EXISTS (
            SELECT FROM runnerq.tree(root) member
            WHERE runnerq.unread(w.queue, member.id, member.seq)) THEN 'unread'
    END;
END $$;

-- Locks a whole tree and its keys without waiting. Returns its members, or NULL if any is in use.
CREATE OR REPLACE FUNCTION runnerq.seize_tree(w runnerq.write, root uuid) RETURNS uuid[]
LANGUAGE plpgsql AS $$
DECLARE
    members uuid[];
    seized boolean;
BEGIN
    -- The root goes first, or two sweeps could each take a part of the tree and both give up.
    PERFORM FROM runnerq.activities a WHERE a.id = root FOR UPDATE SKIP LOCKED;
    IF NOT FOUND THEN
        RETURN NULL;
    END IF;
    SELECT array_agg(member.id), bool_and(
        EXISTS (SELECT FROM runnerq.activities a WHERE a.id = member.id FOR UPDATE SKIP LOCKED)
        AND (member.idempotency_key IS NULL OR EXISTS (
            SELECT FROM runnerq.idempotency_keys k
            WHERE (k.queue, k.type, k.key) = (w.queue, member.type, member.idempotency_key)
            FOR UPDATE SKIP LOCKED
        ) OR NOT EXISTS (
            SELECT FROM runnerq.idempotency_keys k
            WHERE (k.queue, k.type, k.key, k.activity_id)
                = (w.queue, member.type, member.idempotency_key, member.id) OFFSET 0)))
    INTO members, seized FROM runnerq.tree(root) member;
    -- A member that was retried just before its lock may have spawned since the tree was read.
    IF seized AND cardinality(members) = (SELECT count(*) FROM runnerq.tree(root)) THEN
        RETURN members;
    END IF;
    RETURN NULL;
END $$;

CREATE OR REPLACE FUNCTION runnerq.delete_trees(w runnerq.write, members uuid[]) RETURNS void
LANGUAGE plpgsql AS $$
BEGIN
    DELETE FROM runnerq.idempotency_keys k WHERE k.ctid = ANY (ARRAY(
        SELECT (SELECT own.ctid FROM runnerq.idempotency_keys own
                WHERE (own.queue, own.type, own.key, own.activity_id)
                    = (w.queue, a.type, a.idempotency_key, a.id))
        FROM runnerq.activities a WHERE a.id = ANY (members) AND a.idempotency_key IS NOT NULL));
    DELETE FROM runnerq.events WHERE activity_id = ANY (members);
    DELETE FROM runnerq.inputs WHERE activity_id = ANY (members);
    DELETE FROM runnerq.steps WHERE activity_id = ANY (members);
    DELETE FROM runnerq.waits WHERE activity_id = ANY (members);
    DELETE FROM runnerq.signals WHERE activity_id = ANY (members);
    DELETE FROM runnerq.dependencies WHERE activity_id = ANY (members) AND root_id IS NOT NULL;
    DELETE FROM runnerq.activities WHERE id = ANY (members);
END $$;

-- The operator's delete. Returns why it was refused, or NULL.
CREATE OR REPLACE FUNCTION runnerq.delete_tree(w runnerq.write, root uuid) RETURNS text
LANGUAGE plpgsql AS $$
DECLARE
    target runnerq.activities;
    members uuid[];
    reason text;
BEGIN
    PERFORM runnerq.begin_write(w);
    SELECT * INTO target FROM runnerq.activities a WHERE a.id = root AND a.queue = w.queue;
    IF NOT FOUND THEN
        RETURN CASE WHEN NOT w.repeated THEN 'missing' END;
    ELSIF target.parent_id IS NOT NULL THEN
        RETURN 'child';
    END IF;
    members := runnerq.seize_tree(w, root);
    reason := runnerq.reason_to_keep(w, root, 'infinity');
    IF reason IS NULL THEN
        IF members IS NULL THEN
            RAISE lock_not_available USING MESSAGE = 'another transaction is using the tree';
        END IF;
        PERFORM runnerq.delete_trees(w, members);
    END IF;
    RETURN reason;
END $$;
CALL runnerq.pin_plans('runnerq.delete_tree');

-- Finished activities of one kind, oldest first.
CREATE OR REPLACE FUNCTION runnerq.finished_by(
    on_queue text, with_status text, roots boolean, already_trimmed boolean, cutoff timestamptz
) RETURNS SETOF runnerq.activities LANGUAGE sql STABLE AS $$
    SELECT * FROM runnerq.activities a
    WHERE (a.queue, a.status, (a.parent_id IS NULL), a.trimmed)
        = (on_queue, with_status, roots, already_trimmed) AND a.finished_at <= cutoff
    ORDER BY a.finished_at
$$;

-- Removes the histories of up to `most` activities that finished by `cutoff`, and counts them.
CREATE OR REPLACE FUNCTION runnerq.trim_histories(
    w runnerq.write, statuses text[], cutoff timestamptz, most integer, patience bigint
) RETURNS integer LANGUAGE plpgsql AS $$
DECLARE
    trimming uuid[] := ARRAY(
        SELECT free.id
        FROM unnest(statuses) with_status, unnest('{true,false}'::boolean[]) roots,
             LATERAL (SELECT id, seq
                      FROM runnerq.finished_by(w.queue, with_status, roots, false, cutoff)
                      ORDER BY finished_at LIMIT most + patience) old,
             LATERAL (SELECT a.id FROM runnerq.activities a
                      WHERE a.id = old.id AND a.seq = old.seq AND NOT a.trimmed
                        AND NOT runnerq.unread(w.queue, old.id, old.seq)
                      FOR NO KEY UPDATE SKIP LOCKED) free
        LIMIT most);
BEGIN
    DELETE FROM runnerq.events e WHERE e.activity_id = ANY (trimming);
    UPDATE runnerq.activities a SET trimmed = true WHERE a.id = ANY (trimming);
    RETURN cardinality(trimming);
END $$;

-- One batch of retention. A NULL age keeps that class for ever. The root decides a tree's class,
-- and the tree's age counts from the last of its members to finish.
CREATE OR REPLACE FUNCTION runnerq.sweep(
    w runnerq.write, completed_age double precision, failed_age double precision,
    events_age double precision, most integer,
    OUT trees integer, OUT activities integer, OUT histories integer
) LANGUAGE plpgsql AS $$
DECLARE
    finished_statuses text[] := '{completed,failed,dead_letter,cancelled}';
    -- Subscriptions read oldest first, so behind this many unread trees the rest are unread too.
    patience bigint := greatest(most, 500);
    unread integer;
    class record;
    root uuid;
    reason text;
    members uuid[];
    doomed uuid[] := '{}';
BEGIN
    PERFORM runnerq.begin_write(w);
    trees := 0;
    <<classes>>
    FOR class IN
        SELECT status, trimmed, runnerq.after(
            -CASE status WHEN 'completed' THEN completed_age ELSE failed_age END) AS cutoff
        FROM unnest(finished_statuses) status, unnest('{true,false}'::boolean[]) trimmed
    LOOP
        unread := 0;
        FOR root IN
            SELECT id
            FROM runnerq.finished_by(w.queue, class.status, true, class.trimmed, class.cutoff)
        LOOP
            reason := runnerq.reason_to_keep(w, root, class.cutoff);
            unread := unread + (reason IS NOT DISTINCT FROM 'unread')::integer;
            EXIT WHEN unread >= patience;
            CONTINUE WHEN reason IS NOT NULL;
            members := runnerq.seize_tree(w, root);
            -- Asked again under the locks, which a retry or a new waiter would need.
            CONTINUE WHEN members IS NULL
                OR runnerq.reason_to_keep(w, root, class.cutoff) IS NOT NULL;
            doomed := doomed || members;
            trees := trees + 1;
            EXIT classes WHEN trees >= most OR cardinality(doomed) >= greatest(most, 10000);
        END LOOP;
    END LOOP;
    PERFORM runnerq.delete_trees(w, doomed);
    activities := cardinality(doomed);
    histories := runnerq.trim_histories(
        w, finished_statuses, runnerq.after(-events_age), most, patience);
END $$;
CALL runnerq.pin_plans('runnerq.sweep');
