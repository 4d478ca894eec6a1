"""What makes a handler durable: its context, journal, steps, waits and parking."""
