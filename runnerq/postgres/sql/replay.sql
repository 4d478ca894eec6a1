-- What workers and clients read to do their work.

-- name: load_inputs
SELECT * FROM runnerq.given_inputs($1, $2);

-- name: load_standings
SELECT * FROM runnerq.standings($1, $2);

-- name: load_history
SELECT * FROM runnerq.journal($1, $2, NULL, NULL);

-- name: load_wait
SELECT * FROM runnerq.journal($1, $2, $3, $4);
