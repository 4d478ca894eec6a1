-- $1 activities that are due, and pinned to a version that no worker has.
INSERT INTO runnerq.activities (
    id, root_id, queue, type, status, priority, depth, created_at, due_at, retry_delay,
    max_retry_delay, metadata, version)
SELECT id, id, 'default', 'job-0', 'pending', 1, 0, now(), now(), 2, 3600, '{}', 'old'
FROM generate_series(1, $1::integer) n, LATERAL (SELECT lpad(to_hex(n), 32, '0')::uuid AS id) numbered;
