-- A job that kills its process takes its neighbours' leases with it, and they are all requeued
-- together. An activity whose last two runs or more ended so is a suspect. A worker starts suspects
-- apart, so that the next death tells the guilty one from the rest.

-- How many of an activity's latest runs, in a row, ended with an expired lease.
CREATE OR REPLACE FUNCTION runnerq.strikes(a runnerq.activities) RETURNS bigint
LANGUAGE plpgsql AS $$
BEGIN
    IF a.attempts_spent < 2 OR a.last_error ->> 'type' <> 'LeaseExpired' THEN
        RETURN 0;
    END IF;
    RETURN (
        SELECT count(*) FROM runnerq.events e
        WHERE e.activity_id = a.id AND e.name = 'activity_requeued' AND e.seq > coalesce((
            SELECT survived.seq FROM runnerq.events survived
            WHERE survived.activity_id = a.id
              AND survived.name IN ('activity_retrying', 'activity_parked', 'activity_redriven',
                                    'activity_snoozed', 'activity_continued')
            ORDER BY survived.seq DESC LIMIT 1), 0));
END $$;

-- Whether this worker has a suspect that another must keep away from. One is on trial for its first
-- second, and four times as long for each further strike; but nobody's last attempt is shared.
CREATE OR REPLACE FUNCTION runnerq.trial_under_way(w runnerq.write, for_last_attempt boolean)
RETURNS boolean LANGUAGE plpgsql AS $$
BEGIN
    RETURN EXISTS (
        SELECT FROM runnerq.running_activities(w) a, runnerq.strikes(a) strikes
        WHERE a.executor_id = w.executor_id AND a.attempts_spent >= 2 AND strikes >= 2 AND (
            for_last_attempt OR a.attempt >= a.max_attempts
            OR runnerq.after(-(4 ^ least(strikes - 2, 10))) < (
                SELECT e.at FROM runnerq.events e
                WHERE e.activity_id = a.id AND e.name = 'activity_started'
                ORDER BY e.seq DESC LIMIT 1)));
END $$;

-- Moves a locked suspect back in its lane, twice as far each time, so that a crowd spreads out.
CREATE OR REPLACE FUNCTION runnerq.put_off(w runnerq.write, a runnerq.activities) RETURNS void
LANGUAGE plpgsql AS $$
DECLARE
    last_delay double precision := (
        SELECT date_part('epoch', e.due_at - e.at) FROM runnerq.events e
        WHERE (e.activity_id, e.seq) = (a.id, a.seq) AND e.name = 'activity_rescheduled');
BEGIN
    PERFORM runnerq.append(w, a.id, 'activity_rescheduled', due => runnerq.after(
        least(greatest(2 * last_delay, 0.1), 30) * (0.75 + random() / 2)));
END $$;

-- Of the locked rows that a claim has picked, those that may start. The others are put off.
CREATE OR REPLACE FUNCTION runnerq.screen(w runnerq.write, picked tid[]) RETURNS tid[]
LANGUAGE plpgsql AS $$
DECLARE
    suspect record;
    admitted boolean := false;
BEGIN
    FOR suspect IN
        SELECT place, a FROM unnest(picked) place JOIN runnerq.activities a ON a.ctid = place
        WHERE CASE WHEN a.attempts_spent >= 2 THEN runnerq.strikes(a) >= 2 END
    LOOP
        -- A worker has several claims in flight, which take turns here.
        IF NOT admitted
            AND pg_try_advisory_xact_lock(hashtext('runnerq.suspects'), hashtext(w.executor_id))
        THEN
            admitted := NOT runnerq.trial_under_way(
                w, (suspect.a).attempts_spent + 1 >= (suspect.a).max_attempts);
            CONTINUE WHEN admitted;
        END IF;
        PERFORM runnerq.put_off(w, suspect.a);
        picked := array_remove(picked, suspect.place);
    END LOOP;
    RETURN picked;
END $$;
