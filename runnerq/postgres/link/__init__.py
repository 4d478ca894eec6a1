"""Reaching the server: addresses, the pool, statements and hints."""
