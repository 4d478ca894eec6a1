"""Messages on their way in: checked and encoded, or refused with the reason."""

from typing import Any
from uuid import UUID

from runnerq.activities.payloads import codec_of
from runnerq.errors import ActivityNotFoundError, InboxFullError, InvalidStatusError, RunnerQError
from runnerq.rules import checks
from runnerq.rules.options import MAX_KEY_BYTES
from runnerq.storage.messages import Message, Undelivered


def message(topic: str, value: Any, key: str | None, max_bytes: int) -> Message:
    topic = checks.name("a message's topic", topic)
    if key is not None:
        key = checks.name("a message's idempotency_key", key, max_bytes=MAX_KEY_BYTES)
    return Message(topic, codec_of(value).encode(value, f"a message on {topic!r}", max_bytes), key)


def to_send(send: object, max_bytes: int) -> Message:
    """From the `send=` of a submit."""
    if not isinstance(send, tuple | list) or len(send) not in (2, 3):
        # The value is not shown, since it is probably the message.
        checks.refuse("send", "(topic, message) or (topic, message, key)", type(send))
    return message(send[0], send[1], send[2] if len(send) == 3 else None, max_bytes)


def refusal(id: UUID, queue: str, undelivered: Undelivered) -> RunnerQError:
    if undelivered.because == "missing":
        return ActivityNotFoundError(id, queue)
    if undelivered.because == "full":
        return InboxFullError(
            f"activity {id} has {undelivered.limit:,} unread messages, which is the limit, so this "
            "one was not sent: send it again once the activity has caught up"
        )
    return InvalidStatusError(
        f"cannot send to activity {id}: it is {undelivered.because}. For a conversation that may "
        "have ended, use submit(..., on_duplicate='return_unfinished', send=(topic, message))"
    )
