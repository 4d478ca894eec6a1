-- The migrations from this one on. 0.1.0 starts only while runnerq.migrations ends at 14.
CREATE TABLE runnerq.upgrades (
    version        integer PRIMARY KEY,
    oldest_library text,  -- that may connect; NULL leaves it as it was
    applied_at     timestamptz NOT NULL DEFAULT now()
);

-- One row: the library that last installed its routines.
CREATE TABLE runnerq.installation (
    only_row       boolean PRIMARY KEY DEFAULT true CHECK (only_row),
    library        text NOT NULL,
    precedence     integer[] NOT NULL,  -- a library with a lower one changes nothing
    digest         text NOT NULL,       -- of the routines' text
    routines       text[] NOT NULL,     -- their names
    reserved_until timestamptz          -- a migrator is about to build or drop an index
);

-- A published table refuses deletes unless it has a replica identity. The others have primary keys.
ALTER TABLE runnerq.recent_starts REPLICA IDENTITY FULL;
