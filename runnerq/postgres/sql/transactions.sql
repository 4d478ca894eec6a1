-- name: submit_within
-- JSON travels as text both ways, because the caller's connection may have a codec of its own for
-- it. PostgreSQL holds the hint back until the commit, and drops it at a rollback.
SELECT (SELECT detail::text FROM runnerq.submit(
            ROW($1, NULL, NULL, false), $2, $3, $4::text[]::json[], $5::text[]::json[],
            $6, $7, $8, false)) AS answer,
       (SELECT count(pg_notify($9, payload)) FROM unnest($10::text[]) payload) AS hints;

-- name: submit_and_send_within
WITH sent AS (
    SELECT detail FROM runnerq.submit_and_send(
        ROW($1, NULL, NULL, false), $2, $3, $4::text[]::json[], $5::text[]::json[], $6, $7, $8,
        $11, $12::text::json, $13)
    WHERE name IS NULL
)
SELECT detail::text AS answer, (
    SELECT count(pg_notify($9, payload))
    FROM unnest($10::text[] || json_build_array('', 'nudge', detail -> 'owners')::text) payload)
FROM sent;
