"""Differentiates tensors: gradients in one reverse sweep, and Hessians from that and tangents.

Each source says how it changes with the views that it reads. An adjoint or a tangent is a list of
terms that are left as products, so that deltas and outer products cost nothing. The Hessian is the
sum, over all sources, of adjoint × second derivative × the tangents of the two views.
"""

from collections import defaultdict
from collections.abc import Callable, Collection, Iterator, Sequence
from functools import cache
from typing import TypeAlias

from derivs.formula.arrays.axes import fresh
from derivs.formula.graph import (
    ONE,
    ZERO,
    Node,
    add_all,
    build,
    postorder,
    substitute,
    with_args,
)
from derivs.formula.memo import Memo
from derivs.lower.tensors.contraction import contracted
from derivs.lower.tensors.entrywise import Leaves, Slopes
from derivs.lower.tensors.products import factors_of, product
from derivs.lower.tensors.sources import (
    Having,
    depending_on,
    labelled,
    parts,
    shape_of,
    stored,
    tensor,
    view,
)

# A tangent of more terms than this is added up into a tensor.
MOST_TERMS = 3

# Products in the indices `axes(source)`, whose sum is meant.
Terms: TypeAlias = list[Node]


def axes(source: Node) -> list[Node]:
    return labelled("axis", shape_of(source))


def _times(*nodes: Node) -> Node:
    return product(factor for node in nodes for factor in factors_of(node))


def _deltas(first: Sequence[Node], second: Sequence[Node]) -> list[Node]:
    return [build("delta", a, b) for a, b in zip(first, second, strict=True)]


def _renamed(node: Node, old: Sequence[Node], new: Sequence[Node]) -> Node:
    return substitute(node, dict(zip(old, new, strict=True)))


class _TensorRule:
    def __init__(self, source: Node, leaves: Leaves, moves: Callable[[Node], bool]) -> None:
        body, self.own, self.summed, _ = parts(source)
        self.summed_twice, self._slopes = self.summed, Slopes(body, leaves, moves)

    @property
    def first(self) -> list[tuple[Node, Node]]:
        """Each view and its slope, to be summed over `summed`."""
        return self._slopes.first

    @property
    def second(self) -> list[tuple[Node, Node, Node]]:
        """Each two views and the second derivative by them, to be summed over `summed_twice`."""
        return self._slopes.second


class _MatrixRule:
    """d log|det A| = tr(A⁻¹ dA), and d A⁻¹ = −A⁻¹ dA A⁻¹."""

    def __init__(self, source: Node) -> None:
        [factored] = source.args
        *sizes, size, _ = shape_of(factored.args[0])
        batch, (row, column, i, j, k, m) = [*map(fresh, sizes)], map(fresh, [size] * 6)

        def inverse(*at: Node) -> Node:
            return view(Node("of_matrix", (factored,), "inverse"), [*batch, *at])

        one, other = (view(factored.args[0], [*batch, *at]) for at in ((i, j), (k, m)))
        self.summed, self.summed_twice = (i, j), (i, j, k, m)
        if source.value == "logdet":
            self.own = tuple(batch)
            self.first = [(one, inverse(i, j) if factored.value else inverse(j, i))]
            self.second = [(one, other, -inverse(j, k) * inverse(m, i))]
        else:
            self.own = (*batch, row, column)
            self.first = [(one, -inverse(row, i) * inverse(j, column))]
            bend = inverse(row, i) * inverse(j, k) * inverse(m, column)
            self.second = [(one, other, bend), (other, one, bend)]


class Derivatives:
    """Those of a scalar formula of views, by some variables."""

    def __init__(self, variables: Sequence[Node], leaves: Leaves) -> None:
        self.variables = variables
        moves = Memo[bool](lambda node, inner: node in variables or any(inner), _moving_parts)
        self._rule = cache(
            lambda source: (
                _MatrixRule(source)
                if source.op == "of_matrix"
                else _TensorRule(source, leaves, moves)
            )
        )
        self._tangents = {x: _Tangents(x, self._rule) for x in variables}

    def gradient(self, root: Node) -> list[Node]:
        """A tensor for each variable."""
        adjoints, _ = self._reverse(root)
        return [tensor(add_all(adjoints[x]), axes(x)) for x in self.variables]

    def scores(self, root: Node, free: Sequence[Node]) -> list[Node]:
        """For a formula with free indices: a tensor for each variable, with those axes first."""
        source, results = tensor(root, free), []
        for tangents in self._tangents.values():
            change = add_all(tangents.of(source))
            results.append(tensor(change, [*axes(source), *tangents.direction]))
        return results

    def hessian(self, root: Node) -> dict[tuple[int, int], Node]:
        """The blocks on and above the diagonal."""
        _, visited = self._reverse(root)
        return {
            (a, b): self._block(visited, self._tangents[x], self._tangents[y])
            for a, x in enumerate(self.variables)
            for b, y in enumerate(self.variables)
            if a <= b
        }

    def _block(
        self, visited: list[tuple[Node, Terms]], one: "_Tangents", other: "_Tangents"
    ) -> Node:
        second = labelled("second", shape_of(other.variable))
        directions, total = [*one.direction, *second], ZERO
        for source, weights in visited:
            rule = self._rule(source)
            found = [
                _times(_renamed(weight, axes(source), rule.own), bend, a, b)
                for u, v, bend in rule.second
                for a in one.at(u)
                for b in (_renamed(term, other.direction, second) for term in other.at(v))
                for weight in weights
            ]
            for term in _gathered(found, directions):
                total += contracted(term, [*rule.own, *rule.summed_twice])
        return tensor(total, directions)

    def _reverse(self, root: Node) -> tuple[dict[Node, Terms], list[tuple[Node, Terms]]]:
        """The variables' adjoints, and each source that was passed with its own."""
        adjoints: dict[Node, Terms] = defaultdict(list)
        visited: list[tuple[Node, Terms]] = []
        self._push(root, [ONE], adjoints, visited)
        self._sweep(_sources(root), adjoints, visited)
        return adjoints, visited

    def _sweep(
        self, sources: list[Node], adjoints: dict[Node, Terms], visited: list[tuple[Node, Terms]]
    ) -> None:
        for source in reversed(sources):
            if source.op == "scan":
                self._through_scan(source, adjoints, visited)
            elif terms := adjoints.pop(source, []):
                is_kept_apart = len(terms) == 1 or source.op == "of_matrix"
                weights = terms if is_kept_apart else [stored(add_all(terms))]
                self._push(source, weights, adjoints, visited)

    def _push(
        self,
        source: Node,
        weights: Terms,
        adjoints: dict[Node, Terms],
        visited: list[tuple[Node, Terms]],
    ) -> None:
        rule = self._rule(source)
        visited.append((source, weights))
        for weight in weights:
            weight = _renamed(weight, axes(source), rule.own)
            for read, slope in rule.first:
                [target] = read.args
                term = _times(weight, slope, *_deltas(axes(target), read.indices))
                if (share := contracted(term, [*rule.own, *rule.summed])) is not ZERO:
                    adjoints[target].append(share)

    def _through_scan(
        self, scan: Node, adjoints: dict[Node, Terms], visited: list[tuple[Node, Terms]]
    ) -> None:
        """The members' adjoints obey a linear recurrence that runs the other way."""
        members, equations, inner = _unrolled(scan)
        outside = [add_all(adjoints.pop(member, [])) for member in members]
        if all(terms is ZERO for terms in outside):
            return
        last = len(members) - 1

        def pulled(sources: list[Node], log: list[tuple[Node, Terms]]) -> dict[Node, Terms]:
            found: dict[Node, Terms] = defaultdict(list)
            for equation, source in zip(equations, sources[::-1], strict=True):
                found[equation].append(view(source, axes(source)))
            self._sweep(inner, found, log)
            return found

        unknown = [
            Node("previous", value=(k, shape_of(members[last - k]))) for k in range(last + 1)
        ]
        fed_back = pulled(unknown, [])
        bodies = [
            tensor(own + add_all(fed_back[member]), axes(member))
            for member, own in zip(members, outside, strict=True)
        ]
        is_backward, length = scan.value
        adjoint = Node("scan", tuple(bodies[::-1]), (not is_backward, length))
        solved = [Node("member", (adjoint,), k) for k in range(last + 1)]
        for source, terms in pulled(solved, visited).items():
            if source not in members:
                adjoints[source] += terms


class _Tangents:
    """How each source moves with one entry of a variable, at the indices `direction`."""

    def __init__(self, variable: Node, rule: Callable[[Node], _TensorRule | _MatrixRule]) -> None:
        self.variable, self._rule = variable, rule
        self.direction = labelled("first", shape_of(variable))
        self._moves = Memo[bool](lambda node, inner: node is variable or any(inner), _moving_parts)
        self._known = {variable: [product(_deltas(axes(variable), self.direction))]}

    def of(self, source: Node) -> Terms:
        if source not in self._known and self._moves(source):
            for part in [*_sources(source), source]:
                if part not in self._known and self._moves(part):
                    self._known[part] = self._found(part)
        return self._known.get(source, [])

    def at(self, read: Node) -> Terms:
        own = axes(read.args[0])
        placed = _deltas(own, read.indices)
        terms = (contracted(_times(term, *placed), own) for term in self.of(read.args[0]))
        return [term for term in terms if term is not ZERO]

    def _found(self, source: Node) -> Terms:
        if source.op == "scan":
            self._through_scan(source)
            return []
        rule = self._rule(source)
        terms = [_times(slope, term) for read, slope in rule.first for term in self.at(read)]
        sums = (contracted(term, rule.summed) for term in _gathered(terms, self.direction))
        terms = _gathered([_renamed(term, rule.own, axes(source)) for term in sums], self.direction)
        return terms if len(terms) <= MOST_TERMS else _added_up(terms)

    def _through_scan(self, scan: Node) -> None:
        members, equations, inner = _unrolled(scan)

        def tangents(sources: Iterator[Node]) -> None:
            for member, source in zip(members, sources, strict=True):
                self._known[member] = [view(source, [*axes(member), *self.direction])]

        extra = shape_of(self.variable)
        tangents(Node("previous", value=(k, shape_of(m) + extra)) for k, m in enumerate(members))
        for source in inner:
            self._known[source] = self._found(source)
        bodies = [tensor(add_all(self.of(e)), [*axes(e), *self.direction]) for e in equations]
        for source in inner:
            del self._known[source]
        whole = Node("scan", tuple(bodies), scan.value)
        tangents(Node("member", (whole,), k) for k in range(len(members)))


def _gathered(terms: Terms, direction: Collection[Node]) -> Terms:
    """Terms that differ only in factors with no direction and no delta, as one."""
    groups: dict[frozenset[Node], tuple[list[Node], list[Node]]] = {}
    for term in (term for term in terms if term is not ZERO):
        factors = factors_of(term)
        shaping = [f for f in factors if f.op == "delta" or not f.free.isdisjoint(direction)]
        rest = [f for f in factors if f not in shaping]
        # A sum of products would have to be written out in all their indices.
        whole = product(rest)
        is_outer = whole.free and all(f.free != whole.free for f in rest)
        key = frozenset(shaping + rest * bool(is_outer))
        groups.setdefault(key, (shaping + rest * bool(is_outer), []))[1].append(
            ONE if is_outer else whole
        )
    return [_times(add_all(weights), *shared) for shared, weights in groups.values()]


def _added_up(terms: Terms) -> Terms:
    """One term for each pattern of deltas."""
    groups: dict[frozenset[Node], tuple[list[Node], Terms]] = {}
    for factors in map(factors_of, terms):
        deltas = [f for f in factors if f.op == "delta"]
        rest = product(f for f in factors if f.op != "delta")
        groups.setdefault(frozenset(deltas), (deltas, []))[1].append(rest)
    return [
        _times(stored(add_all(own)) if own[1:] else own[0], *deltas)
        for deltas, own in groups.values()
    ]


def _moving_parts(node: Node) -> tuple[Node, ...]:
    is_peak = node.op == "tensor" and node.value[0] == "max"
    is_constant = is_peak or (node.op == "of_matrix" and node.value in ("det_sign", "definite"))
    return () if is_constant else node.args


def _sources(*roots: Node) -> list[Node]:
    """Those that the roots are computed from, in order. A recurrence is one, with its inside."""
    inside = depending_on(lambda node: node.op == "previous", "scan")
    order = postorder(*(part for root in roots for part in root.args))
    return [n for n in order if n.op in ("tensor", "of_matrix", "scan") and not inside(n)]


def _unrolled(scan: Node) -> tuple[list[Node], list[Node], list[Node]]:
    """A recurrence's members; the tensors in them that they equal; and the sources between."""
    members = [Node("member", (scan,), k) for k in range(len(scan.args))]
    inside = depending_on(lambda node: node.op == "previous", "scan")
    new: dict[Node, Node] = {}
    # Another recurrence that this one reads has `previous` terms of its own.
    for node in postorder(*scan.args, known=Having(lambda node: not inside(node))):
        args = [new.get(a, a) for a in node.args]
        new[node] = members[node.value[0]] if node.op == "previous" else with_args(node, args)
    equations = [new.get(body, body) for body in scan.args]
    between = [node for node in new.values() if node.op in ("tensor", "of_matrix")]
    return members, equations, between
