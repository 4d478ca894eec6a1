"""How a handler is unwound when nothing has gone wrong."""


class Unwinding(BaseException):
    """Passes through `except Exception`, and is no error to an observer."""


class Parked(Unwinding):
    """Unwinds a handler that is giving up its slot to wait. It is no error: do not catch it."""


class Continued(Unwinding):
    """Unwinds a handler that has called `ctx.continue_as_new`. It is no error: do not catch it."""


def members_of(error: BaseException) -> list[BaseException]:
    """The exception itself or, if a task group has wrapped some, those."""
    found, groups = [], [error]
    while groups:
        if isinstance(each := groups.pop(), BaseExceptionGroup):
            groups += each.exceptions
        else:
            found.append(each)
    return found
