-- The queued activities of one type and status that have a key, from activities_keyed_by_age.
CREATE OR REPLACE FUNCTION runnerq.keyed_queue(on_queue text, of_type text, with_status text)
RETURNS TABLE (key text, due_at timestamptz) LANGUAGE sql STABLE AS $$
    SELECT a.key, a.due_at FROM runnerq.activities a
    WHERE (a.queue, a.type, a.status) = (on_queue, of_type, with_status)
      AND a.key IS NOT NULL AND a.status IN ('pending', 'scheduled') AND a.depth >= 0
$$;

-- All the keyed work that is due, oldest first within each type and status.
CREATE OR REPLACE FUNCTION runnerq.keyed_backlog(on_queue text)
RETURNS TABLE (type text, key text, due_at timestamptz) LANGUAGE sql STABLE AS $$
    SELECT of_type, due.* FROM runnerq.queued_types(on_queue) of_type,
        unnest('{pending,scheduled}'::text[]) with_status,
        LATERAL (SELECT * FROM runnerq.keyed_queue(on_queue, of_type, with_status) q
                 WHERE q.due_at <= runnerq.now() ORDER BY q.due_at OFFSET 0) due
$$;

-- The keys with the most due work, and what holds each back. Past 20,000 due activities, the rest
-- are known from a sample.
CREATE OR REPLACE FUNCTION runnerq.busiest_keys(on_queue text, most integer)
RETURNS TABLE (
    type text, key text, backlog bigint, exact boolean, running bigint, oldest_due_age float8,
    held_by text, head_id uuid
) LANGUAGE plpgsql STABLE AS $$
#variable_conflict use_column
DECLARE
    most_counted CONSTANT integer := 20000;
    percent real := runnerq.sample_percent();
    w runnerq.write := ROW(on_queue, NULL, NULL, NULL);
BEGIN
    RETURN QUERY
    WITH front AS MATERIALIZED (
        SELECT * FROM runnerq.keyed_backlog(on_queue) LIMIT most_counted
    ), whole AS MATERIALIZED (
        SELECT count(*) < most_counted AS counted FROM front
    ), busiest AS MATERIALIZED (
        SELECT type, key, max(count) AS count, min(oldest) AS oldest FROM (
            SELECT type, key, count(*), min(due_at) AS oldest FROM front GROUP BY 1, 2
            UNION ALL
            SELECT a.type, a.key, round(count(*) * 100 / percent)::bigint, min(a.due_at)
            FROM runnerq.activities a TABLESAMPLE SYSTEM (percent) REPEATABLE (0)
            WHERE NOT (SELECT counted FROM whole) AND a.queue = on_queue AND a.key IS NOT NULL
              AND a.status IN ('pending', 'scheduled') AND a.due_at <= runnerq.now()
            GROUP BY 1, 2) counts
        GROUP BY 1, 2 ORDER BY 3 DESC, 4, 1, 2 LIMIT most
    ), type_holds AS MATERIALIZED (
        SELECT l.type, CASE WHEN l.paused THEN 'type_paused' ELSE 'type_limit' END AS reason
        FROM runnerq.limits l
        WHERE l.queue = on_queue AND runnerq.opens_at(w, l.type) > runnerq.now()
    )
    SELECT b.type COLLATE "default", b.key COLLATE "default", b.count,
           (SELECT counted FROM whole) OR percent = 100,
           (SELECT count(*) FROM runnerq.activities a
            WHERE (a.queue, a.type, a.key) = (on_queue, b.type, b.key) AND a.status = 'running'),
           -runnerq.seconds_until(least(b.oldest, next.due_at)),
           coalesce((SELECT 'queue_paused' FROM type_holds h WHERE h.type = ''),
                    gate.held_by,
                    CASE WHEN (next.due_at <= runnerq.now()) IS NOT TRUE THEN 'order' END,
                    (SELECT reason FROM type_holds h WHERE h.type = b.type)),
           (SELECT id FROM runnerq.line_head(on_queue, b.type, b.key))
    FROM busiest b, runnerq.key_gate(on_queue, b.type, b.key) gate,
         LATERAL (SELECT min(due_at) AS due_at FROM runnerq.key_heads(on_queue, b.type, b.key)) next
    ORDER BY b.count DESC, b.oldest, b.type, b.key;
END $$;
CALL runnerq.pin_plans('runnerq.busiest_keys');
