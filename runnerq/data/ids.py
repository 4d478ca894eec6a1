"""Time-ordered ids: version 7 UUIDs, which rise within a process even if its clock does not."""

import secrets
import time
from uuid import UUID

_VERSION_AND_VARIANT = 0x7 << 76 | 0b10 << 62
_last_tick = 0


def new_ids(count: int) -> list[UUID]:
    global _last_tick  # noqa: PLW0603 - a race between threads can only tie two ticks
    # A tick is 48 bits of milliseconds and 12 bits of their fraction.
    tick = _last_tick = max(time.time_ns() * 4096 // 1_000_000, _last_tick + 1)
    first = tick >> 12 << 80 | (tick & 0xFFF) << 64 | _VERSION_AND_VARIANT | secrets.randbits(61)
    return [UUID(int=number) for number in range(first, first + count)]
