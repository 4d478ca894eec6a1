-- Transaction ids mean something only within one history of one cluster. A restore copies them as
-- data, but gives each row a new `xmin`, by which the copy can be told.

CREATE OR REPLACE FUNCTION runnerq.cluster_id() RETURNS bigint LANGUAGE sql STABLE
AS 'SELECT system_identifier FROM pg_control_system()';

-- Whether a row, whose `xmin` is `writer`, was here before this cluster reached `tx`. An `xmin` has
-- only 32 bits, so the test is that it does not lie between `tx` and the present.
CREATE OR REPLACE FUNCTION runnerq.predates(writer xid, tx xid8) RETURNS boolean
LANGUAGE sql STABLE AS $$
    SELECT (writer::text::bigint - tx::text::bigint) & 4294967295
        >= pg_snapshot_xmax(pg_current_snapshot())::text::bigint - tx::text::bigint
$$;

-- The position of an event that is here although its transaction id is yet to come; or 0. Only
-- whether it is 0 matters: positions start again if a move leaves their sequence behind.
CREATE OR REPLACE FUNCTION runnerq.restored_pos() RETURNS bigint LANGUAGE plpgsql STABLE AS $$
BEGIN
    RETURN coalesce((SELECT e.pos FROM runnerq.events e
                     WHERE e.tx >= pg_snapshot_xmax(pg_current_snapshot())
                     ORDER BY e.tx DESC LIMIT 1), 0);
END $$;
CALL runnerq.pin_plans('runnerq.restored_pos');

-- Whether a subscription would miss or swap events if it went on. Its cursor is another cluster's,
-- or was restored before this one reached it, or events from the future came after it had begun.
CREATE OR REPLACE FUNCTION runnerq.stranded(subscription_id integer) RETURNS boolean
LANGUAGE plpgsql STABLE AS $$
BEGIN
    RETURN (
        SELECT s.cluster_id <> runnerq.cluster_id() OR horizon > '1' AND (
            runnerq.predates(s.xmin, horizon) OR s.restored_pos = 0 AND runnerq.restored_pos() > 0)
        FROM runnerq.subscriptions s, pg_snapshot_xmax(coalesce(s.aim, s.taken)) horizon
        WHERE s.id = subscription_id);
END $$;
