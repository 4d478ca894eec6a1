CREATE OR REPLACE FUNCTION runnerq.running(w runnerq.write, activity_type text) RETURNS bigint
LANGUAGE plpgsql AS $$
BEGIN
    RETURN (SELECT count(*) FROM runnerq.activities a
            WHERE (a.queue, a.status, a.type) = (w.queue, 'running', activity_type)
              AND a.priority >= 0);
END $$;

-- How many of `wanted` may start. The limit's row is locked before the running are counted, so
-- only one claim at a time can take the last place. Another claim skips the type, and comes back.
CREATE OR REPLACE FUNCTION runnerq.room(w runnerq.write, activity_type text, wanted integer) RETURNS integer
LANGUAGE plpgsql AS $$
DECLARE
    rule runnerq.limits;
    expired integer;
    freed_at timestamptz;
BEGIN
    SELECT * INTO rule FROM runnerq.limits l WHERE (l.queue, l.type) = (w.queue, activity_type);
    IF NOT FOUND THEN
        RETURN wanted;
    ELSIF rule.paused THEN
        RETURN 0;
    END IF;
    SELECT * INTO rule FROM runnerq.limits l WHERE (l.queue, l.type) = (w.queue, activity_type)
    FOR NO KEY UPDATE SKIP LOCKED;
    -- A claim is dated by the start of its statement. One that was overtaken must not use places
    -- that came free after that date, or its starts would crowd the window before.
    IF NOT FOUND OR rule.paused OR rule.rate_freed_at > runnerq.now() THEN
        RETURN 0;
    END IF;

    IF rule.max_concurrent IS NOT NULL THEN
        wanted := least(wanted, rule.max_concurrent - runnerq.running(w, activity_type));
    END IF;
    IF rule.rate_count IS NOT NULL THEN
        WITH gone AS (
            DELETE FROM runnerq.recent_starts r
            WHERE (r.queue, r.type) = (w.queue, activity_type)
              AND r.at <= runnerq.after(-rule.rate_per)
            RETURNING r.started, r.at
        )
        SELECT coalesce(sum(started), 0), max(at) + make_interval(secs => rule.rate_per)
        INTO expired, freed_at FROM gone;
        UPDATE runnerq.limits l SET rate_spent = l.rate_spent - expired, rate_freed_at = freed_at
        WHERE (l.queue, l.type) = (w.queue, activity_type) AND expired > 0;
        wanted := least(wanted, rule.rate_count - (rule.rate_spent - expired));
    END IF;
    RETURN greatest(wanted, 0);
END $$;

CREATE OR REPLACE FUNCTION runnerq.spend_rate(w runnerq.write, picked tid[]) RETURNS void
LANGUAGE plpgsql AS $$
BEGIN
    WITH spent AS (
        UPDATE runnerq.limits l SET rate_spent = l.rate_spent + starting.count
        FROM (SELECT a.type, count(*) FROM runnerq.activities a WHERE a.ctid = ANY (picked)
              GROUP BY a.type) starting
        WHERE (l.queue, l.type) = (w.queue, starting.type) AND l.rate_count IS NOT NULL
        RETURNING l.type, starting.count
    )
    INSERT INTO runnerq.recent_starts SELECT w.queue, type, runnerq.now(), count FROM spent;
END $$;

-- When a type can next start, as far as time alone decides: 'infinity' if it is paused or full.
CREATE OR REPLACE FUNCTION runnerq.opens_at(w runnerq.write, activity_type text) RETURNS timestamptz
LANGUAGE plpgsql AS $$
BEGIN
    RETURN (
        SELECT CASE
            WHEN l.paused THEN 'infinity'
            WHEN l.max_concurrent IS NOT NULL
                AND l.max_concurrent <= runnerq.running(w, l.type) THEN 'infinity'
            WHEN l.rate_spent >= l.rate_count THEN make_interval(secs => l.rate_per) + (
                SELECT min(r.at) FROM runnerq.recent_starts r
                WHERE (r.queue, r.type) = (l.queue, l.type))
        END
        FROM runnerq.limits l WHERE (l.queue, l.type) = (w.queue, activity_type));
END $$;

-- Sets the limits, if `limiting`, or else the pause. A row with neither is removed, so that claims
-- on a queue with no limits pay one index probe.
CREATE OR REPLACE FUNCTION runnerq.configure_limit(
    on_queue text, activity_type text, limiting boolean, pausing boolean,
    most_running integer, most_starts integer, per double precision
) RETURNS void LANGUAGE plpgsql AS $$
DECLARE
    rule runnerq.limits;
BEGIN
    INSERT INTO runnerq.limits AS l
    VALUES (on_queue, activity_type, coalesce(pausing, false), most_running, most_starts, per)
    ON CONFLICT (queue, type) DO UPDATE SET
        paused = coalesce(pausing, l.paused),
        max_concurrent = CASE WHEN limiting THEN most_running ELSE l.max_concurrent END,
        rate_count = CASE WHEN limiting THEN most_starts ELSE l.rate_count END,
        rate_per = CASE WHEN limiting THEN per ELSE l.rate_per END,
        rate_spent = CASE WHEN limiting AND most_starts IS NULL THEN 0 ELSE l.rate_spent END
    RETURNING * INTO rule;
    IF rule.rate_count IS NULL THEN
        DELETE FROM runnerq.recent_starts r WHERE (r.queue, r.type) = (on_queue, activity_type);
        DELETE FROM runnerq.limits l WHERE (l.queue, l.type) = (on_queue, activity_type)
            AND NOT l.paused AND l.max_concurrent IS NULL;
    END IF;
END $$;
