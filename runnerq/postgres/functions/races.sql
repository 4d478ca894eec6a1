-- Records a race's verdict and closes its losers' waits. It may replace an earlier verdict, whose
-- winner raised an error that has passed.
CREATE OR REPLACE FUNCTION runnerq.decide_race(
    w runnerq.write, a runnerq.activities, step text, request json, error json
) RETURNS json LANGUAGE plpgsql AS $$
DECLARE
    verdict json := request ->> 'verdict';
BEGIN
    IF NOT EXISTS (SELECT FROM runnerq.steps s WHERE (s.activity_id, s.name) = (a.id, step)
                     AND s.result::text = verdict::text) THEN
        DELETE FROM runnerq.steps s WHERE (s.activity_id, s.name) = (a.id, step);
        PERFORM runnerq.record_step(w, a, step, 'race', verdict, error);
    END IF;
    PERFORM runnerq.close_wait(a.id, lost.name, lost.targets)
    FROM json_to_recordset(request -> 'waits') lost (name text, targets uuid[]);
    RETURN '{}';
END $$;
