"""A backend for `django.tasks`, which Django has from 6.0 on. Each task is an activity."""
