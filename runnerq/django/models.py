"""RunnerQ's tables have no models, but Django sends `pre_migrate` only to apps with this module."""
