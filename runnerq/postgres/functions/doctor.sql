-- Runs that have lately hung or lost their process, newest first within each kind of trouble. It
-- reads the running activities, the latest `most_events` events and the latest dead letters.
CREATE OR REPLACE FUNCTION runnerq.troubled_runs(
    on_queue text, recently interval, most_events integer, most_dead_letters integer
) RETURNS TABLE (trouble text, type text, id uuid, executor_id text, strikes bigint)
LANGUAGE plpgsql AS $$
BEGIN
    RETURN QUERY
    WITH setbacks AS MATERIALIZED (
        SELECT * FROM (
            SELECT e.queue, e.name, e.activity_id, e.activity_type, e.executor_id, e.at, e.detail
            FROM runnerq.events e WHERE e.tx < pg_snapshot_xmax(pg_current_snapshot())
            ORDER BY e.tx DESC LIMIT most_events) e
        WHERE e.queue = on_queue AND e.name IN (
            'activity_retrying', 'activity_dead_letter', 'activity_requeued', 'activity_rescheduled')
    )
    (SELECT 'hung', e.activity_type COLLATE "default", e.activity_id, e.executor_id, NULL::bigint
     FROM setbacks e
     WHERE e.at > runnerq.now() - recently AND e.detail ->> 'cause' = 'timeout'
       AND e.detail -> 'failure' ->> 'message' LIKE '%, and hangs:%'
     GROUP BY 2, 3, 4 ORDER BY max(e.at) DESC)
    UNION ALL
    (SELECT 'suspect', a.type COLLATE "default", a.id, a.executor_id, struck
     FROM (SELECT e.activity_id FROM setbacks e
           WHERE e.name IN ('activity_requeued', 'activity_rescheduled')
           UNION SELECT a.id FROM runnerq.running_activities(ROW(on_queue, NULL, NULL, NULL)) a
           WHERE a.attempts_spent >= 2) seen (id)
     JOIN runnerq.activities a ON a.id = seen.id, runnerq.strikes(a) struck
     WHERE a.finished_at IS NULL AND struck >= 2 ORDER BY struck DESC, a.id DESC)
    UNION ALL
    (SELECT 'dead', dead.type COLLATE "default", dead.id, dead.executor_id, NULL
     FROM unnest('{true,false}'::boolean[]) roots, unnest('{true,false}'::boolean[]) is_trimmed,
     LATERAL (
         SELECT * FROM runnerq.activities a
         WHERE (a.queue, a.status, (a.parent_id IS NULL), a.trimmed)
             = (on_queue, 'dead_letter', roots, is_trimmed)
           AND a.finished_at > runnerq.now() - recently
         ORDER BY a.finished_at DESC LIMIT most_dead_letters) dead
     WHERE dead.last_error ->> 'type' = 'LeaseExpired' ORDER BY dead.finished_at DESC);
END $$;
CALL runnerq.pin_plans('runnerq.troubled_runs');

-- Writes enough to need new pages, and deletes it. Returns the tables that the role may not use.
CREATE OR REPLACE FUNCTION runnerq.try_write() RETURNS text[] LANGUAGE plpgsql AS $$
DECLARE
    written tid[];
    refused text[] := ARRAY(
        SELECT DISTINCT c.relname::text
        FROM pg_class c, unnest('{SELECT,INSERT,UPDATE,DELETE}'::text[]) privilege
        WHERE c.relnamespace = 'runnerq'::regnamespace AND c.relkind = 'r'
          AND c.relname NOT IN ('migrations', 'upgrades', 'installation')
          AND NOT has_table_privilege(c.oid, privilege) ORDER BY 1);
BEGIN
    IF refused = '{}' THEN
        -- Each row is too short to be compressed. There are enough for autovacuum to take them
        -- away and give back their pages, so the next try needs new ones again.
        WITH probe AS (
            INSERT INTO runnerq.probes SELECT repeat('x', 1900) FROM generate_series(1, 64)
            RETURNING ctid
        )
        SELECT array_agg(ctid) INTO written FROM probe;
        DELETE FROM runnerq.probes p WHERE p.ctid = ANY (written);
    END IF;
    RETURN refused;
END $$;
