-- name: recordings
-- All that a replay of each activity reads, from one snapshot and in a read-only transaction.
-- Payloads are given as text, so that no tool that reformats the document can change a number.
SELECT json_build_object(
    'format', 'runnerq-export-1', 'id', a.id, 'queue', a.queue, 'type', a.type,
    'root_id', a.root_id, 'parent_id', a.parent_id, 'depth', a.depth,
    'attempt', a.attempts_spent + 1, 'generation', coalesce(a.generation, 0),
    'metadata', a.metadata, 'key', a.key,
    'input', (SELECT i.data::text FROM runnerq.given_inputs($1, ARRAY[a.id]) i),
    'steps', coalesce(replay.steps, '[]'),
    'waits', ARRAY(
        SELECT json_build_object('name', t.name, 'kind', t.kind, 'parked', t.armed AND last.parked)
        FROM runnerq.waits t WHERE t.activity_id = a.id AND t.name <> '$turn'),
    'places', coalesce(replay.places, '{}'),
    'seen', coalesce(replay.seen, '[]'),
    'children', ARRAY(
        SELECT json_build_object('id', c.id, 'type', c.type, 'result', c.result::text)
        FROM runnerq.steps s,
             json_array_elements_text(CASE s.kind WHEN 'spawn' THEN s.result -> 'ids' END) child,
             LATERAL (SELECT * FROM runnerq.activities WHERE id = child::uuid OFFSET 0) c
        WHERE s.activity_id = a.id),
    'failed_before', ARRAY(
        SELECT DISTINCT e.detail ->> 'step' FROM runnerq.events e
        WHERE e.activity_id = a.id AND e.name = 'step_failed')
)::text
FROM set_config('transaction_read_only', 'on', true), unnest($2::uuid[]) wanted,
LATERAL (SELECT * FROM runnerq.activities WHERE id = wanted OFFSET 0) a,
LATERAL (
    SELECT coalesce((
        SELECT e.name = 'activity_parked' FROM runnerq.events e
        WHERE e.activity_id = a.id
          AND e.name IN ('activity_started', 'activity_parked', 'activity_redriven')
        ORDER BY e.seq DESC LIMIT 1), false) AS parked) last,
LATERAL (
    SELECT json_agg(json_build_object('name', r.name, 'kind', r.kind,
                                      'result', r.result::text, 'failure', r.failure)
                    ORDER BY r.place) FILTER (WHERE r.kind IS NOT NULL) AS steps,
           json_agg(json_build_object('id', r.target_id, 'status', r.status,
                                      'result', r.result::text, 'failure', r.failure))
               FILTER (WHERE r.target_id IS NOT NULL) AS seen,
           json_object_agg(r.name, r.place ORDER BY r.place) FILTER (WHERE r.name <> '$turn') AS places
    FROM runnerq.replay($1, a.id, NULL, NULL) r) replay
WHERE a.queue = $1;
