-- What keeps vacuum from removing dead rows, oldest first. A transaction that has written does so
-- from any database of the cluster. Without pg_read_all_stats, another role's `seconds` is NULL.
-- No query's text is read, since it can hold a payload.
SELECT 'pid ' || pid AS name,
       concat_ws(', ', usename, nullif(application_name, ''), state) AS description,
       extract(epoch FROM statement_timestamp() - xact_start)::float8 AS seconds,
       greatest(age(backend_xid), age(backend_xmin)) AS transactions,
       format('SELECT pg_terminate_backend(%s)', pid) AS remedy
FROM pg_stat_activity
WHERE pid <> pg_backend_pid() AND usename IS NOT NULL
  AND (backend_xid IS NOT NULL
       OR backend_xmin IS NOT NULL AND coalesce(datname = current_database(), true))
UNION ALL
SELECT 'prepared transaction ' || gid, owner,
       extract(epoch FROM statement_timestamp() - prepared), age(transaction),
       format('ROLLBACK PREPARED %L', gid)
FROM pg_prepared_xacts
UNION ALL
SELECT 'replication slot ' || slot_name, CASE WHEN active THEN 'active' ELSE 'inactive' END,
       NULL, age(xmin), format('SELECT pg_drop_replication_slot(%L)', slot_name)
FROM pg_replication_slots WHERE xmin IS NOT NULL
ORDER BY transactions DESC, seconds DESC;
