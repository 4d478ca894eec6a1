CREATE OR REPLACE FUNCTION runnerq.wake_sleepers(w runnerq.write, most integer) RETURNS void
LANGUAGE plpgsql AS $$
DECLARE
    sleeper record;
BEGIN
    FOR sleeper IN
        SELECT a.id, a.due_at FROM runnerq.activities a
        WHERE a.queue = w.queue AND a.status = 'waiting' AND a.due_at <= runnerq.now()
        ORDER BY a.due_at LIMIT most FOR NO KEY UPDATE SKIP LOCKED
    LOOP
        PERFORM runnerq.wake(w, sleeper.id, 'timer', sleeper.due_at);
    END LOOP;
END $$;
