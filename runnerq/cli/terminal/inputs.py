"""Reading JSON that is to be stored. What Python would change in silence is refused."""

import itertools
import json
import re
from collections import Counter
from collections.abc import Iterator
from decimal import Decimal
from typing import IO, Any, NoReturn

import click

from runnerq.activities.payloads import codec_for
from runnerq.cli.terminal.text import shortened
from runnerq.errors import SerializationError

MAX_DIGITS = 4300  # where Python and pydantic stop reading an integer
# An escape such as \u0041 takes six characters to write one byte.
_CHARACTERS_PER_BYTE = 6
_REMEDIES = (
    (r"^```", "remove the Markdown fence"),
    (r"^(#|//|/\*)", "remove the comment"),
    (r"^[\[{]$|[\]}],$", "write each value whole on one line, with no array around them all"),
    (r",\s*[\]}]", "remove the comma before the closing bracket"),
    (r"", 'write one whole value, with text and keys in double quotes, as in {"id": 7} or "seven"'),
)


def parse_json(text: str) -> Any:
    try:
        return _DECODER.decode(text)
    except json.JSONDecodeError as error:
        problem = error.msg.removesuffix(" at")
        remedy = next(remedy for sign, remedy in _REMEDIES if re.search(sign, text))
        raise ValueError(f"not JSON ({problem} at character {error.pos + 1}): {remedy}") from None
    except RecursionError:
        raise ValueError("it is nested too deeply") from None


def read_json_lines(file: IO[str], max_bytes: int) -> Iterator[Any]:
    """Each line's value, checked as a payload. Blank lines are passed over."""
    longest = max_bytes * _CHARACTERS_PER_BYTE
    codec = codec_for(Any)
    for number in itertools.count(1):
        try:
            line = file.readline(longest + 1)
            if not line:
                return
            if len(line) > longest:
                raise ValueError(f"it is over the limit of {max_bytes} bytes (--max-payload-bytes)")
            line.encode()  # fails on the bytes that the file's encoding could not read
            if "\0" in line:
                raise UnicodeError
            # Files that were joined end to end have a byte-order mark where each began.
            if text := line.lstrip("\ufeff").strip():
                codec.encode(value := parse_json(text), "it", max_bytes)
                yield value
        except UnicodeError:
            _refuse_line(
                number,
                "it is not text in the expected encoding: save the file as UTF-8, "
                "or name its own, as in --encoding utf-16 or --encoding cp1252",
            )
        except (ValueError, SerializationError) as error:
            _refuse_line(number, str(error))


def _refuse_line(number: int, reason: str) -> NoReturn:
    raise click.ClickException(f"line {number}: {reason}. Nothing was submitted.") from None


def _float(text: str) -> float:
    number = float(text)
    if repr(number) == text:
        return number
    try:
        # Programs write a float either in its shortest form or with 17 digits.
        if Decimal(text) in (Decimal(repr(number)), Decimal(f"{number:.17g}")):
            return number
    except ArithmeticError:
        pass
    raise ValueError(f"{shortened(text, 40)} would become {number!r}: send it as a string")


def _integer(text: str) -> int:
    if len(text) > MAX_DIGITS:
        raise ValueError(f"an integer has over {MAX_DIGITS} digits: send it as a string")
    return int(text)


def _constant(text: str) -> NoReturn:
    raise ValueError(f"JSON has no {text}: send null or a string")


def _object(members: list[tuple[str, Any]]) -> dict[str, Any]:
    if len(mapping := dict(members)) < len(members):
        ((key, _),) = Counter(key for key, _ in members).most_common(1)
        raise ValueError(f"the key {shortened(key, 40)!r} is repeated, so a value would be lost")
    return mapping


_DECODER = json.JSONDecoder(
    parse_float=_float, parse_int=_integer, parse_constant=_constant, object_pairs_hook=_object
)
