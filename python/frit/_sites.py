"""Tells from the caller's instructions whether a view that it asks for gets a name.

A count of references cannot: each function that takes a buffer adds its own number of them, and a
loop's variable is a reference like any other.
"""

import dis
import re
import sys
import types
from typing import NamedTuple


def _one_of(*prefixes: str) -> bytes:
    """A pattern for an operation whose name has one of these starts. Its argument is one byte."""
    numbers = [number for name, number in dis.opmap.items() if name.startswith(prefixes)]
    return b"[%s]" % re.escape(bytes(number for number in numbers if number < 256))


def _pattern(*parts: bytes) -> re.Pattern[bytes]:
    return re.compile(b"".join(parts), re.DOTALL)


_GAP = b"(?:%s.)*" % _one_of("CACHE", "EXTENDED_ARG")
_ENDS = _one_of("STORE_", "UNPACK_", "POP_TOP", "RETURN_", "YIELD_", "GET_ITER", "JUMP_BACKWARD")
_REST = b"(?:(?!%s)..)*" % _ENDS  # of the expression
_LOOP = _one_of("GET_ITER") + b"." + _GAP + _one_of("FOR_ITER")

_EXPRESSION = _pattern(_REST)
_RETURNED = _pattern(_GAP, _one_of("RETURN_VALUE"))
# for row in x[0], x[1]
_LISTED_FOR_LOOP = _pattern(_REST, _one_of("BUILD_TUPLE", "BUILD_LIST"), b".", _LOOP)
# [... for part in parts()], for part in zip(parts(), ...) and parts()[i] += value
_ITEMS_LENT = _pattern(
    _GAP, _one_of("GET_ITER"), b"|", _REST, b"(?:%s|(?:%s.){2})" % (_LOOP, _one_of("COPY"))
)


class Site(NamedTuple):
    """A place in the user's code, just after an instruction."""

    code: types.CodeType
    offset: int

    def only_lends(self, is_in_list: bool) -> bool:
        """Whether the value made here, or each in that list, goes straight to a loop's variable or
        to an operator like +=, so that nothing keeps what is written to it.
        """
        pattern = _ITEMS_LENT if is_in_list else _LISTED_FOR_LOOP
        return pattern.match(self.code.co_code, self.offset) is not None

    def is_running(self) -> bool:
        """Whether the user's code is still in this expression, and so has stored nothing since."""
        frame = sys._getframe().f_back
        while frame is not None and _is_ours(frame):
            frame = frame.f_back
        return (
            frame is not None
            and frame.f_code is self.code
            and (rest := _EXPRESSION.match(self.code.co_code, self.offset)) is not None
            and self.offset <= frame.f_lasti <= rest.end()
        )


def _is_ours(frame: types.FrameType) -> bool:
    return frame.f_globals.get("__package__") == __package__


def current() -> Site | None:
    """The code that gets the result of this call of frit, past any that only returns it."""
    frame = sys._getframe().f_back
    while frame is not None:
        if not _is_ours(frame) and not _RETURNED.match(frame.f_code.co_code, frame.f_lasti + 2):
            return Site(frame.f_code, frame.f_lasti + 2)
        frame = frame.f_back
    return None
