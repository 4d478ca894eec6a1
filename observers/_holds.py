"""What holds a key back, in the words of the command line and the console."""

_WORDS: dict[str | None, str] = {
    "queue_paused": "the queue's pause",
    "paused": "its pause",
    "max_concurrent": "its limit on concurrency",
    "rate": "its limit on rate",
    "order": "its order",
    "type_paused": "the type's pause",
    "type_limit": "the type's limit",
    None: "nothing: it waits for a worker",
}


def describe_hold(hold: str | None) -> str:
    return _WORDS[hold]
