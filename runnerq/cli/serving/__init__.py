"""The process around a worker: loading, logs, probes and signals."""
