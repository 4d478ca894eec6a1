-- For writes on the caller's connection.

-- Sends a write's hints, with one for the runs that its answer nudges, and returns the answer.
CREATE OR REPLACE FUNCTION runnerq.hinted(channel text, payloads text[], answer json) RETURNS text
LANGUAGE plpgsql AS $$
DECLARE
    most_ids CONSTANT integer := 100;
    nudged json := answer -> 'nudged';
BEGIN
    IF json_typeof(nudged) = 'array' THEN
        payloads := payloads || json_build_array(
            '', 'nudge', CASE WHEN json_array_length(nudged) <= most_ids THEN nudged END)::text;
    END IF;
    PERFORM pg_notify(channel, payload) FROM unnest(payloads) payload;
    RETURN answer::text;
END $$;
