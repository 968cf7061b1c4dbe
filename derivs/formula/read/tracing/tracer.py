"""The stand-in for a number or an array of samples, which records what is done to it."""

from __future__ import annotations

from collections.abc import Callable
from contextvars import ContextVar
from dataclasses import dataclass, field
from fractions import Fraction
from typing import Any, NoReturn

import numpy as np

from derivs.formula.arrays.subscripts import Affine, inequalities
from derivs.formula.functions import unequal
from derivs.formula.graph import FALSE, ONE, TRUE, Node, build, number, where
from derivs.formula.operations import CONDITIONS

MAX_BRANCHES = 24


class Untraceable(BaseException):
    """Not an `Exception`, so that the traced code's own handlers let it pass."""


@dataclass
class Run:
    """One call of the traced function. Its first branches follow `script`; the rest go to True."""

    script: list[bool]
    rule_for: Callable[[Any], Callable[..., Any] | None]
    # Every value that is worked out, also those that the result does not use.
    steps: dict[Node, None]
    taken: dict[Node, bool] = field(default_factory=dict)
    refusal: str = ""
    # It makes a rule for numbers one for whatever this run's tracers stand for.
    on_entries: Callable[[Callable[..., Any]], Callable[..., Any]] = lambda rule: rule
    # The matrices that the code takes for symmetric and positive definite.
    definite: dict[Node, None] = field(default_factory=dict)
    # The arrays that this step of a loop wrote into, by identity, each with its earlier formula.
    writes: dict[int, tuple[Any, Node]] = field(default_factory=dict)
    open_loops: int = 0
    comprehensions: list[Any] = field(default_factory=list)

    @property
    def facts(self) -> list[Affine]:
        """What the branches so far say of sizes and positions."""
        return inequalities(test if outcome else ~test for test, outcome in self.taken.items())


current_run: ContextVar[Run] = ContextVar("current_run")


def refuse(reason: str) -> NoReturn:
    if run := current_run.get(None):
        run.refusal = run.refusal or reason
    raise Untraceable(reason)


def forward(function: Any) -> Any:
    return lambda self, *args, **options: dispatch(function, self, *args, **options)


def _operator(ufunc: np.ufunc) -> tuple[Any, Any, Any]:
    def in_place(self: Tracer, other: Any) -> Any:
        result = dispatch(ufunc, self, other)
        # Other names for an array would change with it, and other names for a number would not.
        self.content = None
        return result

    return forward(ufunc), lambda self, other: dispatch(ufunc, other, self), in_place


def dispatch(function: Callable[..., Any], *args: Any, **options: Any) -> Any:
    if isinstance(function, np.ufunc) and any(isinstance(a, Vector) for a in args):
        return _entrywise(function, *args)
    rule = current_run.get().rule_for(function)
    if rule is None:
        refuse(f"it calls `{function.__name__}`, which derivs does not know")
    return rule(*args, **options)


class Tracer:
    """`per_sample` says that it is an array, and `mask` which of the samples it holds."""

    def __init__(self, node: Node, per_sample: bool = False, mask: Node = TRUE) -> None:
        self.content: Node | None = node
        self.per_sample, self.mask = per_sample, mask

    @property
    def node(self) -> Node:
        if self.content is None:
            refuse("it changes a value in place that it also uses under another name")
        return self.content

    __add__, __radd__, __iadd__ = _operator(np.add)
    __sub__, __rsub__, __isub__ = _operator(np.subtract)
    __mul__, __rmul__, __imul__ = _operator(np.multiply)
    __truediv__, __rtruediv__, __itruediv__ = _operator(np.divide)
    __pow__, __rpow__, __ipow__ = _operator(np.power)
    __and__, __rand__, __iand__ = _operator(np.bitwise_and)
    __or__, __ror__, __ior__ = _operator(np.bitwise_or)
    __matmul__, __rmatmul__, __imatmul__ = _operator(np.matmul)
    __mod__, __rmod__, __imod__ = _operator(np.remainder)
    __floordiv__, __rfloordiv__, __ifloordiv__ = _operator(np.floor_divide)
    __neg__, __pos__, __abs__ = map(forward, (np.negative, np.positive, np.absolute))
    __lt__, __le__, __eq__ = map(forward, (np.less, np.less_equal, np.equal))
    __gt__, __ge__, __ne__ = map(forward, (np.greater, np.greater_equal, np.not_equal))
    __invert__ = forward(np.invert)
    sum, mean, var, std, dot = map(forward, (np.sum, np.mean, np.var, np.std, np.dot))
    any, all, clip, copy = map(forward, (np.any, np.all, np.clip, np.copy))
    ravel, squeeze = map(forward, (np.ravel, np.squeeze))
    astype = flatten = forward(np.array)
    item = forward(np.asarray)
    size, shape, ndim = (property(forward(f)) for f in (np.size, np.shape, np.ndim))
    dtype = np.dtype(float)

    def __array_ufunc__(
        self, ufunc: np.ufunc, method: str, *args: Any, out: Any = None, **options: Any
    ) -> Any:
        if method != "__call__" or options.keys() - {"where"}:
            refuse(f"it calls `{ufunc.__name__}` in a way that derivs does not know")
        result = dispatch(ufunc, *args)
        if out is None and not options:
            return result
        if out is None or not isinstance(out[0], Tracer):
            refuse(f"`{ufunc.__name__}` writes into an array that is not traced")
        out[0].content = choose(options.get("where", True), result, out[0]).node
        return out[0]

    def __array_function__(self, function: Any, types: Any, args: Any, options: Any) -> Any:
        return dispatch(function, *args, **options)

    def __bool__(self) -> bool:
        run, test = current_run.get(), condition(self)
        if test is TRUE or test is FALSE:
            return test is TRUE
        if test not in run.taken:
            if len(run.taken) >= MAX_BRANCHES:
                refuse("it branches or loops on its arguments too often")
            run.taken[test] = run.script[len(run.taken) :][:1] != [False]
        return run.taken[test]

    def __getitem__(self, index: Any) -> Tracer:
        if _is_everything(index):
            return self
        return Tracer(self.node, True, self._selection(index))

    def __setitem__(self, index: Any, new: Any) -> None:
        mask = self.mask if _is_everything(index) else self._selection(index)
        new = lift(new)
        if self.mask is not TRUE or (new.per_sample and new.mask is not mask):
            refuse("it assigns one selection of the samples to another")
        self.content = where(mask, value(new), value(self))
        self.per_sample |= new.per_sample

    def _selection(self, index: Any) -> Node:
        if not (isinstance(index, Tracer) and index.node.op in CONDITIONS):
            refuse("it picks samples by their position")
        if index.mask is not self.mask:
            refuse("it mixes different selections of the samples")
        return self.mask & index.node

    def __iter__(self) -> NoReturn:
        refuse("it loops over an argument")

    def __float__(self, *args: Any, **options: Any) -> NoReturn:
        refuse("it hands an argument to code that needs a plain number")

    __int__ = __index__ = __round__ = __complex__ = __len__ = __array__ = __float__

    def __hash__(self) -> NoReturn:
        refuse("it looks an argument up in a table")


class Vector(list[Any]):
    """An array of a few traced values, such as a gradient. Arithmetic goes entry by entry."""

    __add__, __radd__, _ = _operator(np.add)
    __sub__, __rsub__, _ = _operator(np.subtract)
    __mul__, __rmul__, _ = _operator(np.multiply)
    __truediv__, __rtruediv__, _ = _operator(np.divide)
    __neg__ = forward(np.negative)

    def __iadd__(self, other: Any) -> NoReturn:  # type: ignore[misc]
        refuse("it changes a vector in place")

    __isub__ = __imul__ = __itruediv__ = __iadd__

    def __getitem__(self, index: Any) -> Any:
        if not isinstance(index, int):
            refuse("it takes a part of a vector")
        return super().__getitem__(index)


def _entrywise(ufunc: np.ufunc, *args: Any) -> Vector:
    if ufunc.signature or any(lift(a).per_sample for a in args if not isinstance(a, Vector)):
        refuse("it does matrix algebra")
    length = max(len(a) for a in args if isinstance(a, Vector))
    columns = [a if isinstance(a, Vector) else [a] * length for a in args]
    return Vector(dispatch(ufunc, *row) for row in zip(*columns, strict=True))


def _is_everything(index: Any) -> bool:
    return index is ... or (isinstance(index, slice | tuple) and index in (slice(None), ()))


def lift(thing: Any) -> Tracer:
    if isinstance(thing, Tracer):
        return thing
    if isinstance(thing, np.ndarray | np.generic) and thing.ndim == 0:
        return lift(float(thing) if thing.dtype.kind == "f" else thing.item())
    if isinstance(thing, bool):
        return Tracer(TRUE if thing else FALSE)
    if isinstance(thing, int | Fraction):
        return Tracer(number(thing))
    if isinstance(thing, float):
        return Tracer(Node("float", value=thing))
    refuse(f"it computes with a value of type `{type(thing).__name__}`")


def value(thing: Any) -> Node:
    """As a number: a condition is 1 or 0."""
    node = lift(thing).node
    return where(node, ONE, 0) if node.op in CONDITIONS else node


def condition(thing: Any) -> Node:
    node = lift(thing).node
    if node.op == "number":
        return TRUE if node.value else FALSE
    return node if node.op in CONDITIONS else unequal(node, 0)


def combine(node: Node, *operands: Any) -> Tracer:
    """The result of an elementwise operation, shaped like its operands."""
    masks = {each.mask for each in map(lift, operands) if each.per_sample}
    if len(masks) > 1:
        refuse("it mixes different selections of the samples")
    current_run.get().steps[node] = None
    return Tracer(node, bool(masks), *masks)


def choose(test: Any, then: Any, otherwise: Any) -> Tracer:
    node = build("where", condition(test), value(then), value(otherwise))
    return combine(node, test, then, otherwise)
