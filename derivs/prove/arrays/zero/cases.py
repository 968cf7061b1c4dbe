"""Shows two formulas in indices equal at every size, case by case and by ever costlier means."""

from collections.abc import Sequence
from dataclasses import replace
from enum import IntEnum

from derivs.formula.arrays.subscripts import Affine, gap, guarded_nodes, inside, settled, tidied
from derivs.formula.domain import Domain
from derivs.formula.functions import equal, unequal
from derivs.formula.graph import (
    FALSE,
    ONE,
    TRUE,
    Node,
    build,
    fold,
    index,
    number,
    postorder,
    replace_all,
    substitute,
)
from derivs.prove.arrays.branches import made_total, own_condition
from derivs.prove.arrays.facts import Facts
from derivs.prove.arrays.normal.terms import Poly
from derivs.prove.arrays.scalars import is_named
from derivs.prove.arrays.zero.reduction import ADJOINT, FAR, FARTHEST, NEAR, SHORT, Reduction
from derivs.prove.arrays.zero.scaling import holds_by_scaling
from derivs.prove.arrays.zero.unfolding import aligned

_MOST_SPLITS, _LATEST_START = 4, 4


class Effort(IntEnum):
    QUICK = 0
    MODERATE = 1
    THOROUGH = 2


class ZeroTest(Reduction):
    def holds(self, pair: Node, effort: Effort, splits: int = 0) -> bool:
        for i in sorted(filter(is_named, pair.free), key=repr):
            if pieces := self.normal.pieces(i.value[1]):
                values = (
                    start + (ONE if size is ONE else index(f"{i.value[0]} {k}", size))
                    for k, (start, size) in enumerate(pieces)
                )
                return all(self._where(pair, i, tidied(x), effort, splits) for x in values)
        poly = self.difference(pair)
        if not poly or any(
            self.reduces(self.difference(other), SHORT)
            for other in (*aligned(pair, self.facts), pair)
        ):
            return True
        if effort is Effort.QUICK:
            return False
        if splits < _MOST_SPLITS:
            if (test := self._open_test(poly)) is not None:
                is_shown = self._by_cases(pair, test, effort, splits + 1)
                return is_shown or (effort is Effort.THOROUGH and self._by_induction(pair))
            if any(
                self.holds(p, Effort.MODERATE, _MOST_SPLITS - 1) for p in aligned(pair, self.facts)
            ):
                return True
        if self.reduces(poly, NEAR) or self.reduces(self.with_equal_atoms_merged(poly), NEAR):
            return True
        return effort is Effort.THOROUGH and (
            any(self.reduces(p, NEAR) for p in self.multiples(poly))
            or self._by_induction(pair)
            or (len(self.span.identities.recurrences) > 1 and self.reduces(poly, ADJOINT))
            or holds_by_scaling(self, pair)
            or self.reduces(poly, FAR)
            or any(self.reduces(p, FAR) for p in self.multiples(poly))
            or self.reduces(poly, FARTHEST)
        )

    def _open_test(self, poly: Poly) -> Node | None:
        """An equation among the claim's free indices and sizes, on which the polynomial hangs."""
        normal = self.normal
        atoms = {f[:2] for term in poly for f in normal.factors(term) if min(f[1], default=0) >= 0}
        for k, subs in sorted(atoms):
            node = normal.factor_node((k, subs, 1), {})
            for inner in postorder(node) if normal.atoms[k].kind != "delta" else ():
                form = gap(inner) if inner.op == "delta" else None
                is_solvable = form and all(map(is_named, inner.free)) and _solution(form)
                if form and is_solvable and self.facts.decides(inner) is None:
                    return equal(form.node, 0)
        return None

    def _by_cases(self, pair: Node, test: Node, effort: Effort, splits: int) -> bool:
        unknown, value = _solution(gap(test) or Affine()) or (test, test)
        apart = self._narrowed(self.facts.assuming([unequal(*test.args)]), pair)
        return apart.holds(pair, effort, splits) and self._where(
            pair, unknown, value, effort, splits
        )

    def _where(self, pair: Node, unknown: Node, value: Node, effort: Effort, splits: int) -> bool:
        """Whether the sides are equal where an index or a size has the value."""

        def put(node: Node) -> Node:
            return settled(
                substitute(node, {unknown: value})
                if unknown.op == "index"
                else resized(node, unknown, value)
            )

        exists = inside(value, unknown.value[1]) if unknown.op == "index" else value >= 1
        given = [
            put(a) if unknown.op != "index" or unknown in a.free else a
            for a in self.facts.domain.assumptions
        ]
        if FALSE in (assumptions := [*given, settled(exists)]):
            return True
        pair = put(pair)
        if (
            given == list(self.facts.domain.assumptions)
            and assumptions[-1] is TRUE
            and unknown.op == "index"
        ):
            return self.holds(pair, effort, splits)
        domain = replace(
            self.facts.domain, assumptions=tuple(a for a in assumptions if a is not TRUE)
        )
        if unknown.op != "index":
            forms = {
                x: replace(f, shape=tuple(tidied(put(s)) for s in f.shape))
                for x, f in domain.forms.items()
            }
            domain = replace(domain, forms=forms)
        facts = Facts(domain, self.facts.deadline)
        if any(facts.decides(a) is False for a in domain.assumptions):
            return True
        inner = ZeroTest(facts, [*map(put, self.kinks)], [*map(put, self.known)])
        return self._adopted(inner, pair).holds(pair, effort, splits)

    def _narrowed(self, facts: Facts, pair: Node, known: Sequence[Node] = ()) -> "ZeroTest":
        return self._adopted(ZeroTest(facts, self.kinks, [*self.known, *known]), pair)

    def _adopted(self, inner: "ZeroTest", pair: Node) -> "ZeroTest":
        inner.normal.assumed_nonzero = self.normal.assumed_nonzero
        inner.normal.breaks = self.normal.breaks
        inner.prepare(pair)
        return inner

    def _by_induction(self, pair: Node) -> bool:
        """On a free index of a recurrence, forwards from its first term or back from its last."""
        terms = [n for n in postorder(pair) if n.op == "recurrence"]
        for t in () if self.known else {i for n in terms for i in n.indices[0].free if is_named(i)}:
            first = next((k for k in range(_LATEST_START, 0, -1) if self.facts.decides(t >= k)), 1)
            from_first = Facts(Domain(assumptions=(t >= first,)), None)
            if not all(from_first.decides(a) for a in self.facts.assumptions if t in a.free):
                continue
            if not self._exists_at_each(pair, t):
                continue
            for claim in dict.fromkeys([_with_entries_apart(pair, t), pair]):
                for start, way in ((number(first), 1), (t.value[1], -1)):
                    if self._where(claim, t, start, Effort.MODERATE, 0) and self._steps(
                        claim, t, start, way
                    ):
                        return True
        return False

    def _exists_at_each(self, pair: Node, t: Node) -> bool:
        """A claim says nothing at a term where it is undefined, so no step may start there."""
        needs = ((own_condition(node), guard) for node, guard in guarded_nodes(pair))
        return all(
            (need.op == "ne" and t not in postorder(need) and self.facts.is_analytic(need))
            or self.facts.holds(need, guard)
            for need, guard in needs
            if t in need.free
        )

    def _steps(self, pair: Node, t: Node, start: Node, way: int) -> bool:
        left, right = settled(substitute(pair, {t: tidied(t - way)})).args
        later = self.facts.assuming([t > start if way > 0 else t < start])
        step = self._narrowed(later, pair, [made_total(left - right, later)])
        return step.holds(pair, Effort.THOROUGH)


def _with_entries_apart(pair: Node, t: Node) -> Node:
    """A stronger claim, in which the variables' entries at t are any entries."""
    other = index(f"{t.value[0]} apart", t.value[1])
    entries = (node for node in postorder(pair) if node.op == "symbol" and t in node.indices)
    apart = replace_all(pair, {node: substitute(node, {t: other}) for node in entries})
    # Only where nothing can become undefined by that.
    return apart if all(own_condition(node) is TRUE for node in postorder(apart)) else pair


def _solution(form: Affine) -> tuple[Node, Node] | None:
    """An index, or else a size, and its value where the form is 0."""
    for unknown, k in form.multiples:
        if abs(k) == 1 and (
            unknown.op == "index" or (len(form.multiples) == 1 and unknown.op == "size")
        ):
            return unknown, (Affine(((unknown, 1),)) - form * k).node
    return None


def resized(root: Node, size: Node, value: Node) -> Node:
    """The formula with a value for one of its sizes."""

    def visit(node: Node, args: list[Node]) -> Node:
        if node.op == "index":
            own = tidied(substitute(node.value[1], {size: value}))
            # Indices of different sizes may share a label.
            return (
                node
                if own is node.value[1]
                else index(f"{'#' * (not is_named(node))}{node.value[0]} of {node.value[1]!r}", own)
            )
        indices = tuple(fold(i, visit) for i in node.indices)
        return value if node is size else build(node.op, *args, value=node.value, indices=indices)

    return fold(root, visit)
