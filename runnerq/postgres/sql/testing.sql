-- The test kit's statements. A database's name cannot be a parameter, and the kit makes each one up.

-- name: create_test_database
CREATE DATABASE {name} TEMPLATE {template};

-- name: drop_test_database
DROP DATABASE {name} WITH (FORCE);

-- name: install_test_clock
CREATE OR REPLACE FUNCTION runnerq.skip_time(seconds double precision, moment timestamptz)
RETURNS boolean LANGUAGE plpgsql SET lock_timeout = '5s' AS $$
DECLARE
    skipped interval;
BEGIN
    -- A claim or a heartbeat in flight would write a lease by the old clock, and so lose it.
    LOCK TABLE runnerq.activities IN EXCLUSIVE MODE;
    seconds := coalesce(seconds, runnerq.seconds_until(moment));
    IF seconds < 0 THEN
        RETURN false;
    END IF;
    skipped := make_interval(secs => seconds);
    UPDATE runnerq.activities SET lease_expires_at = lease_expires_at + skipped
    WHERE status = 'running';
    UPDATE runnerq.executors
    SET last_seen = last_seen + skipped, expected_by = expected_by + skipped
    WHERE NOT stopped AND expected_by >= runnerq.now();
    EXECUTE format(
        'CREATE OR REPLACE FUNCTION runnerq.now() RETURNS timestamptz LANGUAGE sql STABLE AS %L',
        format('SELECT statement_timestamp() + make_interval(secs => %s)',
               seconds - runnerq.seconds_until(statement_timestamp())));
    RETURN true;
END $$;

-- name: skip_test_time
SELECT runnerq.skip_time($1, $2);

-- name: outstanding_work
-- What is running, and what workers that serve the types $2 and the versions $3 would do without
-- time passing.
WITH held_back AS (
    SELECT l.type FROM runnerq.limits l
    WHERE l.queue = $1 AND (l.paused OR l.rate_count <= (
        SELECT sum(r.started) FROM runnerq.recent_starts r
        WHERE (r.queue, r.type) = (l.queue, l.type) AND r.at > runnerq.after(-l.rate_per)))
)
SELECT format('%s %s is %s', a.type, a.id, a.status) FROM runnerq.activities a
WHERE a.queue = $1 AND (
    a.status = 'running'
    OR a.status IN ('pending', 'scheduled', 'waiting') AND a.due_at <= runnerq.now()
       AND a.type = ANY ($2) AND (a.version IS NULL OR a.version = ANY ($3))
       AND NOT EXISTS (SELECT FROM held_back h WHERE h.type IN (a.type, ''))
       AND (a.key IS NULL OR a.status = 'waiting' OR (
           SELECT gate.held_by IS NULL FROM runnerq.key_gate($1, a.type, a.key) gate
       ) AND (a.line_place IS NULL OR a.id = (SELECT id FROM runnerq.line_head($1, a.type, a.key)))))
UNION ALL
SELECT format('a key of %s may have come free', t.type) FROM runnerq.turns t
WHERE t.queue = $1 AND t.priority = 4 AND t.type = ANY ($2)
  AND NOT EXISTS (SELECT FROM held_back h WHERE h.type IN (t.type, ''))
UNION ALL
SELECT format('schedule %s is due', s.name) FROM runnerq.schedules s
WHERE s.queue IN ($1, runnerq.shelf($1)) AND NOT s.paused AND s.next_at <= runnerq.now()
LIMIT 5;

-- name: events_of_others
SELECT name, activity_id, activity_type, seq, attempt, at, executor_id, root_id, parent_id,
       due_at, claim_lag, duration, detail
FROM runnerq.events
WHERE queue = $1 AND name = ANY ($2) AND coalesce(executor_id <> ALL ($3), true) ORDER BY pos;
