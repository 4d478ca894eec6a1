"""The app, as `INSTALLED_APPS` finds it."""

from django.apps import AppConfig
from django.core import checks
from django.db.models.signals import pre_migrate

from runnerq.django import conf, schema


class RunnerQConfig(AppConfig):
    """Every `migrate` first brings RunnerQ's schema up to the installed library's."""

    name = "runnerq.django"
    label = "runnerq"
    verbose_name = "RunnerQ"

    def ready(self) -> None:
        checks.register(conf.check)
        pre_migrate.connect(schema.before_migrating, sender=self)
