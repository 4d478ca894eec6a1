"""Running a project's work inside its tests."""

from runnerq.django.testing.draining import adrain, drain

__all__ = ["adrain", "drain"]
