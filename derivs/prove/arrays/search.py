"""Looks for a counterexample to a claim on arrays, by writing it out at small sizes."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from fractions import Fraction
from itertools import product
from operator import le

from derivs.formula.balls import Missing, evaluate
from derivs.formula.domain import Domain
from derivs.formula.graph import (
    FALSE,
    SAMPLE,
    SAMPLES,
    TRUE,
    Node,
    add_all,
    contains,
    has_minus,
    names,
    number,
    postorder,
    symbol,
    terms,
    together,
)
from derivs.formula.points import sample_points
from derivs.model.calculus.unrolling import NoSuchEntry, Unrolled, entry_name, sizes_in
from derivs.prove.algebra.cases import Unproved, prove
from derivs.prove.arrays.scalars import is_axis, is_named
from derivs.prove.instances import Instance
from derivs.prove.refute.point_test import Exact, Finding, Judge
from derivs.prove.refute.search import Counterexample, Search
from derivs.prove.signals import check_time

LARGEST_SIZE = 5
# A search stops growing its sizes when a written-out claim has this many operations.
_MOST_OPERATIONS = 30_000
_MOST_ENTRIES, _POINTS = 40, 4
_PRECISION = 256

Sizes = tuple[int, ...]


class SizeSearch:
    def __init__(self, left: Node, right: Node, domain: Domain, deadline: float | None) -> None:
        self.pair, self.domain, self.deadline = together([left, right]), domain, deadline
        self.sizes = sizes_in(domain, left, right)
        # The sizes at which both sides were defined, and could not be told apart.
        self.agreeing: list[Sizes] = []
        self._tried: dict[Sizes, Counterexample | None] = {}
        self._costs: dict[Sizes, int] = {}

    @property
    def evidence(self) -> str:
        if not self.agreeing:
            return "no point was found where both sides are defined"
        count = len(self.agreeing)
        return f"the sides agree at {count} choice{'s' * (count > 1)} of small sizes"

    def in_order(self, largest: int = LARGEST_SIZE) -> Iterator[Sizes]:
        """The smallest first, by their largest size and then by their sum."""
        for top in range(1, largest + 1):
            choices = product(range(1, top + 1), repeat=len(self.sizes))
            yield from sorted((c for c in choices if max(c, default=1) == top), key=sum)

    def up_to(self, largest: int) -> Counterexample | None:
        """The counterexample at the smallest sizes."""
        for sizes in self.in_order(largest):
            if not self._is_too_large(sizes) and (found := self.at(sizes)):
                return found
        return None

    def glance(self) -> Counterexample | None:
        """Try the smallest sizes, and one choice of unequal ones. That finds most slips."""
        count = len(self.sizes)
        unequal = tuple(2 if k else 3 for k in range(count))
        if found := self.at((1,) * count):
            return found
        if self.at((2,) * count, describe=False) or self.at(unequal, describe=False):
            return self.up_to(3)
        return None

    def finds_common_point(self) -> bool:
        """Whether both sides are defined somewhere, so that a proof is not about nothing."""
        for sizes in self.in_order():
            if self.agreeing:
                break
            if not self._is_too_large(sizes):
                self.at(sizes, describe=False)
        return bool(self.agreeing)

    def closely(self, largest: int) -> Counterexample | None:
        """Let the scalar search look at edges and seams, at the smallest sizes."""
        return next(filter(None, map(self._closely_at, self.in_order(largest))), None)

    def on_kinks(self, sites: Sequence[Node]) -> Counterexample | None:
        """Look closely at the smallest sizes that the claim has, and that each kink needs."""
        unmet = [*sites, self.pair]
        for sizes in self.in_order():
            unrolled, entries = self._written_out(sizes)
            met = [x for x in unmet if entries and (x is self.pair or _varies(unrolled, x))]
            if met and (found := self._closely_at(sizes)):
                return found
            if not (unmet := [x for x in unmet if x not in met]):
                break
        return None

    def _closely_at(self, sizes: Sizes) -> Counterexample | None:
        unrolled, entries = self._written_out(sizes)
        for at, pair in entries[: _MOST_ENTRIES // 8]:
            (left, right), domain = pair.args, unrolled.domain(pair)
            instance = Instance(domain)
            points = sample_points(instance.domain, _POINTS)
            if all(self._divides_by_zero(pair, instance, point) for point in points):
                break
            try:
                prove(left, right, domain, self.deadline)
            except Unproved as failure:
                if found := Search(left, right, domain, self.deadline).thorough(failure):
                    return self._described(found, unrolled, at)
        return None

    def _is_too_large(self, sizes: Sizes) -> bool:
        smaller = (cost for s, cost in self._costs.items() if all(map(le, s, sizes)))
        return max(smaller, default=0) > _MOST_OPERATIONS

    def _written_out(self, sizes: Sizes) -> tuple[Unrolled, list[tuple[dict[Node, int], Node]]]:
        check_time(self.deadline)
        unrolled = Unrolled(self.domain, dict(zip(self.sizes, sizes, strict=True)))
        on_indices = [a for a in self.domain.assumptions if any(map(is_named, a.free))]
        unrolled.general = replace(
            self.domain,
            assumptions=tuple(a for a in self.domain.assumptions if a not in on_indices),
        )
        try:
            if FALSE in unrolled.domain().assumptions:
                return unrolled, []
            entries = list(unrolled.instances(self.pair))
        except NoSuchEntry:
            return unrolled, []
        return unrolled, [
            (at, pair)
            for at, pair in entries
            if all(unrolled.formula(a, at) is TRUE for a in on_indices)
        ]

    def at(self, sizes: Sizes, describe: bool = True) -> Counterexample | None:
        if sizes not in self._tried or (self._tried[sizes] and describe):
            self._tried[sizes] = self._at(sizes, describe)
        return self._tried[sizes]

    def _at(self, sizes: Sizes, describe: bool) -> Counterexample | None:
        unrolled, entries = self._written_out(sizes)
        if not entries:
            return None
        # One weighted sum tries every entry at once.
        weights = [number(Fraction(k * k + 3, k + 7)) for k in range(len(entries))]
        sums = together(
            add_all(w * pair.args[side] for w, (_, pair) in zip(weights, entries, strict=True))
            for side in (0, 1)
        )
        self._costs[sizes] = len(postorder(sums))
        domain = unrolled.domain(sums)
        instance = Instance(domain)
        plain_domain = instance.domain

        def finding(pair: Node, point: Exact) -> Finding:
            left, right = map(instance.formula, pair.args)
            judge = Judge(left, right, plain_domain, self.deadline, 1)
            judgement = judge(point, _PRECISION)
            is_lopsided = judgement.finding is Finding.DIFFERENT and judgement.gap is None
            return (
                Finding.NOTHING
                if is_lopsided and self._divides_by_zero(pair, instance, point)
                else judgement.finding
            )

        count = _POINTS if contains(sums, *_SIGN_DEPENDENT) else 1
        for point in sample_points(
            plain_domain, count if domain.intervals else 1, seed=len(entries)
        ):
            if self._is_singular(unrolled, instance, point):
                continue
            if (overall := finding(sums, point)) is Finding.CLOSE:
                self.agreeing += [sizes] * (sizes not in self.agreeing)
                continue
            if overall is Finding.DIFFERENT and not describe:
                return Counterexample({}, "", "", {})
            for at, pair in entries[: None if overall is Finding.DIFFERENT else _MOST_ENTRIES]:
                check_time(self.deadline)
                if (own := finding(pair, point)) is Finding.CLOSE:
                    self.agreeing += [sizes] * (sizes not in self.agreeing)
                elif own is Finding.DIFFERENT:
                    whole = self._with_whole_variables(unrolled, pair)
                    if found := Search(pair.args[0], pair.args[1], whole, self.deadline).near(
                        point
                    ):
                        return self._described(found, unrolled, at)
        return None

    def _is_singular(self, unrolled: Unrolled, instance: Instance, point: Exact) -> bool:
        """An inverse that does not exist at some sizes is a condition on them, and no mistake."""
        inside = (det for det in unrolled.determinants if set(names(det)) <= point.keys())
        return any(_may_be_zero(instance.formula(det), point) for det in inside)

    def _divides_by_zero(self, pair: Node, instance: Instance, point: Exact) -> bool:
        nodes = postorder(instance.formula(pair))
        divisors = [
            n.args[n.op == "div"]
            for n in nodes
            if n.op in ("div", "log") or (n.op == "pow" and has_minus(n.args[1]))
        ]
        return any(_may_be_zero(divisor, point) for divisor in divisors)

    def _with_whole_variables(self, unrolled: Unrolled, pair: Node) -> Domain:
        """A counterexample gives every entry of the arrays in the claim."""
        wholes = []
        for name in names(self.pair):
            sizes = self.domain.form(name).shape
            is_sampled = name in self.domain.per_sample
            sizes = (SAMPLES,) * (is_sampled and SAMPLES in self.sizes) + sizes
            kept = [SAMPLE] * (is_sampled and SAMPLES not in self.sizes)
            wholes += [
                unrolled.formula(symbol(name, *kept, *map(number, p)))
                for p in unrolled.positions(sizes)
            ]
        return unrolled.domain(pair, *wholes)

    def _described(
        self, found: Counterexample, unrolled: Unrolled, at: Mapping[Node, int]
    ) -> Counterexample:
        point = {
            self.domain.sample_count if size is SAMPLES else size.value: str(k)
            for size, k in unrolled.sizes.items()
        }
        axes = sorted((i for i in at if is_axis(i)), key=repr)
        point |= {
            str(i.value[0]) if i is not SAMPLE else "sample": str(k)
            for i, k in at.items()
            if i not in axes
        }
        for name, value in found.point.items():
            point[name] = value
            whole, _, position = name.removesuffix("]").partition("[")
            if self.domain.form(whole).is_symmetric:
                *first, i, j = map(int, position.split(","))
                point[entry_name(whole, (*first, j, i))] = value
        return replace(found, point=point, entry=entry_name("", tuple(at[i] for i in axes)))


_SIGN_DEPENDENT = ("where", "abs", "sqrt", "max", "min", "sign", "log", "Heaviside")


def _varies(unrolled: Unrolled, root: Node) -> bool:
    """Whether it holds a variable at some subscripts, as x[i] - x[j] does from size 2."""
    with suppress(NoSuchEntry):
        return any(k and names(x) for _, one in unrolled.instances(root) for k, x in terms(one))
    return False


def _may_be_zero(node: Node, point: Exact) -> bool:
    value = evaluate(node, point, _PRECISION)
    return not isinstance(value, Missing) and bool(value.contains(0))
