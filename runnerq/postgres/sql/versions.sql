-- name: pinned_work
SELECT * FROM runnerq.pinned_work($1);
