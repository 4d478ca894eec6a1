-- name: troubled_runs
SELECT * FROM runnerq.troubled_runs($1, $2, $3, $4);

-- name: try_write
SELECT runnerq.try_write();
