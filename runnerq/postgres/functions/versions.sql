-- The versions that unfinished activities are pinned to, by one probe of activities_pinned each.
CREATE OR REPLACE FUNCTION runnerq.pinned_versions(on_queue text) RETURNS SETOF text
LANGUAGE sql STABLE AS $$
    WITH RECURSIVE seen (version) AS (
        SELECT '' COLLATE "C"
        UNION ALL
        SELECT (SELECT a.version FROM runnerq.activities a
                WHERE a.queue = on_queue AND a.version > seen.version AND a.finished_at IS NULL
                ORDER BY a.version LIMIT 1)
        FROM seen WHERE seen.version IS NOT NULL
    )
    SELECT version FROM seen WHERE version <> ''
$$;

-- Likewise the types of one version's.
CREATE OR REPLACE FUNCTION runnerq.pinned_types(on_queue text, pinned_to text) RETURNS SETOF text
LANGUAGE sql STABLE AS $$
    WITH RECURSIVE seen (type) AS (
        SELECT '' COLLATE "C"
        UNION ALL
        SELECT (SELECT a.type FROM runnerq.activities a
                WHERE (a.queue, a.version) = (on_queue, pinned_to) AND a.type > seen.type
                  AND a.finished_at IS NULL
                ORDER BY a.type LIMIT 1)
        FROM seen WHERE seen.type IS NOT NULL
    )
    SELECT type FROM seen WHERE type <> ''
$$;

-- The lanes that a worker with a deployment claims from, where '' is the version of unpinned work.
-- One that is retiring has no version to give, and so starts nothing new of the types that it pins.
CREATE OR REPLACE FUNCTION runnerq.served_lanes(on_queue text, types text[], own runnerq.deployment)
RETURNS TABLE (type text, version text) LANGUAGE sql STABLE AS $$
    SELECT of_type, '' FROM unnest(types) of_type
    WHERE own.version IS NOT NULL OR (of_type = ANY (own.pins)) IS NOT TRUE
    UNION ALL
    SELECT of_type, pinned_to
    FROM unnest(own.serves) pinned_to, runnerq.pinned_types(on_queue, pinned_to) of_type
    WHERE of_type = ANY (types)
$$;

-- Unfinished work by version and type, each counted up to 10,000.
CREATE OR REPLACE FUNCTION runnerq.pinned_work(on_queue text)
RETURNS TABLE (version text, type text, unfinished bigint, exact boolean)
LANGUAGE plpgsql STABLE AS $$
DECLARE
    most_counted CONSTANT integer := 10000;
BEGIN
    RETURN QUERY
    SELECT pinned_to, of_type, counted.count, counted.count < most_counted
    FROM runnerq.pinned_versions(on_queue) pinned_to, runnerq.pinned_types(on_queue, pinned_to) of_type,
         LATERAL (SELECT count(*) FROM (
             SELECT FROM runnerq.activities a
             WHERE (a.queue, a.version, a.type) = (on_queue, pinned_to, of_type)
               AND a.finished_at IS NULL
             LIMIT most_counted) capped) counted;
END $$;
CALL runnerq.pin_plans('runnerq.pinned_work');
