-- The Django app's statements.

-- name: empty_tables
DO $$
DECLARE
    names text := (
        SELECT string_agg(format('runnerq.%I', tablename), ', ') FROM pg_tables
        WHERE schemaname = 'runnerq' AND tablename NOT IN ('migrations', 'upgrades', 'installation'));
BEGIN
    IF names IS NOT NULL THEN
        EXECUTE 'TRUNCATE ' || names;
    END IF;
END $$;

-- name: has_test_clock
SELECT to_regproc('runnerq.skip_time') IS NOT NULL;

-- name: queue_of
SELECT queue FROM runnerq.activities WHERE id = $1;

-- name: is_uncommitted
-- Whether this very transaction has submitted or changed it, and so holds it back.
SELECT EXISTS (
    SELECT FROM runnerq.events
    WHERE queue = $1 AND activity_id = $2 AND tx = pg_current_xact_id_if_assigned());

-- name: queues_in_use
SELECT queue FROM runnerq.activities WHERE finished_at IS NULL GROUP BY queue ORDER BY queue;

-- name: unserved_type
SELECT min(type) FROM runnerq.activities
WHERE queue = $1 AND status IN ('pending', 'scheduled') AND due_at <= runnerq.now()
  AND type <> ALL ($2);

-- name: end_idling_limit
SET LOCAL idle_in_transaction_session_timeout TO DEFAULT;

-- name: savepoint
SAVEPOINT runnerq_drain;

-- name: release_savepoint
RELEASE SAVEPOINT runnerq_drain;

-- name: roll_back_to_savepoint
ROLLBACK TO SAVEPOINT runnerq_drain;
