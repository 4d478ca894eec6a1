"""Defining activities, submitting them and holding their handles."""
