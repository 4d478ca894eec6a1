-- A tick fires once, because only one write can advance its schedule from the revision at which it
-- was loaded. Taking a schedule first just keeps other workers from doing the same sums.

-- 0.1.0 parses every schedule of its queue, and would choke on an interval or ignore an overlap. So
-- those that have either are kept under another name in the column `queue`.
CREATE OR REPLACE FUNCTION runnerq.shelf(on_queue text) RETURNS text LANGUAGE sql IMMUTABLE
AS $$ SELECT on_queue || E'\x1f' $$;

CREATE OR REPLACE FUNCTION runnerq.save_schedule(
    on_queue text, shelved boolean, schedule text, of_type text, expression text, zone text,
    policy text, first_tick timestamptz, new_input json, new_options json
) RETURNS void LANGUAGE plpgsql AS $$
DECLARE
    home text := CASE WHEN shelved THEN runnerq.shelf(on_queue) ELSE on_queue END;
    other text := CASE WHEN shelved THEN on_queue ELSE runnerq.shelf(on_queue) END;
BEGIN
    PERFORM pg_advisory_xact_lock(hashtext('runnerq.schedules'), hashtext(on_queue || schedule));
    IF EXISTS (SELECT FROM runnerq.schedules s WHERE (s.queue, s.name) = (home, schedule)) THEN
        DELETE FROM runnerq.schedules s WHERE (s.queue, s.name) = (other, schedule);
    ELSE
        UPDATE runnerq.schedules s SET queue = home WHERE (s.queue, s.name) = (other, schedule);
    END IF;
    INSERT INTO runnerq.schedules AS s
        (queue, name, activity_type, cron, timezone, catch_up, next_at, input, options)
    VALUES (home, schedule, of_type, expression, zone, policy, first_tick, new_input, new_options)
    ON CONFLICT (queue, name) DO UPDATE SET
        (activity_type, cron, timezone, catch_up, input, options, revision) =
            (of_type, expression, zone, policy, new_input, new_options, excluded.revision),
        next_at = CASE WHEN (s.cron, s.timezone) = (expression, zone) THEN s.next_at
                       ELSE first_tick END;
END $$;

CREATE OR REPLACE FUNCTION runnerq.current_take(on_queue text, schedule text, revision bigint)
RETURNS SETOF runnerq.firings LANGUAGE sql STABLE AS $$
    SELECT * FROM runnerq.firings f
    WHERE (f.queue, f.name, f.taken_revision) = (on_queue, schedule, revision)
      AND f.taken_until > runnerq.now()
$$;

-- Takes due schedules for `lease` seconds. It returns only their names, since the server holds its
-- locks until the reply is sent. `next_look` is the seconds until there may be more.
CREATE OR REPLACE FUNCTION runnerq.take_schedules(
    on_queue text, most integer, most_bytes integer, lease double precision, shunned text[],
    OUT names text[], OUT next_look double precision
) LANGUAGE plpgsql AS $$
DECLARE
    due record;
BEGIN
    names := '{}';
    FOR due IN
        SELECT s.name, s.revision, s.input FROM runnerq.schedules s
        WHERE s.queue = on_queue AND NOT s.paused AND s.next_at <= runnerq.now()
          AND s.name NOT IN (SELECT unnest(shunned)) AND NOT EXISTS (
              SELECT FROM runnerq.current_take(on_queue, s.name, s.revision) OFFSET 0)
        ORDER BY s.next_at LIMIT most FOR NO KEY UPDATE SKIP LOCKED
    LOOP
        -- 0.1.0 has set this name since, and could not see what it was replacing.
        IF EXISTS (SELECT FROM runnerq.schedules s
                   WHERE (s.queue, s.name) = (left(on_queue, -1), due.name)
                     AND runnerq.shelf(s.queue) = on_queue) THEN
            DELETE FROM runnerq.schedules s WHERE (s.queue, s.name) = (on_queue, due.name);
            CONTINUE;
        END IF;
        INSERT INTO runnerq.firings AS f VALUES (on_queue, due.name, due.revision, runnerq.after(lease))
        ON CONFLICT (queue, name) DO UPDATE
        SET (taken_revision, taken_until) = (excluded.taken_revision, excluded.taken_until)
        WHERE (f.taken_revision = due.revision AND f.taken_until > runnerq.now()) IS NOT TRUE;
        CONTINUE WHEN NOT FOUND;  -- it was taken between the look and the lock
        names := names || due.name;
        most_bytes := most_bytes - octet_length(due.input::text);
        EXIT WHEN most_bytes <= 0;
    END LOOP;
    next_look := CASE WHEN names <> '{}' THEN 0 ELSE runnerq.seconds_until(least(
        (SELECT min(s.next_at) FROM runnerq.schedules s
         WHERE s.queue = on_queue AND NOT s.paused AND s.next_at > runnerq.now()),
        -- One that is due and that nobody has taken is locked, and is as good as taken.
        (SELECT min(coalesce(
             (SELECT taken_until FROM runnerq.current_take(on_queue, s.name, s.revision)),
             runnerq.after(lease)))
         FROM runnerq.schedules s
         WHERE s.queue = on_queue AND NOT s.paused AND s.next_at <= runnerq.now()
           AND s.name NOT IN (SELECT unnest(shunned))))) END;
END $$;
CALL runnerq.pin_plans('runnerq.take_schedules');

-- Advances schedules, and submits the activities of those that it could advance. `sources` has the
-- name of each activity's schedule.
CREATE OR REPLACE FUNCTION runnerq.fire_schedules(
    w runnerq.write, ids uuid[], types text[], inputs json[], options json[], keys text[],
    delays double precision[], run_ats timestamptz[], sources text[],
    names text[], loaded_revisions bigint[], next_ticks timestamptz[]
) RETURNS SETOF runnerq.reply LANGUAGE plpgsql AS $$
DECLARE
    original xid8;
    shelves text[] := ARRAY[w.queue, runnerq.shelf(w.queue)];
    advanced text[];
BEGIN
    PERFORM runnerq.begin_write(w);
    IF w.repeated THEN
        original := runnerq.original(w, ids);
    END IF;
    WITH free AS MATERIALIZED (
        SELECT locked.ctid, firing.next_tick, ticks.last
        FROM unnest(names, loaded_revisions, next_ticks) firing (name, revision, next_tick),
        LATERAL (SELECT min(run_ats[n]) AS first, max(run_ats[n]) AS last
                 FROM unnest(array_positions(sources, firing.name)) n) ticks,
        LATERAL (
            SELECT s.ctid FROM runnerq.schedules s
            WHERE s.queue = ANY (shelves) AND (s.name, s.revision) = (firing.name, firing.revision)
              -- A revision can come twice, if a move of the database left its sequence behind.
              AND s.next_at < firing.next_tick AND (ticks.first <= s.last_fired_at) IS NOT TRUE
            FOR NO KEY UPDATE SKIP LOCKED) locked
    ), changed AS (
        UPDATE runnerq.schedules s
        SET revision = DEFAULT, next_at = free.next_tick,
            last_fired_at = coalesce(free.last, s.last_fired_at)
        FROM free WHERE s.ctid = free.ctid RETURNING s.queue, s.name
    ), signed AS (
        INSERT INTO runnerq.firings (queue, name, advanced_by) SELECT queue, name, w.id FROM changed
        ON CONFLICT (queue, name) DO UPDATE SET advanced_by = w.id, taken_until = NULL
    )
    SELECT array_agg(name) INTO advanced FROM changed;

    PERFORM runnerq.create_activities(
        w, NULL, array_agg(id), array_agg(type), array_agg(input), array_agg(settings),
        CASE WHEN keys IS NOT NULL THEN array_agg(key) END, array_agg(delay), array_agg(run_at))
    FROM unnest(ids, types, inputs, options, keys, delays, run_ats, sources)
        s (id, type, input, settings, key, delay, run_at, source)
    WHERE source = ANY (advanced);

    RETURN QUERY SELECT * FROM runnerq.written(w, original);
    IF w.repeated THEN
        advanced := ARRAY(SELECT f.name FROM runnerq.firings f
                          WHERE f.queue = ANY (shelves) AND f.name = ANY (names)
                            AND f.advanced_by = w.id);
    END IF;
    RETURN NEXT runnerq.answer(json_build_object('advanced', coalesce(advanced, '{}')));
END $$;
CALL runnerq.pin_plans('runnerq.fire_schedules');

-- For 0.1.0, whose workers race for one schedule at a time. A loser looks again at once, so it waits.
CREATE OR REPLACE FUNCTION runnerq.fire_schedule(
    w runnerq.write, ids uuid[], types text[], inputs json[], options json[], keys text[],
    delays double precision[], run_ats timestamptz[],
    schedule text, loaded_revision bigint, next_tick timestamptz
) RETURNS SETOF runnerq.reply LANGUAGE plpgsql SET lock_timeout = '1500ms' AS $$
BEGIN
    PERFORM pg_advisory_xact_lock(w.id);
    PERFORM FROM runnerq.schedules s WHERE (s.queue, s.name) = (w.queue, schedule) FOR NO KEY UPDATE;
    RETURN QUERY SELECT * FROM runnerq.fire_schedules(
        w, ids, types, inputs, options, keys, delays, run_ats,
        array_fill(schedule, ARRAY[cardinality(ids)]),
        ARRAY[schedule], ARRAY[loaded_revision], ARRAY[next_tick]) r
    WHERE r.name IS NOT NULL;
END $$;
CALL runnerq.pin_plans('runnerq.fire_schedule');
