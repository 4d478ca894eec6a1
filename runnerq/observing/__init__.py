"""The bus, and the observers and counters that listen to it."""
