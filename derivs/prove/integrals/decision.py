"""Removes premises, tests and integrals from a claim, so that the other provers can decide it."""

from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass, replace
from fractions import Fraction
from functools import cache
from itertools import chain

from flint import arb

from derivs.errors import InputError
from derivs.formula.arrays.axes import has_arrays
from derivs.formula.balls import Missing, evaluate, holds, working_precision
from derivs.formula.domain import Domain, Interval
from derivs.formula.functions import definedness
from derivs.formula.graph import (
    ONE,
    ZERO,
    Node,
    contains,
    names,
    postorder,
    replace_all,
    rewrite,
    symbol,
    together,
    with_args,
)
from derivs.formula.laws.integrals import UNFINISHED, Premise, at_rest, without_gates
from derivs.formula.laws.pruning import Tests, Truth, conjuncts, pruned
from derivs.formula.memo import Memo
from derivs.formula.operations import COMPARISONS, SUMS
from derivs.formula.points import plainest, sample_points
from derivs.formula.write.text import to_text
from derivs.model.integration.closed_forms import closed_form
from derivs.model.laws.variables import mass_error
from derivs.prove.integrals import examples, quadrature, relations
from derivs.prove.integrals.pointwise import Points, nonlinear
from derivs.prove.integrals.regularity import Regularity
from derivs.prove.outcome import Decision
from derivs.prove.refute.search import Counterexample, decimal
from derivs.prove.signals import OutOfTime, Stuck, check_time

_REGULAR = Premise("each integral converges, and derivative and integral commute", None, True)
_BOUNDARY = Premise("integration by parts leaves no boundary terms", None, True)
_NO_FORM = "an expectation or an integral could not be worked out"
_POINTS, _AGREEMENT = 3, 1e-8


@dataclass(frozen=True)
class IntegralProver:
    """It is handed the provers for formulas with no integrals, which import this module."""

    domain: Domain
    deadline: float | None
    decide_plain: Callable[[Node, Node, Domain, float | None], Decision]
    is_empty: Callable[[Domain, float | None], bool]

    def decide(self, left: Node, right: Node, refuting: bool = True) -> Decision:
        try:
            claim = self._pruned(together([left, right]))
            premises = [node.value for node in postorder(claim) if node.op == "premise"]
            for premise in premises:
                self.establish(premise)
            claim = replace_all(claim, {premise.node: ONE for premise in premises})
            masses = [p.mass for p in premises if p.is_assumed and p.mass is not None]
            decision = self._decide(claim, masses, refuting)
        except Stuck as obstacle:
            return Decision("undecided", message=str(obstacle))
        except OutOfTime:
            return Decision("undecided", message="time ran out")
        if decision.status != "proved":
            return decision
        assumed = [p.node for p in premises if p.is_assumed] + [_REGULAR.node] * bool(masses)
        return replace(decision, conditions=tuple(dict.fromkeys([*assumed, *decision.conditions])))

    def establish(self, premise: Premise) -> None:
        if premise.is_assumed or premise.mass is None:
            return
        if {*names(premise.mass)} <= self.domain.intervals.keys():
            decision = self.decide(premise.mass, ONE)
            if decision.status == "proved":
                return
            if example := decision.counterexample or self._in_excess(premise.mass):
                used = names(premise.mass)
                point = ", ".join(f"{x} = {text}" for x, text in example.point.items() if x in used)
                raise mass_error(premise.text.removesuffix(" has mass 1"), example.left, point)
        raise Stuck(f"it could not be shown that {premise}")

    def _in_excess(self, mass: Node) -> Counterexample | None:
        """A density is never negative, so a part of its mass may be enough to exceed 1."""
        if (mass := self._pruned(mass)).op != "integral" or self.domain.has_arrays(mass):
            return None
        for point in () if self.domain.equations else self._points(mass):
            check_time(self.deadline)
            part = quadrature.value_of(quadrature.inner_part(mass), point)
            if part is not None and part > 1:
                found = _described(point, part, arb(1), part - 1)
                return replace(found, left=f"at least {found.left}")
        return None

    def _decide(self, claim: Node, masses: list[Node], refuting: bool) -> Decision:
        if contains(claim, "integral"):
            claim = self._pruned(self._closed(claim))
        if not contains(claim, "integral"):
            return self._without_integrals(claim, self.domain)
        evidence = "an integral has no closed form"
        with suppress(Stuck):
            return self._prove(claim, masses, by_parts=False)
        if refuting and not (
            self.domain.equations or self.domain.has_arrays(claim) or contains(claim, *SUMS)
        ):
            has_calls = contains(claim, "call")
            found = self._by_examples(claim, masses) if has_calls else self._by_numbers(claim)
            if found.status == "refuted":
                return found
            evidence = found.message
        try:
            return self._prove(claim, masses, by_parts=True)
        except Stuck as obstacle:
            return Decision("undecided", message=f"{evidence}, but {obstacle}")
        except OutOfTime:
            return Decision("undecided", message=f"{evidence}, but time ran out")

    def _without_integrals(self, claim: Node, domain: Domain) -> Decision:
        is_open = contains(claim, *UNFINISHED)
        if is_open and domain.has_arrays(claim):
            raise Stuck(_NO_FORM)
        decision = self.decide_plain(claim.args[0], claim.args[1], domain, self.deadline)
        if decision.status == "undecided" and is_open:
            evidence, _, obstacle = decision.message.partition(", but ")
            if "does not know" in obstacle:
                return replace(decision, message=f"{evidence}, but {_NO_FORM} on all of the domain")
        return decision

    def _prove(self, claim: Node, masses: list[Node], by_parts: bool) -> Decision:
        regularity = Regularity(self.domain, self._truth_on, self.deadline)
        claim = regularity.differentiated(claim)
        regularity.require_convergence(claim)
        # What only had to converge has now done its part.
        claim = self._pruned(self._closed(rewrite(without_gates(claim), _without_idle_integrals)))
        for form in self._forms(claim, masses, regularity, by_parts):
            check_time(self.deadline)
            with suppress(InputError, Stuck):
                decision = self._pointwise(form)
                if decision.status == "proved":
                    assumed = [_REGULAR.node, *[_BOUNDARY.node] * by_parts] * regularity.assumes
                    return replace(decision, conditions=(*assumed, *decision.conditions))
                # With no integral left, and nothing assumed, this is the claim itself.
                is_exact = not (contains(form, "integral") or masses or regularity.assumes)
                if decision.counterexample and is_exact:
                    return decision
        raise Stuck("the integrands do not cancel by the relations that derivs knows")

    def _pointwise(self, claim: Node) -> Decision:
        """An integral in which the claim is not linear is an unknown number."""
        points = Points(self.domain)
        unknowns = {}
        for node in nonlinear(claim.args[0] - claim.args[1]):
            if node.free:
                raise Stuck
            body = points.integrand(node, 0)[0]
            is_positive = self._truth_on(points.domain())(body > 0)
            unknowns[node] = points.variable("I", node, Interval(ZERO if is_positive else None))
        pointwise = points.weighted(replace_all(claim, unknowns))
        decision = self._without_integrals(pointwise, points.domain())
        # An integral may be 0 all over the domain, so no value of one may be set aside.
        if not points.numbers.isdisjoint(names(*decision.conditions)):
            raise Stuck
        return decision

    def _forms(
        self, claim: Node, masses: list[Node], regularity: Regularity, by_parts: bool
    ) -> Iterator[Node]:
        """The claim as it is, and with the integrals over each range reduced together."""
        if not by_parts:
            yield claim
        ranges: dict[object, list[Node]] = {}
        for node in filter(_is_outermost, postorder(claim)):
            ranges.setdefault(_range(node), []).append(node)
        densities = [mass for mass in map(self._pruned, masses) if mass.op == "integral"]
        values: dict[Node, Node] = {}
        for key, nodes in ranges.items():
            known = [relations.by_parts(nodes, self.domain, regularity.converges)] * by_parts
            own = (mass for mass in densities if _range(mass) == key)
            known += [relations.of_density(mass, nodes, self.domain) for mass in own]
            values |= relations.reduced(nodes, chain(*known), self.domain) if known else {}
        if values:
            yield self._pruned(self._closed(replace_all(claim, values)))

    def _closed(self, root: Node) -> Node:
        """A derivative, or a change of the domain, can give an integral a closed form."""

        def visit(node: Node, args: list[Node]) -> Node:
            node = with_args(node, args) if args else node
            found = closed_form(node, self.domain) if _is_outermost(node) else None
            return node if found is None else found

        # A formula from Leibniz's rule is right only with its record, which is left for later.
        return Memo(visit, lambda n: () if n.op == "derivative" else n.args)(root)

    def _by_examples(self, claim: Node, masses: list[Node]) -> Decision:
        if not contains(together(self.domain.assumptions), "call"):
            for choice in examples.choices(claim.args, masses, self.domain):
                concrete = [examples.with_choice(mass, choice) for mass in masses]
                if all(self.decide(mass, ONE, False).status == "proved" for mass in concrete):
                    found = self._decide(examples.with_choice(claim, choice), [], True)
                    if example := found.counterexample:
                        chosen = {to_text(head): to_text(body) for head, body in choice.items()}
                        return replace(found, counterexample=replace(example, functions=chosen))
        return Decision("undecided", message="no function was found for which the sides differ")

    def _by_numbers(self, claim: Node) -> Decision:
        regularity = Regularity(self.domain, self._truth_on, self.deadline)
        try:
            for record in (n for n in postorder(claim) if n.op == "derivative"):
                regularity.require_convergence(regularity.differentiated(record))
            claim = rewrite(regularity.differentiated(claim), _without_idle_integrals)
        except Stuck:
            return Decision("undecided", message="the sides were not compared")
        integrals = list(filter(_is_outermost, postorder(claim)))
        unknowns = {node: symbol(f"#{k}") for k, node in enumerate(integrals)}
        agreements = 0
        for point in self._points(claim):
            check_time(self.deadline)
            balls = {x.value: quadrature.value_of(node, point) for node, x in unknowns.items()}
            known = {name: arb("nan") if x is None else x for name, x in balls.items()}
            left, right = (
                evaluate(replace_all(side, unknowns), {**point, **known}) for side in claim.args
            )
            if isinstance(left, Missing) or isinstance(right, Missing):
                continue
            with working_precision(quadrature.PRECISION):
                gap = left - right
            if not gap.contains(0):
                return Decision("refuted", counterexample=_described(point, left, right, gap))
            agreements += bool(abs(gap) < _AGREEMENT * (1 + abs(left)))
        if not agreements:
            return Decision("undecided", message="quadrature could not tell the sides apart")
        points = f"{agreements} point{'s' * (agreements > 1)}"
        return Decision(
            "undecided", message=f"quadrature finds the sides equal to 8 digits at {points}"
        )

    def _points(self, claim: Node) -> Iterator[dict[str, Fraction]]:
        """A plain point first, as it makes the clearest counterexample."""
        seen = []
        used = names(claim, *self.domain.assumptions)
        first = {name: plainest(interval) for name, interval in self.domain.intervals.items()}
        for point in chain(
            [first] * bool(holds(self.domain.condition, first)), sample_points(self.domain, _POINTS)
        ):
            if (own := {name: point[name] for name in used}) not in seen:
                seen.append(own)
                yield first | own

    def _pruned(self, root: Node) -> Node:
        return pruned(root, self._truth_on(self.domain))

    def _truth_on(self, domain: Domain) -> Truth:
        """What the intervals say, or else the algebra."""
        tests = Tests(domain)

        def never(condition: Node) -> bool:
            narrower = replace(domain, assumptions=(*domain.assumptions, condition))
            return self.is_empty(narrower, self.deadline)

        @cache
        def truth(condition: Node) -> bool | None:
            is_plain = not (
                has_arrays(condition) or contains(condition, "point", *UNFINISHED, *SUMS)
            )
            if (known := tests.truth(condition)) is not None or not is_plain:
                return known
            # An end that a step can cross must stay, so a moving condition must hold strictly.
            still = at_rest(condition)
            if contains(condition, "step") and condition.op not in ("lt", "ne"):
                if condition.op != "le":
                    return None
                still = Node("lt", still.args)
            needs = (
                conjuncts(definedness(side))
                for n in postorder(still)
                if n.op in COMPARISONS
                for side in n.args
            )
            is_defined = all(tests.truth(c) or never(~c) for c in chain(*needs))
            return True if is_defined and never(~still) else None

        return truth


def _is_outermost(node: Node) -> bool:
    """Whether it is an integral, and holds the variable of no other."""
    return node.op == "integral" and not any(t.op == "point" for t in node.free)


def _range(integral: Node) -> object:
    return integral.args[1:], integral.value


def _without_idle_integrals(node: Node) -> Node:
    """In a product with 0, once they are known to converge, any number will do for them."""
    if node.op == "mul" and node.args[0] is ZERO and not nonlinear(node.args[1]):
        return rewrite(node, lambda n: ONE if n.op == "integral" else n)
    return node


def _described(point: dict[str, Fraction], left: arb, right: arb, gap: arb) -> Counterexample:
    def certain(value: arb, most: int = 10) -> str:
        return decimal(value, max(1, min(most, int(value.rel_accuracy_bits()) * 3 // 10)))

    text = {name: str(x) for name, x in point.items()}
    return Counterexample(text, certain(left), certain(right), {}, certain(gap, 4))
