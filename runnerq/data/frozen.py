"""A mapping that cannot be changed."""

from typing import Any, NoReturn


class FrozenStrings(dict[str, str]):
    """Unlike a `MappingProxyType`, it can be hashed, copied, pickled and written as JSON."""

    __slots__ = ()

    def _refuse(self, *_arguments: Any, **_keywords: Any) -> NoReturn:
        raise TypeError("this mapping cannot be changed: copy it with dict()")

    __setitem__ = __delitem__ = __ior__ = clear = pop = popitem = setdefault = update = _refuse

    def __hash__(self) -> int:  # type: ignore[override]
        return hash(frozenset(self.items()))

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (dict(self),)
