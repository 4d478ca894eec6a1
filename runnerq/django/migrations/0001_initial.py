"""What an app's migration depends on if it uses RunnerQ. Reversing it deletes nothing."""

from typing import Any

from django.db import migrations

from runnerq.django import schema


def install(_apps: Any, editor: Any) -> None:
    schema.install(editor.connection.alias)


class Migration(migrations.Migration):
    """Not atomic, because an index build waits for every open transaction."""

    initial = True
    atomic = False
    operations = (migrations.RunPython(install, migrations.RunPython.noop),)
