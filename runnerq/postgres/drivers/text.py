"""Values as PostgreSQL writes them. Text is the one form that no codec of the caller's changes."""

import functools
import re
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from datetime import UTC, datetime
from decimal import Decimal
from typing import Any
from uuid import UUID

from runnerq.postgres.link.statements import SQL

_ELEMENT = re.compile(r'"((?:[^"\\]|\\.)*)"|([^,{}]+)', re.DOTALL)


def literal(value: object) -> str | None:
    """The server gives it the type that the statement needs."""
    if value is None:
        return None
    if isinstance(value, list | tuple | set | frozenset):
        return "{" + ",".join(map(_element, value)) + "}"
    if isinstance(value, datetime):
        return value.astimezone(UTC).isoformat()
    return str(value)


def _element(value: object) -> str:
    text = literal(value)
    return "NULL" if text is None else '"' + text.replace("\\", "\\\\").replace('"', '\\"') + '"'


def for_psycopg(statement: str, arguments: Sequence[object]) -> tuple[str, dict[str, str | None]]:
    values = {str(number): literal(value) for number, value in enumerate(arguments, 1)}
    return _with_named_parameters(statement), values


@functools.cache
def _with_named_parameters(statement: str) -> str:
    text = re.sub(r"^\s*--.*\n", "", SQL[statement], flags=re.MULTILINE)
    return re.sub(r"\$(\d+)", r"%(\1)s", text.replace("%", "%%"))


def _array_of(read: Callable[[str], object]) -> Callable[[str], object]:
    return lambda text: [
        None if bare == "NULL" else read(bare or re.sub(r"(?s)\\(.)", r"\1", quoted))
        for quoted, bare in _ELEMENT.findall(text)
    ]


def _moment(text: str) -> datetime:
    if text.endswith("infinity"):
        return datetime.min if text[0] == "-" else datetime.max  # noqa: DTZ901  # as asyncpg does
    return datetime.fromisoformat(text).astimezone(UTC)


_TYPES: list[tuple[int, int, Callable[[str], object]]] = [  # its OID, its array's, and its reader
    (16, 1000, "t".__eq__),  # boolean
    (17, 1001, lambda text: bytes.fromhex(text[2:])),  # bytea
    (19, 1003, str),  # name
    (20, 1016, int),  # bigint
    (21, 1005, int),  # smallint
    (23, 1007, int),  # integer
    (25, 1009, str),  # text
    (114, 199, str),  # json
    (701, 1022, float),  # double precision
    (1184, 1185, _moment),  # timestamptz
    (1700, 1231, Decimal),  # numeric
    (2950, 2951, UUID),  # uuid
    (3802, 3807, str),  # jsonb
    (5069, 271, int),  # xid8
]
READERS: dict[int, Callable[[str], object]] = {
    2278: lambda _text: None,  # void
    **{oid: read for oid, _, read in _TYPES},
    **{oid: _array_of(read) for _, oid, read in _TYPES},
}


class Row:
    """Like asyncpg's record, it is indexed by position or by name."""

    __slots__ = ("_places", "_values")

    def __init__(self, places: Mapping[str, int], values: tuple[Any, ...]) -> None:
        self._places = places
        self._values = values

    def __getitem__(self, key: int | slice | str) -> Any:
        return self._values[self._places[key] if isinstance(key, str) else key]

    def __iter__(self) -> Iterator[Any]:
        return iter(self._values)

    def __len__(self) -> int:
        return len(self._values)

    def keys(self) -> Iterator[str]:
        return iter(self._places)

    def items(self) -> Iterator[tuple[str, Any]]:
        return ((name, self[name]) for name in self._places)

    def get(self, name: str, default: Any = None) -> Any:
        return self[name] if name in self._places else default


def to_rows(description: Sequence[Any], texts: Iterable[Sequence[Any]]) -> list[Row]:
    """From a cursor that has left the types in `READERS` as text."""
    places = {column.name: place for place, column in enumerate(description)}
    readers = [READERS.get(column.type_code, lambda value: value) for column in description]
    return [
        Row(
            places,
            tuple(
                None if text is None else read(text)
                for read, text in zip(readers, row, strict=True)
            ),
        )
        for row in texts
    ]
