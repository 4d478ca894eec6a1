-- name: key_holds
SELECT a.id, a.type, a.key, a.due_at, gate.held_by,
       (SELECT head.id FROM runnerq.line_head(a.queue, a.type, a.key) head
        WHERE a.line_place IS NOT NULL AND head.id <> a.id) AS behind
FROM unnest($2::uuid[]) wanted (id),
     LATERAL (SELECT * FROM runnerq.activities WHERE id = wanted.id OFFSET 0) a,
     runnerq.key_gate(a.queue, a.type, a.key) gate
WHERE a.queue = $1 AND a.key IS NOT NULL AND a.status IN ('pending', 'scheduled');

-- name: oldest_with_keys
SELECT DISTINCT ON (of_type) oldest.id
FROM runnerq.queued_types($1) of_type, unnest('{pending,scheduled}'::text[]) with_status,
     LATERAL (
         SELECT a.id, a.due_at FROM runnerq.activities a
         WHERE (a.queue, a.type, a.status) = ($1, of_type, with_status) AND a.due_at <= runnerq.now()
           AND a.key IS NOT NULL AND a.status IN ('pending', 'scheduled') AND a.depth >= 0
         ORDER BY a.due_at LIMIT 1) oldest
ORDER BY of_type, oldest.due_at;
