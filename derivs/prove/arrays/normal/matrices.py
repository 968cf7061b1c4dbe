"""Entries, inverses, determinants and products in the normal form."""

from abc import abstractmethod
from collections.abc import Hashable, Sequence
from contextlib import suppress
from itertools import pairwise
from operator import sub
from typing import cast

from derivs.formula.arrays.axes import Shape, array, entry, entrywise, fresh, shape
from derivs.formula.arrays.matrices import inverse, matmul, transpose
from derivs.formula.arrays.subscripts import affine, gap, tidied
from derivs.formula.functions.calls import absolute, log
from derivs.formula.graph import (
    ONE,
    TRUE,
    ZERO,
    Node,
    build,
    contains,
    is_integer,
    number,
    postorder,
    where,
)
from derivs.formula.variables import assign
from derivs.model.calculus import linear
from derivs.prove.arrays.facts import Facts
from derivs.prove.arrays.normal.atoms import Form
from derivs.prove.arrays.normal.powers import Powers
from derivs.prove.arrays.normal.terms import INDICATORS, UNIT, Poly, add_to, divided, scaled
from derivs.prove.arrays.products import split_product
from derivs.prove.signals import Stuck

# Axes and matrices of a fixed size up to these are written out.
_LONGEST_AXIS, _LARGEST_MATRIX = 12, 4


class Matrices(Powers):
    def __init__(self, facts: Facts) -> None:
        super().__init__(facts)
        # Where the parts of a joined axis end, by its size.
        self.breaks: dict[Node, list[Node]] = {}
        # What was taken not to be 0, and is so almost everywhere at every size.
        self.assumed_nonzero: list[Node] = []
        self._arrays: dict[Node, Poly] = {}

    @abstractmethod
    def of(self, node: Node) -> Poly: ...

    def find_breaks(self, root: Node) -> None:
        for node in postorder(root):
            if node.op == "le" and (i := node.args[0]).op == "index" and i.value[1].op == "add":
                size, end = affine(i.value[1]), affine(node.args[1])
                if size and end and not end.indices and (size - end - 1).is_nonnegative():
                    ends = self.breaks.setdefault(i.value[1], [])
                    rooms = [affine(end.node - other) or end * 0 for other in ends]
                    before = sum((room - 1).is_nonnegative() for room in rooms)
                    after = sum((room * -1 - 1).is_nonnegative() for room in rooms)
                    if before + after == len(ends) and (end - 1).is_nonnegative():
                        ends.insert(before, end.node)

    def pieces(self, size: Node) -> list[tuple[Node, Node]]:
        """The start and the size of each part of an axis that is taken part by part."""
        if size.op == "number" and size.value <= _LONGEST_AXIS:
            return [(number(k), ONE) for k in range(int(size.value))]
        ends = [ZERO, *self.breaks[size], size] if self.breaks.get(size) else []
        return [(start, tidied(end - start)) for start, end in pairwise(ends)]

    def of_array(self, node: Node) -> Poly:
        """An argument, with formals for its axes if it has any."""
        if node.op != "array":
            return self.of(node)
        if node not in self._arrays:
            if not self._axes.isdisjoint(map(self.number, node.free)):
                raise Stuck("a matrix depends on the axes of another that holds it")
            axes = {self.number(i): self.axis(k, i.value[1]) for k, i in enumerate(node.indices)}
            # Tidied first, so that no atom is respelled with a formal for its subscript.
            body = self.of(node.args[0])
            if contains(node, "earlier"):
                body = self._at_its_place(body, node.indices[0])
            body = self.tidied(body)
            self._arrays[node] = self.tidied(self.renamed(body, axes))
        return self._arrays[node]

    def _at_its_place(self, poly: Poly, i: Node) -> Poly:
        """With delta(i, 1)*x[1] for delta(i, 1)*x[i]: a recurrence may start with either."""
        total: Poly = {}
        for term, c in poly.items():
            own = {term: UNIT}
            for pair in (pair for pair in term if self._is(pair[0], "equal")):
                delta = self.term_node((pair,))
                if (
                    delta.free == {i}
                    and (form := gap(delta))
                    and (place := form.solved(i)) is not None
                ):
                    rest = array(self.node(divided(own, dict([pair]))), [i])
                    own = self.multiply({(pair,): UNIT}, self.of(entry(rest, [place])))
                    break
            add_to(total, own, c)
        return total

    def subscripted(self, node: Node, orders: Sequence[tuple[int, ...]]) -> Poly:
        args = tuple(map(self.of_array, node.args))
        shapes = tuple(map(shape, node.args))
        forms = [self._form(args, node.indices, order) for order in orders]
        return self._atom(node.op, node.value, shapes, forms)

    def _form(
        self, args: tuple[Poly, ...], subscripts: Sequence[Node], order: Sequence[int]
    ) -> Form:
        """A subscript that is more than an index, such as `t - 1`, counts as an argument."""
        is_plain = tuple(subscripts[k].op == "index" for k in order)
        plain = [k for k in order if subscripts[k].op == "index"]
        return Form(
            (*args, *(self.of(subscripts[k]) for k in order if k not in plain)),
            tuple(self.number(subscripts[k]) for k in plain),
            tuple(map(sorted(plain).index, plain)),
            is_plain,
        )

    def _atom(self, op: str, value: Hashable, shapes: tuple[Shape, ...], forms: list[Form]) -> Poly:
        candidate = self.candidate(op, (value, shapes), forms)
        is_plain = cast(tuple[bool, ...], candidate.form.detail)

        def spelling(args: list[Node], own: list[Node]) -> Node:
            plain, others = iter(own), map(tidied, args[len(shapes) :])
            subscripts = tuple(next(plain if kept else others) for kept in is_plain)
            return Node(op, tuple(map(self.as_array, args, shapes)), value, subscripts)

        return self.made(candidate, spelling)

    def _transposed(self, poly: Poly, size: Node) -> Poly:
        row, column = self.axis(0, size), self.axis(1, size)
        return self.tidied(self.renamed(poly, {row: column, column: row}))

    def inverse(self, matrix: Node, row: Node, column: Node) -> Poly:
        size = shape(matrix)[0]
        if (rows := _written_out(matrix)) and is_integer(row) and is_integer(column):
            above = linear.cofactor(rows, int(column.value) - 1, int(row.value) - 1)
            return self.of(above / linear.determinant(rows))
        if split := split_product(matrix, size):
            k = fresh(size)
            left, right = (
                Node("inverse", (m,), indices=at)
                for m, at in zip(split[::-1], [(row, k), (k, column)], strict=True)
            )
            return self.of(build("sum", left * right, indices=(k,)))
        scaling, core = self._scalings(matrix)
        # Scaling the rows of a matrix scales the columns of its inverse.
        outside = self.of(1 / entry(scaling, [column, row]))
        if core is None:
            return self.multiply(outside, self.of(build("delta", row, column)))
        if (inner := self._inverted(core, size)) is not None:
            return self.multiply(outside, self.of(entry(inner, [row, column])))
        forms = [
            self._form((core,), (row, column), (0, 1)),
            self._form((self._transposed(core, size),), (row, column), (1, 0)),
        ]
        return self.multiply(outside, self._atom("inverse", None, (shape(matrix),), forms))

    def det(self, matrix: Node, is_nonzero: bool) -> Poly:
        size = shape(matrix)[0]
        if rows := _written_out(matrix):
            return self.of(linear.determinant(rows))
        if split := split_product(matrix, size):
            return self.product(self.det(part, is_nonzero) for part in split)
        if not self.of_array(matrix):
            return {}
        if blocks := self._by_blocks(matrix):
            return self.product(self.det(part, is_nonzero) for part in blocks)
        scaling, core = self._scalings(matrix)
        i = fresh(size)
        outside = self.product_over(entry(scaling, [i, i]), i, is_nonzero)
        if core is None:
            return outside
        if (inner := self._inverted(core, size)) is not None:
            return self.multiply(outside, self.power(self.det(inner, True), -1))
        forms = [self._form((poly,), (), ()) for poly in (core, self._transposed(core, size))]
        return self.multiply(outside, self._atom("det", None, (shape(matrix),), forms))

    def _by_blocks(self, matrix: Node) -> tuple[Node, Node] | None:
        """A diagonal block and its Schur complement."""
        size = shape(matrix)[0]
        if not (ends := self.breaks.get(size)):
            return None
        halves = [(ZERO, ends[0]), (ends[0], tidied(size - ends[0]))]

        def block(rows: tuple[Node, Node], columns: tuple[Node, Node]) -> Node:
            i, j = fresh(rows[1]), fresh(columns[1])
            return array(entry(matrix, [tidied(rows[0] + i), tidied(columns[0] + j)]), [i, j])

        for one, other in (halves, halves[::-1]):
            pivot, beside, below = block(one, one), block(one, other), block(other, one)
            if not self.of_array(beside) or not self.of_array(below):
                return pivot, block(other, other)
            if self.is_taken_nonzero(Node("det", (pivot,))):
                through = matmul(below, matmul(inverse(pivot), beside))
                return pivot, entrywise(sub, block(other, other), through)
        return None

    def _scalings(self, matrix: Node) -> tuple[Node, Poly | None]:
        """The matrix as r[i]*c[j] times a core with no such factor. None is the identity."""
        sizes, poly = shape(matrix), self.of_array(matrix)
        if not poly:
            raise Stuck("a matrix that is inverted is zero")
        axes = frozenset(self.axis(k, size) for k, size in enumerate(sizes))
        tables = [dict(term) for term in poly]
        shared = {k: min(t.get(k, 0) for t in tables) for table in tables for k in table}
        deltas = [k for k in shared if shared[k] and self.free[k] == axes and self._is(k, "delta")]
        if deltas:
            diagonal = divided(poly, {deltas[0]: 1})
            return self.as_array(self.node(diagonal), sizes), None
        common = {k: e for k, e in shared.items() if e and not axes <= self.free[k]}
        common = {k: e for k, e in common.items() if not self._is(k, *INDICATORS, "base")}
        core = divided(poly, common)
        both = (core, self._transposed(core, sizes[0]))
        lead = min(both, key=lambda p: sorted(p))
        scale = lead[min(lead)]
        factor = self.node({tuple(sorted(common.items())): scale})
        return self.as_array(factor, sizes), scaled(core, 1 / scale)

    def _is(self, component: int, *kinds: str) -> bool:
        return (atom := self.lone[component]) is not None and atom.kind in kinds

    def _inverted(self, core: Poly, size: Node) -> Node | None:
        """The matrix of which this one is the inverse, if it is written so."""
        if (k := self._lone(core, "inverse")) is None:
            return None
        node = self.term_node(((k, 1),))
        axes = tuple(self.indices[self.axis(k, size)] for k in (0, 1))
        if not node.args[0].free.isdisjoint(axes) or set(node.indices) != set(axes):
            return None
        return node.args[0] if node.indices == axes else transpose(node.args[0])

    def product_over(self, body: Node, i: Node, is_nonzero: bool = False) -> Poly:
        """As the exponential of a sum, with a sign, if no factor is 0."""
        if pieces := self.pieces(i.value[1]):
            whole, parts = array(body, [i]), []
            for start, size in pieces:
                k = ONE if size is ONE else fresh(size)
                term = entry(whole, [tidied(start + k)])
                parts.append(
                    self.of(term) if size is ONE else self.product_over(term, k, is_nonzero)
                )
            return self.product(parts)
        test, factor = body.args[:2] if body.op == "where" and body.args[2] is ONE else (TRUE, body)
        signs = self.facts.signs(factor)
        if not (is_nonzero and test is TRUE) and not self.is_taken_nonzero(factor):
            return self.subscripted(Node("call", (array(body, [i]),), ("#prod", (0,))), [()])

        def total(term: Node) -> Poly:
            return self.of(build("sum", where(test, term, 0), indices=(i,)))

        size_of = self.exp(total(log(absolute(factor))))
        if -1 not in signs:
            return size_of
        negative = self.is_above_zero(scaled(self.of(factor), -1), is_nonzero=True)
        return self.multiply(size_of, self.parity(total(self.node(negative))))

    def is_taken_nonzero(self, node: Node) -> bool:
        """Whether a formula is not 0, or may be made a condition because it almost never is."""
        if 0 not in self.facts.signs(node):
            return True
        is_generic = self.is_generic(node)
        self.assumed_nonzero += [node] * is_generic
        return is_generic

    def is_generic(self, node: Node) -> bool:
        """Whether a formula is 0 almost nowhere at every size: analytic, and not 0 somewhere.

        That point has multiples of the identity for square matrices, and one value in other arrays.
        """
        if not self.facts.is_analytic(node) or contains(node, "call", "recurrence"):
            return False
        for values in self.facts.plain_points(node):
            with suppress(Stuck):
                if 0 not in self.facts.signs(self.node(self.tidied(self.of(assign(node, values))))):
                    return True
        return False


def _written_out(matrix: Node) -> list[list[Node]]:
    size = shape(matrix)[0]
    is_small = size.op == "number" and size.value <= _LARGEST_MATRIX
    span = [number(k + 1) for k in range(int(size.value) if is_small else 0)]
    return [[entry(matrix, [i, j]) for j in span] for i in span]
