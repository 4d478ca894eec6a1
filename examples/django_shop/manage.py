"""A shop that sends receipts. docs/django.md goes through it.

It finds PostgreSQL by PGHOST, PGUSER, PGPASSWORD and PGDATABASE (shop).

    python manage.py migrate
    python manage.py test
    python manage.py runnerq worker
    python manage.py runnerq console
    python manage.py runserver
    curl -d email=ada@example.com -d quantity=2 http://127.0.0.1:8000/orders/
"""

import os
import sys

from django.core.management import execute_from_command_line

if __name__ == "__main__":
    os.environ.setdefault("DJANGO_SETTINGS_MODULE", "mysite.settings")
    execute_from_command_line(sys.argv)
