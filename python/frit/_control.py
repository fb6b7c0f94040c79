"""Loops and branches whose bodies are compiled once, whatever the number of trips.

Their values are tensors in nested tuples, lists, dicts and dataclasses, in which None is empty.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, TypeVar

from . import _core, _numbers, _trees
from ._arguments import sizes
from ._creation import as_tensor, full, is_weak
from ._dtypes import DType
from ._jit import call_once
from ._size import is_size
from ._tensor import Tensor, is_tensor

Result = TypeVar("Result")


def _leaves(tree: Any) -> list[Any]:
    return [leaf for leaf in _trees.leaves(tree) if leaf is not None]


def _rebuilt(form: Any, tensors: list[Any]) -> Any:
    remaining = iter(tensors)
    return _trees.map_leaves(lambda leaf: None if leaf is None else next(remaining), form)


def _form_of(tree: Any) -> Any:
    """The containers alone, which can outlast the trace of what they held."""
    return _trees.map_leaves(lambda leaf: None if leaf is None else ..., tree)


def _parts(tree: Any) -> dict[Any, Any] | None:
    if isinstance(tree, (tuple, list)):
        return dict(enumerate(tree))
    if isinstance(tree, dict):
        return dict(tree)
    return _trees.fields_of(tree) if _trees.is_record(tree) else None


def _outline(tree: Any) -> str:
    if (parts := _parts(tree)) is None:
        return "None" if tree is None else "a tensor"
    contents = len(tree) if isinstance(tree, (tuple, list)) else list(parts)
    return f"a {type(tree).__name__} of {contents}"


def _leaves_as_in(form: Any, tree: Any, what: str) -> list[Any]:
    """The leaves of `tree` in the order of those of `form`, whose dicts may have another."""
    wanted, parts = _parts(form), _parts(tree)
    if wanted is None and parts is None and (form is None) == (tree is None):
        return _leaves(tree)
    if wanted is None or parts is None or wanted.keys() != parts.keys():
        raise TypeError(f"{what}: {_outline(form)} and {_outline(tree)}")
    return [leaf for key in wanted for leaf in _leaves_as_in(wanted[key], parts[key], what)]


def _converter(*given: Any) -> Callable[[Any], Tensor]:
    """Makes a tensor of a leaf, on the device of the first tensor that is given."""
    beside = next(filter(is_tensor, _trees.leaves(given)), None)

    def convert(leaf: Any) -> Tensor:
        if is_weak(leaf):
            return full((), leaf, device=None if beside is None else beside.device)
        return as_tensor(leaf, beside)

    return convert


def _as_dtype_of(like: Tensor, leaf: Any, what: str) -> Tensor:
    """A Python number takes the dtype of the tensor in whose place it stands."""
    if is_size(leaf):
        return full((), leaf, like.dtype, like.device)
    if not is_weak(leaf):
        return as_tensor(leaf, like)
    _numbers.check_number(leaf, like.dtype, what)
    return full((), leaf, like.dtype, like.device)


def _run(function: Callable[..., Result], *trees: Any) -> Result:
    """Calls `function` in a trace. Arrays are copied before that, so that they are data."""
    convert = _converter(trees)
    trees = _trees.map_leaves(
        lambda leaf: leaf if leaf is None or is_weak(leaf) else convert(leaf), trees
    )
    return function(*trees) if _core.is_tracing() else call_once(lambda: function(*trees))


def _check_callable(name: str, *functions: object) -> None:
    for function in functions:
        if not callable(function):
            raise TypeError(f"{name} takes a function, not {type(function).__name__}")


class _Retyped(Exception):
    """The body must be traced again, since a number in `init` has got another dtype."""


class _Carry:
    """What a loop carries. A Python number in `init` takes the dtype that the body gives it."""

    def __init__(self, name: str, init: Any, convert: Callable[[Any], Tensor]) -> None:
        self._name, self._form, self._given = name, _form_of(init), _leaves(init)
        self._convert = convert
        self._dtypes: dict[int, DType] = {}

    def run(self, loop: Callable[[list[Tensor]], Result]) -> Result:
        while True:
            first = [self._convert(leaf) for leaf in self._given]
            for place, dtype in self._dtypes.items():
                _numbers.check_number(self._given[place], dtype, self._name)
                first[place] = full((), self._given[place], dtype, first[place].device)
            try:
                return loop(first)
            except _Retyped:
                continue

    def tree(self, tensors: list[Tensor]) -> Any:
        return _rebuilt(self._form, tensors)

    def following(self, old: list[Tensor], tree: Any) -> list[Tensor]:
        what = f"{self._name}: the carry and the body's new one differ in form"
        pairs = zip(old, _leaves_as_in(self._form, tree, what), strict=True)
        new = [_as_dtype_of(like, leaf, self._name) for like, leaf in pairs]
        retyped = {
            place: new[place].dtype
            for place, leaf in enumerate(self._given)
            if is_weak(leaf) and place not in self._dtypes and new[place].dtype != old[place].dtype
        }
        if retyped:
            self._dtypes |= retyped
            raise _Retyped
        return new


def scan(
    f: Callable[[Any, Any], tuple[Any, Any]],
    init: Any,
    xs: Any = None,
    length: int | None = None,
    reverse: bool = False,
) -> tuple[Any, Any]:
    """Calls `carry, y = f(carry, x)` for each row `x` of `xs`, from the carry `init` on.

    Gives the last carry, and the `y`s stacked along a new first axis. With no `xs`, `length` is the
    number of steps. `reverse` goes from the last row, and the `y`s keep the order of `xs`.
    """
    _check_callable("scan", f)
    if length is not None:
        (length,) = sizes([length])

    def trace(init: Any, xs: Any) -> tuple[Any, Any]:
        convert = _converter(init, xs)
        carry, forms = _Carry("scan", init, convert), []

        def step(old: list[Tensor], rows: list[Tensor]) -> tuple[list[Tensor], list[Tensor]]:
            pair = f(carry.tree(old), _rebuilt(xs, rows))
            if not isinstance(pair, (tuple, list)) or len(pair) != 2:
                raise TypeError("scan: the function must give a pair of the carry and a row")
            forms.append(_form_of(pair[1]))
            ys = list(map(_converter(old, rows, pair), _leaves(pair[1])))
            return carry.following(old, pair[0]), ys

        stacks = list(map(convert, _leaves(xs)))
        last, ys = carry.run(lambda first: _core.scan(step, first, stacks, length, bool(reverse)))
        return carry.tree(last), _rebuilt(forms[-1], ys)

    return _run(trace, init, xs)


def while_loop(
    cond_fun: Callable[[Any], Any], body_fun: Callable[[Any], Any], init_val: Any
) -> Any:
    """Repeats `value = body_fun(value)` from `init_val` on, while `cond_fun(value)` is true."""
    _check_callable("while_loop", cond_fun, body_fun)

    def trace(init: Any) -> Any:
        carry = _Carry("while_loop", init, _converter(init))

        def test(now: list[Tensor]) -> Tensor:
            return _converter(now)(cond_fun(carry.tree(now)))

        def step(old: list[Tensor]) -> list[Tensor]:
            return carry.following(old, body_fun(carry.tree(old)))

        return carry.tree(carry.run(lambda first: _core.while_loop(test, step, first)))

    return _run(trace, init_val)


def cond(
    pred: Any, true_fun: Callable[..., Any], false_fun: Callable[..., Any], *operands: Any
) -> Any:
    """`true_fun(*operands)` if the scalar `pred` is true, and else `false_fun(*operands)`.

    Only that one runs. Both must give the same containers, dtypes and shapes.
    """
    _check_callable("cond", true_fun, false_fun)
    if pred is None or _trees.is_container(pred):
        raise TypeError(f"cond: the predicate must be a scalar, not {type(pred).__name__}")

    def trace(pred: Any, operands: Any) -> Any:
        convert, forms = _converter(pred, operands), []

        def side(function: Callable[..., Any]) -> Callable[[list[Tensor]], list[Tensor]]:
            def call(given: list[Tensor]) -> list[Tensor]:
                result = function(*_rebuilt(operands, given))
                forms.append(_form_of(result))
                what = "cond: the results of the two functions differ in form"
                leaves = _leaves_as_in(forms[0], result, what)
                return list(map(_converter(pred, given, result), leaves))

            return call

        tensors = list(map(convert, _leaves(operands)))
        results = _core.cond(convert(pred), side(true_fun), side(false_fun), tensors)
        return _rebuilt(forms[0], results)

    return _run(trace, pred, operands)
