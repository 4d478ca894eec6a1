"""A module that a worker does not import as it starts."""

from django.tasks import task


@task
def double(number):
    return 2 * number
