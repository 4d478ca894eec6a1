"""Plain values, which every other layer passes around."""
