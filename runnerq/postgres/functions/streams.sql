-- Appends `items`, a JSON array, to a stream of a locked activity. The request has the `stream`, the
-- `writer`, and how many items that writer has sent `before`, by which a repeat is known. A new
-- writer begins a new attempt, and first copies that many from the last: they were the same.
CREATE OR REPLACE FUNCTION runnerq.emit(
    w runnerq.write, a runnerq.activities, in_step text, request json, items json
) RETURNS json LANGUAGE plpgsql AS $$
DECLARE
    longest CONSTANT integer := 1000000;
    name text := request ->> 'stream';
    before integer := request ->> 'before';
    sent json[] := ARRAY(SELECT json_array_elements(items));
    total integer := before + cardinality(sent);
    series runnerq.stream_writers;
    tail runnerq.stream_items;
    this_generation integer := coalesce(a.generation, 0);
BEGIN
    SELECT * INTO series FROM runnerq.stream_writers s
    WHERE (s.activity_id, s.stream, s.step) = (a.id, name, in_step);
    SELECT * INTO tail FROM runnerq.stream_items i WHERE (i.activity_id, i.stream) = (a.id, name)
    ORDER BY i.place DESC LIMIT 1;
    tail.place := coalesce(tail.place, 0);
    tail.length := CASE WHEN tail.generation = this_generation THEN tail.length ELSE 0 END;

    IF series.writer IS DISTINCT FROM (request ->> 'writer')::bigint THEN
        sent := ARRAY(SELECT i.data FROM runnerq.items_of(series) i LIMIT before) || sent;
        series := ROW(a.id, request ->> 'writer', tail.place + 1, coalesce(series.attempt, 0) + 1, 0,
                      w.queue, name, in_step);
    ELSIF series.items >= total THEN
        RETURN '{}';
    END IF;
    IF tail.length + cardinality(sent) > longest THEN
        RETURN json_build_object('limit', longest);
    ELSIF runnerq.straggles(w) THEN
        RETURN '{}';
    END IF;

    INSERT INTO runnerq.stream_items
    SELECT a.id, tail.place + n, this_generation, tail.length + n, series.attempt, w.queue, name,
           in_step, data
    FROM unnest(sent) WITH ORDINALITY s (data, n);
    series.items := total;
    INSERT INTO runnerq.stream_writers SELECT series.* ON CONFLICT (activity_id, stream, step)
    DO UPDATE SET (writer, first_place, attempt, items) =
        (series.writer, series.first_place, series.attempt, total);
    RETURN '{}';
END $$;

CREATE OR REPLACE FUNCTION runnerq.items_of(series runnerq.stream_writers)
RETURNS SETOF runnerq.stream_items LANGUAGE sql STABLE AS $$
    SELECT * FROM runnerq.stream_items i
    WHERE (i.activity_id, i.stream) = (series.activity_id, series.stream)
      AND i.place >= series.first_place AND i.step = series.step
    ORDER BY i.place LIMIT series.items
$$;

-- What earlier runs emitted outside any step, for a replay to compare with its own.
CREATE OR REPLACE FUNCTION runnerq.emitted(on_queue text, owner uuid, name text)
RETURNS TABLE (writer bigint, digests bytea[]) LANGUAGE plpgsql STABLE AS $$
BEGIN
    RETURN QUERY
    SELECT s.writer,
           ARRAY(SELECT sha256(convert_to(i.data::text, 'UTF8')) FROM runnerq.items_of(s) i)
    FROM runnerq.stream_writers s
    WHERE (s.activity_id, s.stream, s.step) = (owner, name, '') AND s.queue = on_queue
      AND s.items > 0;
END $$;
CALL runnerq.pin_plans('runnerq.emitted');

-- The items after an offset, or with none the last; and always the activity's status, if it exists,
-- from the same snapshot. A page ends at `most` items or soon after a megabyte.
CREATE OR REPLACE FUNCTION runnerq.read_stream(
    on_queue text, owner uuid, name text, after bigint, most integer
) RETURNS TABLE (
    status text, place bigint, data json, step text, attempt integer, generation integer,
    cut_short boolean
) LANGUAGE plpgsql STABLE AS $$
DECLARE
    most_bytes CONSTANT integer := 1000000;
BEGIN
    after := coalesce(after, (SELECT max(i.place) - 1 FROM runnerq.stream_items i
                              WHERE (i.activity_id, i.stream) = (owner, name)));
    RETURN QUERY
    SELECT a.status, page.place, page.data, nullif(page.step, ''), page.attempt, page.generation,
           page.n = most OR page.bytes >= most_bytes
    FROM runnerq.activities a LEFT JOIN (
        SELECT i.*, row_number() OVER so_far AS n, sum(pg_column_size(i.data)) OVER so_far AS bytes
        FROM (SELECT * FROM runnerq.stream_items s
              WHERE (s.activity_id, s.stream) = (owner, name) AND s.place > after
              ORDER BY s.place LIMIT most) i
        WINDOW so_far AS (ORDER BY i.place)
    ) page ON page.bytes - pg_column_size(page.data) < most_bytes
    WHERE a.id = owner AND a.queue = on_queue ORDER BY page.place;
END $$;
CALL runnerq.pin_plans('runnerq.read_stream');
