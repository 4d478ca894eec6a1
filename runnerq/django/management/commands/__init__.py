"""The commands `runnerq` and `flush`."""
