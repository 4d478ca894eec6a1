"""`PROBE_DATABASE` and `PROBE_RUNNERQ` are JSON, for a test to change the settings with."""

import json
import os
import sys

import django

if os.environ.get("PROBE_DRIVER") == "psycopg2":
    sys.modules["psycopg"] = None  # which Django prefers

SECRET_KEY = "probe"
DEFAULT_AUTO_FIELD = "django.db.models.BigAutoField"
INSTALLED_APPS = ["runnerq.django", "probe"]
DATABASES = {
    "default": {
        "ENGINE": "django.db.backends.postgresql",
        "NAME": os.environ["PGDATABASE"],
        **json.loads(os.environ.get("PROBE_DATABASE", "{}")),
    },
    "other": {"ENGINE": "django.db.backends.sqlite3", "NAME": ":memory:"},
}
RUNNERQ = json.loads(os.environ.get("PROBE_RUNNERQ", "{}"))
if django.VERSION >= (6,):
    INSTALLED_APPS.append("chores")
    TASKS = {
        "default": {"BACKEND": "runnerq.django.Backend", "QUEUES": ["default", "reports"]},
        "patient": {
            "BACKEND": "runnerq.django.Backend",
            "OPTIONS": {"max_attempts": 3, "timeout": 1, "retry_delay": 600},
        },
    }
