"""From a call to submit or spawn to the activities to store, all checked before any is sent."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any
from uuid import UUID

from runnerq.activities.definition import Activity, checked_activity
from runnerq.activities.payloads import Codec, codec_for
from runnerq.data.ids import new_ids
from runnerq.errors import ConfigurationError, SerializationError
from runnerq.observing.hooks import Observers, Submission
from runnerq.rules.options import Options
from runnerq.storage.messages import NewActivity
from runnerq.storage.protocol import QueueStorage

MAX_CALL_BYTES = 512 * 1024 * 1024
_ROW_BYTES = 200


class _NoInput:
    def __repr__(self) -> str:
        return "<no input>"


# Unlike None, this leaves the handler's own default in force.
NO_INPUT: Any = _NoInput()


def input_list(inputs: Iterable[Any]) -> list[Any]:
    if isinstance(inputs, str | bytes | Mapping) or not isinstance(inputs, Iterable):
        raise ConfigurationError(
            f"inputs must be a list with one input for each activity, not a {type(inputs).__name__}"
        )
    return list(inputs)


@contextmanager
def prepared(
    storage: QueueStorage,
    observers: Observers,
    activity: Activity[Any, Any],
    inputs: Sequence[Any],
    overrides: Mapping[str, Any],
    parent_id: UUID | None = None,
    depth: int = 0,
    parent_key: str | None = None,
) -> Iterator[list[NewActivity]]:
    """The activities to store, inside the `around_submit` hooks."""
    options = checked_activity(activity)._options.overridden(overrides)
    ids = new_ids(len(inputs))
    if not (observers.around_submit and ids):
        yield encode(storage, activity, inputs, options, ids, depth, parent_key)
        return
    submission = Submission(
        queue=storage.queue,
        activity_type=activity.name,
        activity_ids=tuple(ids),
        parent_id=parent_id,
        metadata=dict(options.metadata),
    )
    with observers.around(observers.around_submit, submission):
        try:
            options = options.overridden({"metadata": submission.metadata})
        except ConfigurationError as error:
            # A hook's fault is contained like any other: the submit goes on without its additions.
            observers.failed(observers.around_submit[-1], "around_submit", error)
        yield encode(storage, activity, inputs, options, ids, depth, parent_key)


def input_codec(activity: Activity[Any, Any], input: Any) -> Codec:
    """An input that was left out need not fit the type, if the handler has a default."""
    return codec_for(None) if input is NO_INPUT and activity._has_default else activity._input


def encode(
    storage: QueueStorage,
    activity: Activity[Any, Any],
    inputs: Sequence[Any],
    options: Options,
    ids: Sequence[UUID],
    depth: int = 0,
    parent_key: str | None = None,
) -> list[NewActivity]:
    codec, name, limit = activity._input, activity.name, storage.max_payload_bytes
    what = f"the input of {name!r}"
    if inputs and inputs[0] is NO_INPUT:
        codec, options, inputs = input_codec(activity, NO_INPUT), options.without_input, [None]
    options = options.inheriting(parent_key)
    shared = options.to_json(depth, None)
    computes_key, debounced = callable(options.key), options.debounce is not None
    delay, run_at = options.delay or 0.0, options.run_at
    activities: list[NewActivity] = []
    size = 0
    for id, input in zip(ids, inputs, strict=True):
        try:
            data = codec.encode(input, what, limit)
        except SerializationError as error:
            if len(inputs) == 1:
                raise
            raise SerializationError(f"item {len(activities)}: {error}") from None
        try:
            key = options.computed_key(input) if computes_key else None
        except ConfigurationError as error:
            item = f", item {len(activities)}" if len(inputs) > 1 else ""
            raise ConfigurationError(f"{name!r}{item}: {error}") from error.__cause__
        unique = options.key_for(input)
        settings = options.to_json(depth, unique, key) if unique or key else shared
        size += len(data) + len(settings) + _ROW_BYTES
        if size > MAX_CALL_BYTES:
            raise ConfigurationError(
                f"one call can submit {MAX_CALL_BYTES} bytes at most: split it into several"
            )
        activities.append(NewActivity(id, name, data, settings, unique, delay, run_at, debounced))
    return activities
