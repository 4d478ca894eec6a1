-- Every worker sees a tick come. The one that advances the revision submits; the rest do nothing.
CREATE OR REPLACE FUNCTION runnerq.fire_schedule(
    w runnerq.write, ids uuid[], types text[], inputs json[], options json[], keys text[],
    delays double precision[], run_ats timestamptz[],
    schedule text, loaded_revision bigint, next_tick timestamptz
) RETURNS SETOF runnerq.reply LANGUAGE plpgsql AS $$
BEGIN
    PERFORM runnerq.begin_write(w);
    UPDATE runnerq.schedules s
    SET revision = DEFAULT, next_at = next_tick,
        last_fired_at = coalesce(run_ats[cardinality(ids)], s.last_fired_at)
    WHERE (s.queue, s.name, s.revision) = (w.queue, schedule, loaded_revision);
    IF FOUND THEN
        PERFORM runnerq.create_activities(
            w, NULL, ids, types, inputs, options, keys, delays, run_ats);
    END IF;
    RETURN QUERY
    SELECT * FROM runnerq.written(w, runnerq.original(w, CASE WHEN w.repeated THEN ids END));
END $$;
CALL runnerq.pin_plans('runnerq.fire_schedule');
