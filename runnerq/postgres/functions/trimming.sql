-- Retention of the generations that an activity has left behind, whether or not it has finished.

-- The names of an activity's streams, at one probe each.
CREATE OR REPLACE FUNCTION runnerq.stream_names(owner uuid) RETURNS SETOF text
LANGUAGE sql STABLE AS $$
    WITH RECURSIVE names (name) AS (
        SELECT min(i.stream) FROM runnerq.stream_items i WHERE i.activity_id = owner
        UNION ALL
        SELECT (SELECT min(i.stream) FROM runnerq.stream_items i
                WHERE i.activity_id = owner AND i.stream > name)
        FROM names WHERE name IS NOT NULL
    )
    SELECT name FROM names WHERE name IS NOT NULL
$$;

-- Deletes up to `most` items from before the cut, and says how many. A stream's last item stays,
-- because its offsets go on from there.
CREATE OR REPLACE FUNCTION runnerq.trim_streams(cut runnerq.continuations, most integer)
RETURNS integer LANGUAGE plpgsql AS $$
DECLARE
    name text;
    item record;
    first_kept bigint;
    deleted integer;
    total integer := 0;
BEGIN
    FOR name IN SELECT * FROM runnerq.stream_names(cut.activity_id) LOOP
        FOR item IN
            SELECT i.place, i.generation FROM runnerq.stream_items i
            WHERE (i.activity_id, i.stream) = (cut.activity_id, name)
            ORDER BY i.place LIMIT most - total + 1
        LOOP
            first_kept := item.place;
            EXIT WHEN item.generation >= cut.generation;
        END LOOP;
        DELETE FROM runnerq.stream_items i
        WHERE (i.activity_id, i.stream) = (cut.activity_id, name) AND i.place < first_kept;
        GET DIAGNOSTICS deleted = ROW_COUNT;
        total := total + deleted;
        EXIT WHEN total >= most;
    END LOOP;
    RETURN total;
END $$;

-- A child with all that is below it, unless some of that is too young, awaited or unread.
CREATE OR REPLACE FUNCTION runnerq.spent_branch(w runnerq.write, child uuid, cutoff timestamptz)
RETURNS uuid[] LANGUAGE plpgsql AS $$
DECLARE
    members uuid[] := child || ARRAY(SELECT d.id FROM runnerq.descendants(child) d ORDER BY d.id);
BEGIN
    IF EXISTS (
        SELECT FROM runnerq.activities a WHERE a.id = ANY (members) AND (
            a.finished_at IS NULL OR a.finished_at > cutoff OR runnerq.unread(w.queue, a.id, a.seq))
    ) OR EXISTS (
        SELECT FROM (
            SELECT DISTINCT d.root_id FROM runnerq.dependencies d
            WHERE d.target_id = ANY (members) AND d.activity_id <> ALL (members) AND (
                SELECT a.status <> 'completed' FROM runnerq.activities a WHERE a.id = d.activity_id)
        ) consumer, LATERAL (
            SELECT FROM runnerq.tree(consumer.root_id) other
            WHERE other.finished_at IS NULL LIMIT 1) live
    ) THEN
        RETURN NULL;
    END IF;
    RETURN members;
END $$;

-- Deletes the spent children from before the cut, looking at up to `most` of those that are old
-- enough. It goes on from `last_child`, which comes back NULL once it has seen them all.
CREATE OR REPLACE FUNCTION runnerq.trim_children(
    w runnerq.write, cut runnerq.continuations, cutoff timestamptz, most integer,
    deadline timestamptz, INOUT last_child uuid, OUT trees integer, OUT activities integer
) LANGUAGE plpgsql AS $$
DECLARE
    child record;
    members uuid[];
BEGIN
    SELECT 0, 0 INTO trees, activities;
    FOR child IN
        SELECT a.id, coalesce(a.parent_generation, 0) < cut.generation AND a.finished_at <= cutoff AS old
        FROM runnerq.activities a
        WHERE a.parent_id = cut.activity_id
          AND a.id > coalesce(last_child, '00000000-0000-0000-0000-000000000000')
        ORDER BY a.id
    LOOP
        last_child := child.id;
        IF child.old THEN
            most := most - 1;
            members := runnerq.spent_branch(w, child.id, cutoff);
            -- Asked again under the locks, which a retry or a new waiter would need.
            IF members IS NOT NULL AND runnerq.seize(w, members) THEN
                IF members = runnerq.spent_branch(w, child.id, cutoff) THEN
                    PERFORM runnerq.delete_trees(w, members);
                    SELECT trees + 1, activities + cardinality(members) INTO trees, activities;
                END IF;
            END IF;
        END IF;
        IF most <= 0 OR clock_timestamp() > deadline THEN
            RETURN;
        END IF;
    END LOOP;
    last_child := NULL;
END $$;

-- Locks the activity, and returns the furthest of its continuations, from `due` on, to which one
-- statement may trim it. A subscription that has read an event has read those before it.
CREATE OR REPLACE FUNCTION runnerq.next_cut(
    w runnerq.write, due runnerq.continuations, cutoff timestamptz, most_rows integer
) RETURNS runnerq.continuations LANGUAGE plpgsql AS $$
BEGIN
    PERFORM FROM runnerq.activities a WHERE a.id = due.activity_id FOR NO KEY UPDATE SKIP LOCKED;
    IF NOT FOUND OR runnerq.unread(w.queue, due.activity_id, due.seq - 1) THEN
        RETURN NULL;
    END IF;
    RETURN (
        SELECT c FROM runnerq.continuations c
        WHERE c.activity_id = due.activity_id
          AND c.generation BETWEEN due.generation AND due.generation + 100
          AND c.at <= cutoff AND c.seq <= due.seq + most_rows
          AND NOT runnerq.unread(w.queue, c.activity_id, c.seq - 1)
        ORDER BY c.generation DESC LIMIT 1);
END $$;

-- One batch, from `place` and `last_child` on. A continuation's row stays for as long as a child
-- from before it does, so that later sweeps come back.
CREATE OR REPLACE FUNCTION runnerq.trim_generations(
    w runnerq.write, age double precision, most integer, deadline timestamptz,
    INOUT place runnerq.bookmark, INOUT last_child uuid,
    OUT trees integer, OUT activities integer, OUT histories integer, OUT finished boolean
) LANGUAGE plpgsql AS $$
DECLARE
    after_all_classes CONSTANT integer := 100;
    -- A client that repeats a write knows it by its event, so that must outlast the repeats.
    cutoff timestamptz := place.began - make_interval(secs => greatest(age, 60));
    rows_left integer := 10000;
    due runnerq.continuations;
    cut runnerq.continuations;
    deleted integer;
    children record;
BEGIN
    SELECT 0, 0, 0, false INTO trees, activities, histories, finished;
    IF place.class < after_all_classes THEN
        place := (place.began, after_all_classes, '-infinity', '00000000-0000-0000-0000-000000000000');
    END IF;
    FOR look IN 1 .. 1000 LOOP
        SELECT * INTO due FROM runnerq.continuations c
        WHERE c.queue = w.queue AND c.seq > 0 AND c.at BETWEEN place.finished_at AND cutoff
          AND (c.at, c.activity_id) > (place.finished_at, place.id)
        ORDER BY c.at, c.activity_id LIMIT 1;
        finished := NOT FOUND;
        EXIT WHEN finished;

        cut := runnerq.next_cut(w, due, cutoff, rows_left);
        IF cut.activity_id IS NOT NULL THEN
            rows_left := rows_left - runnerq.trim_streams(cut, rows_left);
            EXIT WHEN rows_left <= 0;

            DELETE FROM runnerq.events e WHERE e.activity_id = cut.activity_id AND e.seq < cut.seq;
            GET DIAGNOSTICS deleted = ROW_COUNT;
            SELECT histories + least(deleted, 1), rows_left - deleted INTO histories, rows_left;
            DELETE FROM runnerq.message_keys k
            WHERE k.activity_id = cut.activity_id AND k.seq > 0 AND k.seq < cut.seq;
            DELETE FROM runnerq.continuations c
            WHERE c.activity_id = cut.activity_id AND c.generation < cut.generation;

            -- The children are read once in a sweep, at the last cut.
            IF cut.generation = due.generation AND NOT coalesce((
                SELECT c.at <= cutoff FROM runnerq.continuations c
                WHERE c.activity_id = cut.activity_id AND c.generation > cut.generation
                ORDER BY c.generation LIMIT 1), false)
            THEN
                children := runnerq.trim_children(w, cut, cutoff, most - trees, deadline, last_child);
                SELECT children.last_child, trees + children.trees, activities + children.activities
                INTO last_child, trees, activities;
                EXIT WHEN last_child IS NOT NULL;
                DELETE FROM runnerq.continuations c
                WHERE (c.activity_id, c.generation) = (cut.activity_id, cut.generation)
                  AND NOT EXISTS (
                      SELECT FROM runnerq.activities a WHERE a.parent_id = cut.activity_id
                        AND coalesce(a.parent_generation, 0) < cut.generation);
            END IF;
        END IF;
        place := (place.began, place.class, due.at, due.activity_id);
        last_child := NULL;
        EXIT WHEN greatest(trees, histories) >= most OR rows_left <= 0 OR clock_timestamp() > deadline;
    END LOOP;
END $$;
