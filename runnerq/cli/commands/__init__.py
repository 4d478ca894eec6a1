"""The subcommands, a few related ones to a file."""
