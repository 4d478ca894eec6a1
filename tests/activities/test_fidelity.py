"""The manual's table of what a payload keeps, what warns and what is refused, row by row."""

import enum
import json
import math
import subprocess
import sys
import warnings
from collections import OrderedDict, defaultdict, deque, namedtuple
from collections.abc import Iterable
from dataclasses import dataclass, field, make_dataclass
from datetime import UTC, date, datetime, timedelta, timezone
from decimal import Decimal
from functools import cached_property
from pathlib import Path
from typing import Annotated, Any, Literal
from uuid import UUID, uuid4
from zoneinfo import ZoneInfo

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from pydantic import (
    AfterValidator,
    Base64Bytes,
    BaseModel,
    ConfigDict,
    Field,
    PlainSerializer,
    PlainValidator,
    PrivateAttr,
    RootModel,
    SecretBytes,
    SecretStr,
    TypeAdapter,
    field_validator,
)

from runnerq import SerializationError
from runnerq.activities.payloads import codec_for
from runnerq.data.frozen import FrozenStrings

pytestmark = pytest.mark.filterwarnings("error::UserWarning")

Level = enum.IntEnum("Level", "LOW HIGH")
Door = enum.IntEnum("Door", "FRONT BACK")
Colour = enum.StrEnum("Colour", "RED")


class Patch(BaseModel):
    model_config = ConfigDict(frozen=True)
    name: str | None = None
    email: str | None = None


class Ticket(BaseModel):
    id: UUID = Field(default_factory=uuid4)
    day: date = Field(default_factory=lambda: date.fromordinal(738_000))
    tags: list[str] = []
    labels: list[str] = Field(default_factory=lambda: ["new"])
    patch: Patch = Field(default_factory=Patch)
    note: str | None = None


class Checked(Patch):
    @field_validator("name")
    @classmethod
    def tidy(cls, name):
        return name.strip()


class Cat(BaseModel):
    kind: Literal["cat", "kitten"] = "cat"
    name: str | None = None


class Dog(BaseModel):
    kind: Literal["dog"] = "dog"
    name: str | None = None


class Rename(BaseModel):
    title: str | None = None


class Blob(BaseModel):
    data: Base64Bytes


class Partly(BaseModel):
    hidden: int = Field(0, exclude=True)
    _private: int = PrivateAttr(0)


class AlwaysEqual(Partly):
    anything: Any = None
    __hash__ = None

    def __eq__(self, other):
        return True


@dataclass
class Batch:
    patches: list[Patch]
    by_name: dict[str, Ticket] = field(default_factory=dict)

    @cached_property
    def count(self):
        return len(self.patches)


@dataclass
class Account:
    password: SecretStr


def hidden(annotation, value):
    kind = make_dataclass("Hiding", [("inner", annotation, field(compare=False))])
    return kind, kind(value)


def changed(value, **attributes):
    for name, attribute in attributes.items():
        setattr(value, name, attribute)
    return value


def appended_to():
    ticket = Ticket()
    ticket.tags.append("urgent")
    ticket.labels.clear()
    return ticket


def circle():
    value = []
    value.append(value)
    return value


def round_trip(annotation, value):
    codec = codec_for(annotation)
    return codec.decode(codec.encode(value, "it", 100_000), "it")


ADA = Patch(name="Ada")
Pet = Annotated[Cat | Dog, Field(discriminator="kind")]
NOON = datetime(2030, 1, 1, 12, tzinfo=UTC)
AS_IS = object()

# By the beginning of the row. Each case has a type, a value, and what arrives or what is said.
KEPT = {
    "dataclasses, models": [
        (tuple[Level, Decimal, UUID], (Level.LOW, Decimal("9.90"), UUID(int=1)), AS_IS),
        (dict[Door, set[date]], {Door.BACK: {NOON.date()}}, AS_IS),
        (datetime, NOON.replace(tzinfo=ZoneInfo("UTC")), NOON),
        (Batch, changed(Batch([]), count=0), AS_IS),
    ],
    "`ctx.metadata`": [(Any, FrozenStrings({"a": "b"}), {"a": "b"})],
    "NUL in a string": [(Any, ["\0", 2**70, 1e100], AS_IS)],
    "a model's unset field": [(Patch, ADA, AS_IS)],
    "a default that was changed": [(Ticket, appended_to(), AS_IS), (Pet, Dog(), AS_IS)],
    "a tuple where": [(Any, (1, (2,)), [1, [2]]), (list[int], (1,), [1])],
    "a `str` enum": [(Any, {"a": Colour.RED}, {"a": "red"}), (str, Colour.RED, "red")],
    "an `int` where": [(float, 1, 1.0), (tuple[float], (1,), (1.0,))],
}
WARNS = {
    "a datetime in a named zone": [
        (list[datetime], [NOON.astimezone(ZoneInfo("Asia/Tokyo"))], "0 loses its time zone"),
    ],
    "`True` or `1.0`": [
        (int, True, "value is of type bool and arrives as int"),
        (list[int], [1, 1.0], "1 is of type float"),
        (Any, {"hunter2": Level.LOW}, r"\* is of type Level and arrives as int"),
        (dict[int, int], {Level.LOW: 1}, "Level"),
        (set[int], {Level.LOW}, "Level"),
        (Any, namedtuple("Point", "x")(1), "Point and arrives as list"),
        (dict[str, int], defaultdict(int), "defaultdict"),
        (Any, [OrderedDict()], "OrderedDict"),
        (str, type("Markup", (str,), {})("hunter2"), "Markup"),
        (deque[int], deque([1], maxlen=3), "maxlen"),
    ],
    "a member of a union": [
        (Level | Door, Door.FRONT, "Door and arrives as Level"),
        (list[int | Door], [Door.FRONT], "Door and arrives as int"),
        (str | Colour, Colour.RED, "Colour and arrives as str"),
    ],
    "an unset field without": [(Patch | Rename, Rename(), "title is unset")],
    "a change that": [
        (*hidden(Any, Decimal("9.90")), "inner is of type Decimal and arrives as str"),
        (*hidden(float | None, math.nan), "inner is of type float"),
        (*hidden(Iterable[int], iter([1])), "inner"),
        (AlwaysEqual, AlwaysEqual(anything={"hunter2"}), "anything is of type set"),
        (AlwaysEqual, AlwaysEqual(hidden=1), "hidden arrives with another value"),
        (AlwaysEqual, changed(AlwaysEqual(), _private=1), "_private"),
        (Batch, changed(Batch([]), extra="hunter2"), "extra is not a field"),
    ],
    "`Base64Bytes` in": [(list[Blob], [Blob(data=b"\xffhunter22")], "0.data is a Base64Bytes")],
}
REFUSED = {
    "a secret": [
        (Account, Account(SecretStr("hunter2")), "secrets"),
        (*hidden(SecretStr, SecretStr("hunter2")), "inner is a secret"),
        (*hidden(SecretBytes, SecretBytes(b"hunter2")), "inner is a secret"),
        (*hidden(set[SecretStr], {SecretStr("hunter2")}), "inner is a secret"),
        (*hidden(Any, [Account(SecretStr("hunter2"))]), "inner.0 is a secret"),
        (AlwaysEqual, AlwaysEqual(anything={"a": SecretStr("hunter2")}), "is a secret"),
    ],
    "NaN": [(float, math.nan, "NaN"), (Any, [math.inf], "infinity"), (str, "\ud800", "surrogate")],
    "a subclass of": [(Patch, Checked(), "equal"), (Patch, {"name": "hunter2"}, "equal")],
    "an excluded field": [
        (Partly, Partly(hidden=1), "equal"),
        (Partly, changed(Partly(), _private=1), "equal"),
    ],
    "in untyped data": [(Any, each, "untyped") for each in ({1: 2}, {1}, NOON, Batch([]))],
    "`bytes` that": [(bytes, b"\xff", "cannot be stored")],
    "a value that contains": [(Any, circle(), "itself"), (list[int], iter([1]), "use a list")],
    "a value past": [(Any, ["x" * 1000] * 1000, "max_payload_bytes")],
}


def cases(rows):
    return [pytest.param(*case, id=row) for row, listed in rows.items() for case in listed]


def test_each_row_of_the_manual_has_its_cases():
    page = (Path(__file__).parents[2] / "docs/payloads.md").read_text()
    rows = [line.split(" | ") for line in page.splitlines() if line.startswith("| ")][1:]
    outcomes = {"kept": KEPT, "warns": WARNS, "refused": REFUSED}
    tested = [(start, outcome) for outcome, starts in outcomes.items() for start in starts]
    for row, (start, outcome) in zip(rows, tested, strict=True):
        assert (row[0][2 : 2 + len(start)], row[1]) == (start, outcome)


@pytest.mark.parametrize(("annotation", "value", "arrives"), cases(KEPT))
def test_kept(annotation, value, arrives):
    back, expected = round_trip(annotation, value), value if arrives is AS_IS else arrives
    assert (type(back), back) == (type(expected), expected)


@pytest.mark.parametrize(("annotation", "value", "said"), cases(WARNS))
def test_warns(annotation, value, said):
    with pytest.warns(UserWarning, match=said) as caught:
        round_trip(annotation, value)
    (warning,) = caught
    assert warning.filename == __file__
    assert "hunter2" not in str(warning.message)


@pytest.mark.parametrize(("annotation", "value", "said"), cases(REFUSED))
def test_refused(annotation, value, said):
    with pytest.raises(SerializationError, match=said) as refusal:
        round_trip(annotation, value)
    assert "hunter2" not in str(refusal.value)


@pytest.mark.parametrize(
    ("annotation", "value"),
    [
        (Patch, ADA),
        (Patch, Patch(email=None)),
        (Checked, Checked(name="Ada")),
        (Batch, Batch([ADA, Patch()])),
        (dict[int, tuple[Patch, ...]], {1: (ADA,)}),
        (frozenset[Patch], frozenset({ADA})),
        (Rename | Patch | None, ADA),
        (RootModel[list[Patch]], RootModel[list[Patch]]([ADA])),
    ],
)
def test_unset_stays_unset(annotation, value):
    dump = TypeAdapter(annotation).dump_json
    back = round_trip(annotation, value)
    assert dump(back, exclude_unset=True) == dump(value, exclude_unset=True)


@pytest.mark.parametrize("by_trial", [False, True])
def test_only_the_defaults_that_a_reader_could_not_know_are_stored(by_trial):
    batch = Batch([ADA], {"fresh": Ticket(), "used": appended_to() if by_trial else Ticket()})
    back = round_trip(Batch, batch)
    assert back == batch
    assert back.patches[0].model_fields_set == {"name"}
    assert back.by_name["fresh"].model_fields_set == {"id", "day"}
    assert "note" not in back.by_name["used"].model_fields_set


def test_a_tag_is_stored_and_the_rest_stays_unset():
    assert (
        codec_for(list[Pet]).encode([Cat(), Dog()], "it", 99) == '[{"kind":"cat"},{"kind":"dog"}]'
    )
    assert codec_for(Dog).encode(Dog(), "it", 99) == '{"kind":"dog"}'
    assert codec_for(Cat).encode(Cat(), "it", 99) == "{}"


def test_a_change_elsewhere_leaves_unset_fields_unset():
    with pytest.warns(UserWarning, match="Door"):
        patch, _ = round_trip(tuple[Patch, Level | Door], (ADA, Door.FRONT))
    assert patch.model_fields_set == {"name"}


def test_an_iterator_that_equality_overlooks_arrives_whole():
    with pytest.warns(UserWarning, match="inner"):
        assert list(round_trip(*hidden(Iterable[int], iter([1, 2]))).inner) == [1, 2]


def test_what_a_serializer_replaces_is_not_measured():
    catalogue = list(range(100_000))
    named = Annotated[Any, PlainSerializer(lambda _: "all"), PlainValidator(lambda _: catalogue)]
    holder = make_dataclass("Holder", [("items", named)])
    assert len(round_trip(list[holder], [holder(catalogue) for _ in range(100)])) == 100
    assert len(round_trip(list[named], [catalogue] * 100)) == 100


def test_a_secret_that_its_serializer_reveals_is_kept():
    revealed = Annotated[SecretStr, PlainSerializer(SecretStr.get_secret_value)]
    assert round_trip(*hidden(revealed, SecretStr("x"))).inner.get_secret_value() == "x"


LEAVES = (
    st.sampled_from([None, True, Level.LOW, Colour.RED, "red", (), ADA, Ticket(), appended_to()])
    | st.sampled_from([(1,), (1, "a"), {"a"}, {"a": 1}, Checked(name="a"), Checked(name=" ")])
    | st.just(Checked(name="a").model_copy(update={"name": " a"}))
    | st.integers()
    | st.floats()
    | st.text(max_size=2)
    | st.decimals()
    | st.uuids()
    | st.dates()
    | st.datetimes(timezones=st.sampled_from([None, UTC, timezone(timedelta(hours=-3.5))]))
)
SIMPLE = [Any, int, float, str, bool, Decimal, UUID, date, datetime, Level, Colour, Patch, Ticket]
SIMPLE += [int | str, Literal["red"], Annotated[int, Field(gt=0)], float | None]
SIMPLE += [tuple[int, ...], tuple[Any, str], set[str], dict[str, Any], Checked]
SIMPLE += [Annotated[int, AfterValidator(abs)], Annotated[int, AfterValidator(float)]]


@settings(max_examples=200, derandomize=True, database=None, deadline=None)
@given(LEAVES)
def test_the_short_way_agrees_with_a_trial(leaf):
    for simple in SIMPLE:
        codec, value = codec_for(dict[str, list[simple]]), {"a": [leaf]}
        assert outcome(codec.encode, value) == outcome(codec._encode_by_trial, value)


def outcome(encode, value):
    with warnings.catch_warnings(action="error"):
        try:
            return json.loads(encode(value, "it", 10_000))
        except (SerializationError, UserWarning) as error:
            return str(error)


HUGE = """
import itertools, resource
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any
from pydantic import BaseModel
from runnerq import SerializationError
from runnerq.activities.payloads import codec_for

@dataclass
class Tree:
    left: "Tree | int"
    right: "Tree | int"

@dataclass
class Row:
    cells: list[str]

class Lazy(BaseModel):
    items: Iterable[Any]

def doubled(join, times=40, value=0):
    for _ in range(times):
        value = join(value)
    return value

ring = Tree(0, 0)
ring.left = doubled(lambda tree: Tree(tree, 0), 100, ring)
resource.setrlimit(resource.RLIMIT_AS, (2**30, 2**30))
resource.setrlimit(resource.RLIMIT_CPU, (30, 30))
for annotation, value in [
    (Any, doubled(lambda x: [x, x])),
    (Any, doubled(lambda x: (x, x), 30)),
    (Any, doubled(lambda x: {"a": x, "b": x}, 5000)),
    (Any, doubled(lambda x: [x] * 1000, 4)),
    (Any, [10**4000] * 10**6),
    (list[str], ["x" * 10**6] * 10**6),
    (list[dict[str, int]], [{"x" * 10**6: 1}] * 10**5),
    (list[Row], [Row([""] * 10**5)] * 10**5),
    (Tree, doubled(lambda x: Tree(x, x))),
    (Tree, ring),
    (Any, {"a": itertools.count()}),
    (Sequence[int], range(10**30)),
    (Lazy, Lazy(items=itertools.count())),
    (Lazy, Lazy(items=("x" * n for n in itertools.repeat(10**6)))),
]:
    try:
        codec_for(annotation).encode(value, "it", 4 * 2**20)
    except SerializationError as error:
        print("MemoryError" not in str(error))
"""


@pytest.mark.skipif(sys.platform != "linux", reason="needs a limit on address space")
def test_a_small_value_with_a_huge_expansion_is_refused_in_bounded_memory():
    done = subprocess.run([sys.executable, "-c", HUGE], capture_output=True, text=True, check=False)
    assert done.stdout.split() == ["True"] * 14, done.stderr


class Shipment(BaseModel):
    model_config = ConfigDict(str_strip_whitespace=True)
    id: UUID = Field(default_factory=uuid4)
    note: str | None = None
    wait: timedelta = timedelta(0)
    patch: Patch = Field(default_factory=Patch)
    tickets: dict[str, list[Ticket]] = {}
    parts: "list[Shipment]" = []


class Pickup(BaseModel):
    by: Literal["hand"] = "hand"
    patch: Patch | None = None


class Post(BaseModel):
    by: Literal["post"] = "post"
    patch: Patch | None = None


class Twin(BaseModel):
    name: str | None = None


def shipment(depth):
    return Shipment(parts=[shipment(depth - 1)]) if depth else Shipment(note="last")


@pytest.mark.parametrize(
    ("annotation", "value"),
    [
        (Shipment, Shipment()),
        (Shipment, Shipment(note=None, wait=timedelta(-3, 5, 7), patch=Patch(name="Ada"))),
        (list[Shipment], [Shipment(tickets={"a": [Ticket(), Ticket(tags=[])]}), shipment(3)]),
        (Pickup | Post, Post(patch=Patch(email=None))),
        (Annotated[Pickup | Post, Field(discriminator="by")], Post()),
        (list[Twin | str | int | float], [Twin(), "1", 1, 1.0]),
        (Any, [*range(100), 0.5]),
        (list[str], ["a"] * 100),
    ],
)
def test_a_usual_payload_needs_no_trial_and_is_stored_as_by_one(annotation, value, monkeypatch):
    codec = codec_for(annotation)
    tried = codec._encode_by_trial(value, "it", 10_000)
    monkeypatch.setattr(codec, "_encode_by_trial", None)
    assert codec.encode(value, "it", 10_000) == tried


def with_a_stray_space():
    value = Shipment()
    value.note = " a"
    return value


@pytest.mark.parametrize(
    ("annotation", "value"),
    [
        (Shipment, with_a_stray_space()),
        (Shipment, shipment(110)),
        (list[Twin | Patch], [Patch(name="Ada")]),
        (dict[str, Shipment], {"__all__": Shipment(), "b": Shipment(note="kept")}),
        *(
            (annotation, [*[usual] * 50, odd])
            for annotation in (Any, list[int], list[float], list[str])
            for usual in (1, 0.5, "a")
            for odd in (math.nan, -math.inf, 2**53 + 1, 10**400, True, Level.LOW, Decimal(1))
        ),
    ],
    ids=lambda each: type(each).__name__,
)
def test_the_short_way_overlooks_nothing_in_what_is_nearly_usual(annotation, value):
    codec = codec_for(annotation)
    assert outcome(codec.encode, value) == outcome(codec._encode_by_trial, value)
