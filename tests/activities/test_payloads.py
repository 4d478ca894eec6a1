"""A value comes back equal, or is refused with a reason that does not quote it."""

import enum
import math
from dataclasses import dataclass, field
from datetime import UTC, date, datetime, timedelta
from decimal import Decimal
from typing import Annotated, Any, Literal, NoReturn
from uuid import UUID
from zoneinfo import ZoneInfo

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from pydantic import Base64Bytes, BaseModel, ConfigDict, Field, SecretStr, computed_field

from runnerq import (
    Activity,
    ActivityFailedError,
    Client,
    ConfigurationError,
    SerializationError,
    activity,
)
from runnerq.activities.payloads import codec_for
from runnerq.postgres import PostgresStorage


class Colour(enum.Enum):
    RED = "red"


@dataclass
class Line:
    sku: str
    price: Decimal


@dataclass
class Order:
    id: UUID
    placed: datetime
    lines: list[Line]
    extra: Any = None


class Aliased(BaseModel):
    user_name: str = Field(alias="userName")

    @computed_field
    def shouted(self) -> str:
        return self.user_name.upper()


class OneWayAliases(BaseModel):
    written: int = Field(0, serialization_alias="Written")
    read: int = Field(0, validation_alias="Read")


class KnowsOnlyItsAlias(BaseModel):
    user_name: str = Field(alias="userName")

    def __init__(self, **fields):
        super().__init__(userName=fields["userName"])


class Login(BaseModel):
    password: SecretStr


class Unbounded(BaseModel):
    model_config = ConfigDict(ser_json_inf_nan="constants")
    limit: float


class Card(BaseModel):
    kind: Literal["card"]


class Cash(BaseModel):
    kind: Literal["cash"]


@dataclass
class Discounted(Line):
    off: int = 0


@dataclass
class Early:
    later: "list[Later]" = field(default_factory=list)


@activity
async def uses_later_types(ctx, early: Early) -> "Later":
    return early.later[0]


@dataclass
class Later:
    number: int


@activity
async def echo(ctx, value):
    return value


def nested(depth):
    value = []
    for _ in range(depth):
        value = [value]
    return value


def round_trip(annotation, value):
    codec = codec_for(annotation)
    return codec.decode(codec.encode(value, "it", 1_000_000), "it")


ORDER = Order(UUID(int=7), datetime(2030, 1, 2, tzinfo=UTC), [Line("a", Decimal("0.10"))])
AWKWARD_JSON = ["a\0b", {"\0": 1}, 2**70, 1e100, -0.0, 0.1, "\U0001f600", "Infinity", nested(150)]
UNSTORABLE = {
    "nan": math.nan,
    "infinity": [math.inf],
    "surrogate": "\ud800",
    "integer key": {1: "a"},
    "deep": nested(1000),
    "set": {1},
    "bytes": b"abc",
    "object": object(),
    "undeclared dataclass": ORDER,
    "undeclared datetime": ORDER.placed,
}


@pytest.mark.parametrize(
    ("annotation", "value"),
    [
        (Order, ORDER),
        (Order | None, None),
        (None, None),
        (Aliased, Aliased(userName="ada")),
        (OneWayAliases, OneWayAliases(written=1, Read=2)),
        (KnowsOnlyItsAlias, KnowsOnlyItsAlias(userName="ada")),
        (dict[int, Colour], {1: Colour.RED}),
        (tuple[date, timedelta], (date(2030, 1, 1), timedelta(microseconds=1))),
        (frozenset[int], frozenset({1, 2})),
        (Decimal, Decimal("1.000000000000000000000000000001")),
        (Base64Bytes, b"\xff\x00"),
        (Annotated[int, Field(gt=0)], 3),
    ],
)
def test_typed_values_come_back_equal(annotation, value):
    assert round_trip(annotation, value) == value


def test_an_untyped_tuple_comes_back_as_a_list():
    assert round_trip(Any, {"pair": (1, (2,))}) == {"pair": [1, [2]]}


def test_a_time_in_the_hour_that_repeats_keeps_its_instant():
    second_pass = datetime(2030, 10, 27, 1, 30, fold=1, tzinfo=ZoneInfo("Europe/London"))
    with pytest.warns(UserWarning, match="placed loses its time zone"):
        back = round_trip(Order, Order(ORDER.id, second_pass, []))
    assert back.placed == datetime(2030, 10, 27, 1, 30, tzinfo=UTC)


@settings(max_examples=50, derandomize=True, database=None, deadline=None)
@given(
    st.recursive(
        st.none()
        | st.booleans()
        | st.integers()
        | st.floats(allow_nan=False, allow_infinity=False),
        lambda inner: st.lists(inner, max_size=3) | st.dictionaries(st.text("a\0é"), inner),
        max_leaves=8,
    )
)
def test_any_plain_json_comes_back_the_same(value):
    assert repr(round_trip(Any, value)) == repr(value)


@pytest.mark.parametrize("value", UNSTORABLE.values(), ids=UNSTORABLE)
def test_untyped_values_that_json_would_change_are_refused(value):
    with pytest.raises(SerializationError, match=r"NaN.*surrogates.*nesting.*strings as keys"):
        round_trip(Any, value)


@pytest.mark.parametrize(
    ("annotation", "value"),
    [
        (float, math.nan),
        (float | None, math.inf),
        (Unbounded, Unbounded(limit=math.inf)),
        (Login, Login(password="hunter2")),
        (int, "hunter2"),
        (None, "hunter2"),
        (dict[str, int], {"hunter2": "x"}),
        (Line, {"sku": "hunter2", "price": "1"}),
        (Line, Discounted("hunter2", Decimal(1), off=5)),
        (Annotated[Card | Cash, Field(discriminator="kind")], {"kind": "hunter2"}),
    ],
)
def test_typed_values_that_would_change_are_refused_without_being_quoted(annotation, value):
    with pytest.raises(SerializationError) as refusal:
        round_trip(annotation, value)
    assert "hunter2" not in str(refusal.value)
    assert refusal.value.__cause__ is None


def test_a_missing_or_unexpected_value_is_called_that():
    with pytest.raises(SerializationError, match="missing or None, which does not fit int"):
        round_trip(int, None)
    with pytest.raises(SerializationError, match="of type Order, but none is declared"):
        round_trip(None, ORDER)


def test_the_reason_is_short_however_large_the_value():
    with pytest.raises(SerializationError) as refusal:
        round_trip(dict[str, int], {f"{n}{'k' * 10_000}": "x" for n in range(50)})
    assert len(str(refusal.value)) < 2000
    with pytest.raises(SerializationError, match="20000 of its values are wrong"):
        round_trip(list[int], ["x"] * 20_000)


def test_a_type_that_json_cannot_hold_is_refused_at_definition():
    class Socket:
        pass

    with pytest.raises(ConfigurationError, match="Socket cannot be a payload type"):
        Activity("open", input=Socket)


def test_an_annotation_that_cannot_be_resolved_is_named_at_first_use():
    @activity
    async def lost(ctx, order: "Missing"): ...  # noqa: F821

    with pytest.raises(ConfigurationError, match=r"Missing.*module level"):
        lost._check_types()


async def test_postponed_annotations_may_name_local_types(client, start_worker):
    @dataclass
    class Item:
        number: int

    @dataclass
    class Box:
        item: "Item"

    def make(number) -> "Item":
        return Item(number)

    @activity
    async def repack(ctx, box: "Box") -> "list[Item]":
        return [box.item, await ctx.run("make", make, 2)]

    await start_worker(repack)
    assert await (await client.submit(repack, Box(Item(1)))).result(30) == [Item(1), Item(2)]


def test_a_handler_that_never_returns_can_say_so():
    @activity
    async def doomed(ctx) -> NoReturn:
        raise RuntimeError

    assert doomed.name == "doomed"


async def test_values_cross_the_database_whole(client, start_worker):
    @activity
    async def typed(ctx, order: Order | None) -> list[Line]:
        return order.lines

    await start_worker(echo, typed, uses_later_types)
    values = [*AWKWARD_JSON, "", 0, False, None, "large " * 100_000]
    handles = await client.submit_many(echo, values)
    assert repr([await handle.result(30) for handle in handles]) == repr(values)
    assert await (await client.submit(typed, ORDER)).result(30) == ORDER.lines
    assert await (await client.submit(uses_later_types, Early([Later(1)]))).result(30) == Later(1)


async def test_a_result_that_cannot_be_stored_fails_for_good_and_alone(client, start_worker):
    @activity
    async def produce(ctx, name: str):
        return UNSTORABLE.get(name, "fine")

    *bad, good = await client.submit_many(produce, [*UNSTORABLE, "good"])
    worker = await start_worker(produce, concurrency=100)
    assert await good.result(30) == "fine"
    for handle in bad:
        with pytest.raises(ActivityFailedError, match="the result of 'produce'") as failed:
            await handle.result(30)
        assert (failed.value.status, failed.value.failure.type) == ("failed", "SerializationError")
    assert worker.snapshot().counters.claimed == len(bad) + 1


async def test_input_that_the_handler_cannot_decode_fails_for_good(client, start_worker, caplog):
    @activity
    async def price(ctx, line: Line):
        pytest.fail("the handler must not run")

    await start_worker(price)
    handle = await client.submit(Activity("price"), {"sku": "a", "price": "hunter2"})
    with pytest.raises(ActivityFailedError, match="does not fit Line: price: ") as failed:
        await handle.result(30)
    assert failed.value.status == "failed"
    assert "hunter2" not in str(failed.value.failure.to_dict()) + caplog.text


async def test_the_limit_is_exact_in_bytes(dsn, storage, client, start_worker):
    at_default_limit = "x" * (4 * 1024 * 1024 - len('""'))
    await client.submit(Activity("unserved"), at_default_limit)
    with pytest.raises(SerializationError, match=r"4194305 bytes.*limit of 4194304"):
        await client.submit(Activity("unserved"), at_default_limit + "x")
    assert len(await storage.list()) == 1

    @activity
    async def repeat(ctx, tail: str) -> str:
        return "é" * 49 + tail

    async with await PostgresStorage.connect(dsn, max_payload_bytes=100) as small:
        worker = await start_worker(repeat, storage=small)
        fits, too_large = await Client(small).submit_many(repeat, ["", "x"])
        assert len(await fits.result(30)) == 49
        with pytest.raises(ActivityFailedError, match=r"101 bytes.*max_payload_bytes"):
            await too_large.result(30)
        await worker.stop()
