-- The durable feed. A subscription's cursor is a snapshot: it has taken the events of every
-- transaction that the snapshot sees. Moving to a newer snapshot takes those that committed in
-- between, however late, and a transaction that is still open holds nothing up.

-- Transaction ids mean something only within one cluster.
CREATE OR REPLACE FUNCTION runnerq.cluster_id() RETURNS bigint LANGUAGE sql STABLE
AS 'SELECT system_identifier FROM pg_control_system()';

-- The events, on any queue, of the transactions before `horizon` that `taken` does not see.
CREATE OR REPLACE FUNCTION runnerq.events_between(taken pg_snapshot, horizon xid8)
RETURNS SETOF runnerq.events LANGUAGE sql STABLE AS $$
    SELECT * FROM runnerq.events e WHERE e.tx >= pg_snapshot_xmax(taken) AND e.tx < horizon
    UNION ALL
    SELECT * FROM runnerq.events e WHERE e.tx = ANY (ARRAY(SELECT pg_snapshot_xip(taken)))
$$;

-- The window from `taken` to the running statement. A restore can bring transaction ids that this
-- cluster has yet to reach: a first window takes those too, and later ones must not scan them.
CREATE OR REPLACE FUNCTION runnerq.events_since(taken pg_snapshot) RETURNS SETOF runnerq.events
LANGUAGE sql STABLE AS $$
    SELECT * FROM runnerq.events_between(taken, CASE WHEN pg_snapshot_xmax(taken) = '1'
        THEN '9223372036854775807' ELSE pg_snapshot_xmax(pg_current_snapshot()) END)
$$;

-- The last event that is here although, by its transaction id, it has not committed; or 0.
CREATE OR REPLACE FUNCTION runnerq.restored_pos() RETURNS bigint LANGUAGE plpgsql STABLE AS $$
BEGIN
    RETURN (SELECT coalesce(max(e.pos), 0)
            FROM runnerq.events_between(pg_current_snapshot(), '9223372036854775807') e);
END $$;
CALL runnerq.pin_plans('runnerq.restored_pos');

-- Keeps reading and dropping apart. A row lock would make every idle poll a write.
CREATE OR REPLACE FUNCTION runnerq.lock_cursor(subscription_id integer) RETURNS void LANGUAGE sql
AS $$ SELECT pg_advisory_xact_lock(hashtext('runnerq.undelivered'), subscription_id) $$;

-- Moves a cursor to the present, and returns the first position in the window, if there is any.
CREATE OR REPLACE FUNCTION runnerq.take_window(was runnerq.subscriptions) RETURNS bigint
LANGUAGE plpgsql AS $$
DECLARE
    first_pos bigint;
BEGIN
    WITH fresh AS (
        SELECT e.queue, e.pos, e.activity_id, e.seq
        FROM runnerq.events_since(was.taken) e WHERE e.pos > was.restored_pos
    ), advanced AS (
        UPDATE runnerq.subscriptions s SET
            taken = pg_current_snapshot(),
            restored_pos = CASE WHEN pg_snapshot_xmax(was.taken) = '1'
                THEN runnerq.restored_pos() ELSE s.restored_pos END
        WHERE (s.queue, s.name) = (was.queue, was.name) AND EXISTS (SELECT FROM fresh)
    ), sorted AS (
        INSERT INTO runnerq.undelivered
        SELECT was.id, seq, pos, activity_id, queue FROM fresh WHERE queue = was.queue ORDER BY pos
        RETURNING pos
    )
    SELECT min(pos) INTO first_pos FROM sorted;
    RETURN first_pos;
END $$;

-- Acknowledges the batch from `done_from` to `done_to`, and returns the next. The caller is the
-- subscription's one consumer. Every scan starts from a position, to step over what was deleted.
-- Events go by `pos`: ordering by transaction or by time can swap one activity's events.
-- `event` is NULL if it was being deleted just as the subscription was made.
CREATE OR REPLACE FUNCTION runnerq.next_batch(
    on_queue text, subscription_name text, subscription_id integer,
    done_from bigint, done_to bigint, most integer
) RETURNS TABLE (place bigint, event runnerq.events) LANGUAGE plpgsql AS $$
DECLARE
    cursor_row runnerq.subscriptions;
    next_pos bigint;
BEGIN
    PERFORM runnerq.lock_cursor(subscription_id);
    SELECT * INTO cursor_row FROM runnerq.subscriptions s
    WHERE (s.queue, s.name, s.id) = (on_queue, subscription_name, subscription_id);
    IF NOT FOUND THEN
        RAISE no_data_found;
    END IF;
    DELETE FROM runnerq.undelivered u
    WHERE u.subscription = subscription_id AND u.pos BETWEEN done_from AND done_to;

    SELECT u.pos INTO next_pos FROM runnerq.undelivered u
    WHERE u.subscription = subscription_id AND u.pos > done_to ORDER BY u.pos LIMIT 1;
    IF NOT FOUND THEN
        -- A late commit has lower positions than those already acknowledged.
        next_pos := runnerq.take_window(cursor_row);
    END IF;

    RETURN QUERY
    SELECT u.pos, (SELECT e FROM runnerq.events e
                   WHERE (e.activity_id, e.seq) = (u.activity_id, u.seq))
    FROM runnerq.undelivered u WHERE u.subscription = subscription_id AND u.pos >= next_pos
    ORDER BY u.pos LIMIT most;
END $$;
CALL runnerq.pin_plans('runnerq.next_batch');

-- Whether some subscription has yet to acknowledge an activity's event, and so those before it.
CREATE OR REPLACE FUNCTION runnerq.unread(on_queue text, target uuid, target_seq integer) RETURNS boolean
LANGUAGE plpgsql STABLE AS $$
BEGIN
    RETURN EXISTS (
        SELECT FROM runnerq.subscriptions s, runnerq.events e
        WHERE s.queue = on_queue AND (e.activity_id, e.seq) = (target, target_seq) AND (
            e.pos > s.restored_pos AND NOT pg_visible_in_snapshot(e.tx, s.taken)
            OR EXISTS (SELECT FROM runnerq.undelivered u
                       WHERE (u.subscription, u.pos) = (s.id, e.pos) OFFSET 0)
            OR s.cluster_id <> runnerq.cluster_id()));
END $$;

-- How far behind a subscription is, counted up to 100,000.
CREATE OR REPLACE FUNCTION runnerq.lag(s runnerq.subscriptions, OUT lag bigint, OUT lag_seconds float8)
LANGUAGE plpgsql STABLE AS $$
BEGIN
    SELECT count(*), coalesce(-runnerq.seconds_until(min(at)), 0) INTO lag, lag_seconds
    FROM ((SELECT CASE WHEN row_number() OVER (ORDER BY u.pos) = 1 THEN
                      (SELECT e.at FROM runnerq.events e
                       WHERE (e.activity_id, e.seq) = (u.activity_id, u.seq)) END AS at
           FROM runnerq.undelivered u WHERE u.subscription = s.id)
          UNION ALL
          SELECT e.at FROM runnerq.events_since(s.taken) e
          WHERE e.queue = s.queue AND e.pos > s.restored_pos
          LIMIT 100000) behind;
END $$;
CALL runnerq.pin_plans('runnerq.lag');

-- Like next_batch for a reader that keeps its own cursor, and holds nothing back from retention.
CREATE OR REPLACE FUNCTION runnerq.tail(on_queue text, taken pg_snapshot, restored_pos bigint)
RETURNS SETOF runnerq.events LANGUAGE plpgsql STABLE AS $$
BEGIN
    RETURN QUERY SELECT * FROM runnerq.events_since(taken) e
    WHERE e.queue = on_queue AND e.pos > restored_pos;
END $$;
CALL runnerq.pin_plans('runnerq.tail');

CREATE OR REPLACE FUNCTION runnerq.drop_subscription(on_queue text, subscription_name text) RETURNS boolean
LANGUAGE plpgsql AS $$
DECLARE
    dropped integer;
BEGIN
    PERFORM runnerq.lock_cursor(s.id) FROM runnerq.subscriptions s
    WHERE (s.queue, s.name) = (on_queue, subscription_name);
    DELETE FROM runnerq.subscriptions s WHERE (s.queue, s.name) = (on_queue, subscription_name)
    RETURNING s.id INTO dropped;
    DELETE FROM runnerq.undelivered u WHERE u.subscription = dropped;
    RETURN dropped IS NOT NULL;
END $$;
