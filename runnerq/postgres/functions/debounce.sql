-- A debounced submit locks its key, so that two cannot both make an activity, and then the activity
-- that it would replace the input of, so that no claim can start that with the old one.

CREATE OR REPLACE FUNCTION runnerq.debounces(options json[]) RETURNS boolean LANGUAGE plpgsql AS $$
BEGIN
    -- The first test spares plain work the parsing.
    RETURN strpos(options[1]::text, '"debounce"') > 0 AND options[1] ->> 'debounce' IS NOT NULL;
END $$;

-- An insert waits for another's, even of a row that has been deleted since. Unlike an advisory lock
-- it takes no shared memory, and stands for no other key.
CREATE OR REPLACE FUNCTION runnerq.lock_debounces(w runnerq.write, types text[], keys text[])
RETURNS void LANGUAGE plpgsql AS $$
DECLARE
    held tid[];
BEGIN
    WITH taken AS (
        INSERT INTO runnerq.debouncing
        SELECT DISTINCT w.queue, type COLLATE "C", key COLLATE "C"
        FROM unnest(types, keys) s (type, key) ORDER BY 2, 3
        RETURNING ctid
    )
    SELECT array_agg(ctid) INTO held FROM taken;
    DELETE FROM runnerq.debouncing d WHERE d.ctid = ANY (held);
END $$;

-- The debounced activity that has never started, if there is one near the back of this line.
CREATE OR REPLACE FUNCTION runnerq.open_debounce(on_queue text, of_type text, of_key text)
RETURNS TABLE (id uuid) LANGUAGE sql STABLE AS $$
    SELECT back.id FROM (
        SELECT a.id, a.debounce, a.executor_id FROM runnerq.activities a
        WHERE (a.queue, a.type, a.key) = (on_queue, of_type, of_key) AND a.line_place > 0
        ORDER BY a.line_place DESC LIMIT 100) back
    WHERE back.debounce IS NOT NULL AND back.executor_id IS NULL LIMIT 1
$$;

-- Stores submits that are all debounced. Returns, for each, the activity that it went into.
CREATE OR REPLACE FUNCTION runnerq.debounce(
    w runnerq.write, ids uuid[], types text[], inputs json[], options json[]
) RETURNS uuid[] LANGUAGE plpgsql AS $$
DECLARE
    keys text[] := ARRAY(SELECT settings ->> 'key' FROM unnest(options) settings);
    waits double precision[] := ARRAY(SELECT settings ->> 'debounce' FROM unnest(options) settings);
    locked uuid[];
    owners uuid[];
    merged record;
BEGIN
    PERFORM runnerq.lock_debounces(w, types, keys);
    locked := ARRAY(
        SELECT waiting.id FROM (SELECT DISTINCT * FROM unnest(types, keys) s (type, key)) s,
             runnerq.open_debounce(w.queue, s.type, s.key) waiting);
    PERFORM runnerq.lock(w, locked);
    owners := ARRAY(
        SELECT coalesce((SELECT waiting.id FROM runnerq.open_debounce(w.queue, s.type, s.key) waiting
                         WHERE waiting.id IN (SELECT unnest(locked)) IS TRUE),
                        first_value(s.id) OVER (PARTITION BY s.type, s.key ORDER BY s.n))
        FROM unnest(ids, types, keys) WITH ORDINALITY s (id, type, key, n) ORDER BY s.n);
    PERFORM runnerq.store_activities(w, NULL, ids, owners, types, inputs, options, NULL, waits, NULL);

    FOR merged IN
        SELECT DISTINCT ON (s.owner) s.owner, s.input, s.settings, s.wait,
               count(*) OVER (PARTITION BY s.owner) AS count
        FROM unnest(ids, owners, inputs, options, waits)
            WITH ORDINALITY s (id, owner, input, settings, wait, n)
        WHERE s.owner <> s.id ORDER BY s.owner, s.n DESC
    LOOP
        UPDATE runnerq.inputs i
        SET data = merged.input, omitted = (merged.settings ->> 'no_input')::boolean
        WHERE i.activity_id = merged.owner;
        PERFORM runnerq.append(
            w, merged.owner, 'activity_debounced', json_build_object('count', merged.count), least(
                runnerq.after(merged.wait),
                (SELECT a.created_at + make_interval(secs => a.max_debounce)
                 FROM runnerq.activities a WHERE a.id = merged.owner)));
    END LOOP;
    INSERT INTO runnerq.merged_submits
    SELECT * FROM unnest(ids, owners) s (id, owner) WHERE s.owner <> s.id AND w.id IS NOT NULL;
    RETURN owners;
END $$;

-- What runnerq.debounce returned for these submits, if it has committed.
CREATE OR REPLACE FUNCTION runnerq.merged_into(ids uuid[]) RETURNS uuid[] LANGUAGE plpgsql AS $$
BEGIN
    RETURN ARRAY(
        SELECT coalesce((SELECT m.activity_id FROM runnerq.merged_submits m WHERE m.id = s.id), s.id)
        FROM unnest(ids) s (id));
END $$;
