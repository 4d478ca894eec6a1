from django.db import migrations, models


class Migration(migrations.Migration):
    operations = (
        migrations.CreateModel(
            "Note", [("text", models.TextField(primary_key=True, serialize=False))]
        ),
    )
