"""Installing the schema, and checking that a database has it."""
