"""`runnerq worker --processes`: a `Leader` keeps processes going, and each runs a `Member`."""
