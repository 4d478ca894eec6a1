"""Wrappers, and annotations that are no type by themselves."""

import functools
from dataclasses import dataclass
from typing import Any, Generic, LiteralString, Self, TypeGuard, TypeVar

import pytest

from runnerq import ActivityFailedError, ConfigurationError, activity
from runnerq.activities.signatures import input_has_default, input_type, return_type, takes_input

T = TypeVar("T")


class Session:
    def renewed(self) -> Self:
        return self


@dataclass
class Order:
    id: int

    def following(self) -> Self:
        return type(self)(self.id + 1)

    @classmethod
    async def find(cls, id) -> "list[Self] | None":
        return [cls(id)]

    def copy(self: T) -> T: ...

    def load(self, cls: type[T]) -> T: ...


@dataclass
class Rush(Order):
    pass


@dataclass
class Box(Generic[T]):
    item: T


def with_session(function):
    @functools.wraps(function)
    async def wrapper(ctx, order):
        return await function(ctx, order=order, session=Session())

    return wrapper


def renaming(function):
    @functools.wraps(function)
    async def wrapper(context, payload):
        session = Session()
        return await function(context, session, payload)

    return wrapper


def passing(function):
    @functools.wraps(function)
    def wrapper(*args, **kwargs):
        return function(*args, **kwargs)

    return wrapper


def wrapping(function, wrapper):
    return functools.wraps(function)(wrapper)


async def last(ctx, order: Order, session: Session) -> int:
    return order.id


async def middle(ctx, session: Session, order: Order) -> int:
    return order.id


def only_order(order: Order): ...
def only_ctx(ctx): ...
def only_session(ctx, session: Session): ...
def with_default(ctx, days: int = 30): ...


class Service:
    @passing
    def handle(self, ctx, order: Order): ...

    @passing
    def __call__(self, ctx): ...


@pytest.mark.parametrize(
    ("handler", "expected"),
    [
        (with_session(last), Order),
        (with_session(middle), Order),
        (passing(with_session(passing(middle))), Order),
        (renaming(middle), Order),
        (passing(last), Order),
        (functools.partial(passing(last), session=None), Order),
        (wrapping(only_order, lambda ctx, payload: None), Order),
        (wrapping(only_ctx, lambda ctx, ignored: None), Any),
        (wrapping(only_ctx, lambda ctx, tries=3: None), None),
        (wrapping(only_session, lambda ctx: None), None),
        (passing(only_ctx), None),
        (functools.cache(with_default), int),
        (Service().handle, Order),
        (Service(), None),
    ],
)
def test_a_wrapper_is_called_as_it_asks_with_the_inner_type(handler, expected):
    assert (takes_input(handler), input_type(handler)) == (expected is not None, expected)


def test_a_default_counts_if_the_call_would_reach_it():
    assert input_has_default(with_default)
    assert input_has_default(passing(with_default))
    assert not input_has_default(wrapping(with_default, lambda ctx, days: None))
    assert not input_has_default(passing(last))
    assert not input_has_default(only_ctx)


def test_too_many_parameters_are_not_blamed_on_a_generator():
    with pytest.raises(ConfigurationError, match=r"a function that takes \(ctx\) or"):
        activity(last)


def _text() -> LiteralString: ...
def _is_order(value) -> TypeGuard[Order]: ...


@pytest.mark.parametrize(
    ("function", "expected"),
    [
        (Rush(1).following, Rush),
        (Order.following, Order),
        (functools.partial(Rush.find, 1), list[Rush] | None),
        (passing(Rush(1).following), Rush),
        (Rush(1).copy, Rush),
        (Rush(1).load, T),
        (Box[Order], Box[Order]),
        (_text, str),
        (_is_order, bool),
    ],
)
def test_a_return_annotation_becomes_a_type(function, expected):
    assert return_type(function) == expected


async def test_wrappers_and_self_run(client, start_worker):
    @activity
    @with_session
    async def advance(ctx, session: Session, order: Order) -> list[Order]:
        following = await ctx.run("following", order.following)
        id = await ctx.run("id", with_session(last), None, following)
        return await ctx.run("find", Order.find, id)

    await start_worker(advance)
    assert await (await client.submit(advance, Order(1))).result(30) == [Order(2)]


def _first(items: list[T]) -> T:
    return items[0]


@pytest.mark.parametrize("step", [Session().renewed, functools.partial(_first, [Order(1)])])
async def test_a_step_whose_type_cannot_be_known_names_returns(client, start_worker, step):
    @activity
    async def flow(ctx):
        await ctx.run("step", step)

    await start_worker(flow)
    with pytest.raises(ActivityFailedError, match="returns="):
        await (await client.submit(flow)).result(30)
