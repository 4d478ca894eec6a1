"""Tasks, threads and callables, with no knowledge of queues."""
