"""What workers and clients need from a backend, and how their writes reach it."""
