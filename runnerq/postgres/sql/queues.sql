-- name: queue_names
-- One step along an index for each queue, however many activities it has.
WITH RECURSIVE found(queue, place) AS (
    SELECT $1::text COLLATE "C", 0
    UNION ALL
    SELECT least(
        (SELECT a.queue FROM runnerq.activities a
         WHERE a.queue > f.queue AND a.priority >= 0 ORDER BY a.queue LIMIT 1),
        (SELECT min(e.queue) FROM runnerq.executors e WHERE e.queue > f.queue),
        (SELECT rtrim(min(s.queue), runnerq.shelf('')) FROM runnerq.schedules s
         WHERE s.queue > runnerq.shelf(f.queue)),
        (SELECT min(l.queue) FROM runnerq.limits l WHERE l.queue > f.queue),
        (SELECT min(s.queue) FROM runnerq.subscriptions s WHERE s.queue > f.queue)
    ), f.place + 1
    FROM found f WHERE f.queue IS NOT NULL AND f.place < $2
)
SELECT queue FROM found WHERE place > 0 AND queue IS NOT NULL ORDER BY place;

-- name: describe_queues
-- The order keeps each count on its index: a scan of the table might never reach its limit.
SELECT q.name, c.*,
    (SELECT count(*) FROM runnerq.executors e
     WHERE e.queue = q.name AND NOT e.stopped AND e.expected_by >= runnerq.now()) AS workers,
    EXISTS (SELECT FROM runnerq.limits l
            WHERE l.queue = q.name AND l.type = '' AND l.paused) AS paused
FROM unnest($1::text[]) WITH ORDINALITY q(name, place), LATERAL (
    SELECT least(count(*) FILTER (WHERE s.status IN ('pending', 'scheduled')), $2) AS queued,
           count(*) FILTER (WHERE s.status = 'running') AS running,
           count(*) FILTER (WHERE s.status = 'waiting') AS waiting,
           count(*) FILTER (WHERE s.status = 'dead_letter') AS dead_letters
    FROM unnest('{pending,scheduled,running,waiting,dead_letter}'::text[]) s(status),
    LATERAL (
        SELECT FROM runnerq.activities a
        WHERE a.queue = q.name AND a.status = s.status AND a.priority >= 0
        ORDER BY a.type, a.parent_id IS NULL, a.id LIMIT $2
    ) counted
) c
ORDER BY q.place;
