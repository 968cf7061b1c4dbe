"""Writes array formulas out at given sizes, as scalar formulas in names such as `X[1, 2]`."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from itertools import product

from derivs.formula.arrays.axes import shape
from derivs.formula.balls import holds
from derivs.formula.domain import Domain, Form, Interval
from derivs.formula.functions import absolute, log
from derivs.formula.graph import (
    FALSE,
    ONE,
    SAMPLE,
    SAMPLES,
    TRUE,
    UNDEFINED,
    ZERO,
    Node,
    add_all,
    call,
    contains,
    multiply_all,
    names,
    number,
    plain,
    postorder,
    replace_all,
    symbol,
    with_args,
)
from derivs.formula.operations import CONDITIONS
from derivs.model.calculus import linear
from derivs.model.calculus.array_rules import unfolded
from derivs.model.calculus.differentiation import derivative

Position = tuple[int, ...]
# The value of each free index. If the samples are not written out, `SAMPLE` has none.
Values = Mapping[Node, int]

_ANY_SAMPLE = ((), (SAMPLE,))


class NoSuchEntry(Exception):
    """A subscript lies outside its axis, or an axis is empty."""


class Unrolled:
    def __init__(self, domain: Domain, sizes: Mapping[Node, int]) -> None:
        self.general, self.sizes = domain, sizes
        # Those of the matrices that were inverted, or whose `logdet` was taken.
        self.determinants: list[Node] = []
        self._intervals: dict[str, Interval] = {}
        self._ranges: dict[str, Interval] = {}
        self._per_sample: set[str] = set()
        self._done: dict[tuple[object, ...], Node] = {}
        self._matrices: dict[tuple[object, ...], tuple[list[list[Node]], Node]] = {}

    def count(self, size: Node, at: Values | None = None) -> int:
        """The value of a size or a subscript."""
        if at and size in at:
            return at[size]
        return int(self.formula(size, at or {}).value)

    def positions(self, sizes: Sequence[Node]) -> Iterator[Position]:
        counts = [self.count(size) for size in sizes]
        if min(counts, default=1) < 1:
            raise NoSuchEntry
        return product(*(range(1, count + 1) for count in counts))

    def entries(self, root: Node, at: Values | None = None) -> dict[Position, Node]:
        """The entries of an array. A scalar has one, at the empty position."""
        if root.op != "array":
            return {(): self.formula(root, at)}
        return {p: self._inside(root, at or {}, p) for p in self.positions(shape(root))}

    def named_entries(self, table: Mapping[str, Node]) -> dict[str, Node]:
        pairs = ((name, self.entries(root)) for name, root in table.items())
        return {entry_name(name, p): node for name, found in pairs for p, node in found.items()}

    def instances(self, root: Node) -> Iterator[tuple[dict[Node, int], Node]]:
        """The formula at each value of its free indices at which all of its entries exist."""
        free = sorted((i for i in root.free if i is not SAMPLE or SAMPLES in self.sizes), key=repr)
        for position in self.positions([i.value[1] for i in free]):
            at = dict(zip(free, position, strict=True))
            with suppress(NoSuchEntry):
                yield at, self.formula(root, at)

    def domain(self, *roots: Node) -> Domain:
        """That of the names in some written-out formulas, and in the assumptions.

        A definite matrix is kept to the part of its domain in which its diagonal dominates.
        """
        assumptions = [
            condition
            for general in self.general.assumptions
            if not any(i.value[1] is UNDEFINED for i in general.free)
            for _, condition in self.instances(general)
            if condition is not TRUE
        ]
        used = set(names(*roots, *assumptions))
        order = {name: k for k, name in enumerate(self.general.intervals)}
        ordered = sorted(used & self._intervals.keys(), key=lambda x: (order[x.split("[")[0]], x))
        return Domain(
            {name: self._intervals[name] for name in ordered},
            tuple(dict.fromkeys(assumptions)),
            frozenset(self._per_sample),
            ranges=dict(self._ranges),
        )

    def formula(self, node: Node, at: Values | None = None) -> Node:
        """A scalar formula, at these values of its free indices."""
        at = at or {}
        key = (node, *map(at.get, node.free))
        if (result := self._done.get(key)) is None:
            result = self._done[key] = self._written_out(node, at)
        return result

    def _written_out(self, node: Node, at: Values) -> Node:
        match node.op:
            case "index":
                return number(at[node])
            case "size" | "count":
                return number(self.sizes[node])
            case "symbol":
                return self._variable(node, at)
            case "sum" | "mean" | "prod" if node.indices != (SAMPLE,) or SAMPLES in self.sizes:
                positions = list(self.positions([node.indices[0].value[1]]))
                terms = [self._inside(node, at, position) for position in positions]
                total = (multiply_all if node.op == "prod" else add_all)(terms)
                return total / len(terms) if node.op == "mean" else total
            case "where" if (test := self.formula(node.args[0], at)) in (TRUE, FALSE):
                return self.formula(node.args[1 if test is TRUE else 2], at)
            case "mul" if ZERO not in node.args:
                # A delta that is 0 spares the other factor, as it does in a sum.
                if any(self.formula(a, at) is ZERO and contains(a, "delta") for a in node.args):
                    return ZERO
            case "inverse" | "det" | "logdet":
                return self._of_matrix(node, at)
            case "recurrence":
                return self._term(node, at)
            case "call":
                return self._call(node, at)
            case "derivative" if contains(node.args[1], "det", "prod"):
                # The rules for these divide by them, so they fail where those are 0.
                return along_path(node, self.formula(node.args[1], at))
        result = with_args(node, [self.formula(arg, at) for arg in node.args])
        is_test = result.op in CONDITIONS or result.op == "delta"
        return _decided(result) if is_test else result

    def _inside(self, binder: Node, at: Values, position: Position) -> Node:
        inner = {**at, **dict(zip(binder.indices, position, strict=True))}
        return self.formula(binder.args[0], inner)

    def _position(self, subscripts: Sequence[Node], sizes: Sequence[Node], at: Values) -> Position:
        position = tuple(self.count(subscript, at) for subscript in subscripts)
        if not all(1 <= k <= self.count(size) for k, size in zip(position, sizes, strict=True)):
            raise NoSuchEntry
        return position

    def _variable(self, node: Node, at: Values) -> Node:
        form = self.general.form(node.value)
        samples = len(node.indices) - len(form.shape)
        kept = node.indices[:samples] if SAMPLES not in self.sizes else ()
        sizes = [SAMPLES] * (samples - len(kept)) + list(form.shape)
        position = _upper(self._position(node.indices[len(kept) :], sizes, at), form)
        name = entry_name(node.value, position)
        if node.value in self.general.intervals:
            self._intervals[name] = self._interval(
                self.general.intervals[node.value], form, position
            )
        self._per_sample.update([name] * len(kept))
        return symbol(name, *kept)

    def _interval(self, declared: Interval, form: Form, position: Position) -> Interval:
        if not form.is_definite:
            return declared
        others = self.count(form.shape[0]) - 1
        if position[-1] == position[-2]:
            return replace(declared, low=number(others), includes_low=False)
        return Interval(-ONE, ONE)

    def _of_matrix(self, node: Node, at: Values) -> Node:
        [whole] = node.args
        key = (whole, *map(at.get, whole.free))
        if key not in self._matrices:
            entries, span = self.entries(whole, at), range(1, self.count(shape(whole)[0]) + 1)
            rows = [[entries[i, j] for j in span] for i in span]
            self._matrices[key] = rows, linear.determinant(rows)
        rows, det = self._matrices[key]
        if node.op == "det":
            return det
        self.determinants += [det] * (det not in self.determinants)
        if node.op == "logdet":
            return log(absolute(det))
        i, j = self._position(node.indices, shape(whole), at)
        return linear.cofactor(rows, j - 1, i - 1) / det

    def _term(self, node: Node, at: Values) -> Node:
        member = unfolded(Node("recurrence", node.args, 0))[node.value]
        return self._inside(member, at, self._position(node.indices, shape(member), at))

    def _call(self, node: Node, at: Values) -> Node:
        """A scalar function for each entry of the result, of all the entries of the arguments."""
        name, orders = node.value
        form, subscripts = self.general.form(name), iter(node.indices)

        def position(sizes: Sequence[Node]) -> Position:
            return self._position([next(subscripts) for _ in sizes], sizes, at)

        own = _upper(position(form.shape), form)
        args, counts = [], []
        for arg, order in zip(node.args, orders, strict=True):
            by = [position(shape(arg)) for _ in range(order)]
            for place, value in self.entries(arg, at).items():
                args.append(value)
                counts.append(by.count(place))
        interval = self._interval(self.general.ranges.get(name, Interval()), form, own)
        if interval != Interval():
            self._ranges[entry_name(name, own)] = interval
        return call(entry_name(name, own), args, counts)


def along_path(record: Node, path: Node) -> Node:
    """A derivative worked out again, from another formula for its path."""
    step = symbol("#step")
    moving = replace_all(plain(path), {Node("step", value=record.value): step})
    slope = replace_all(derivative(moving, {step.value: ONE}), {step: ZERO})
    return Node("derivative", (slope, path), record.value)


def sizes_in(domain: Domain, *roots: Node) -> list[Node]:
    """The sizes that formulas and assumptions depend on. Those of one sample need no `SAMPLES`."""
    parts = []
    for node in postorder(*roots, *domain.assumptions):
        parts += [node] * (node.op in ("index", "size", "count"))
        parts += node.indices[node.op == "symbol" and node.indices[:1] == (SAMPLE,) :]
        if node.op in ("symbol", "call"):
            sizes = domain.form(node.value if node.op == "symbol" else node.value[0]).shape
            is_chosen = (
                node.op == "symbol" and node.indices[: -len(sizes) or None] not in _ANY_SAMPLE
            )
            parts += [*sizes, *[SAMPLES] * is_chosen]
    parts += [node.value[1] for node in postorder(*parts) if node.op == "index"]
    return sorted((n for n in postorder(*parts) if n.op in ("size", "count")), key=repr)


def entry_name(name: str, position: Position) -> str:
    return f"{name}[{', '.join(map(str, position))}]" if position else name


def _upper(position: Position, form: Form) -> Position:
    return (*position[:-2], *sorted(position[-2:])) if form.is_symmetric else position


def _decided(test: Node) -> Node:
    """A test, or a delta, carried out if it holds numbers alone."""
    is_constant = all(arg.op == "number" or arg in (TRUE, FALSE) for arg in test.args)
    if test.op == "delta":
        return ONE if test.args[0] is test.args[1] else ZERO
    if is_constant and test.args:
        return TRUE if holds(test, {}) else FALSE
    return FALSE if test.op == "and" and FALSE in test.args else test
