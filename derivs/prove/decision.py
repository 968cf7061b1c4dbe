"""Decides whether two sides from `Model.comparable` are equal on a domain.

Agreement at sample points is never a proof, and a failed proof is never a refutation. A deadline
is a value of `time.monotonic`; it is looked at between steps.
"""

from contextlib import suppress
from dataclasses import replace

from derivs.errors import InputError
from derivs.formula.domain import Domain
from derivs.formula.graph import UNDEFINED, ZERO, Node, contains, names
from derivs.formula.laws.integrals import UNFINISHED
from derivs.formula.operations import SUMS
from derivs.formula.variables import sums_over_samples
from derivs.model.calculus.unknowns import refuse_one_for_all
from derivs.prove.algebra.cases import Unproved, Void, prove
from derivs.prove.algebra.conditions import tidy
from derivs.prove.algebra.region import pool_points
from derivs.prove.algebra.sums import refuse_loose_samples
from derivs.prove.arrays.decision import decide_arrays, fit, one_entry, proves_arrays
from derivs.prove.arrays.search import SizeSearch
from derivs.prove.implicit.decision import decide_on_equations, proves_on_equations
from derivs.prove.integrals.decision import IntegralProver
from derivs.prove.outcome import Decision
from derivs.prove.refute.search import Counterexample, Search
from derivs.prove.signals import OutOfTime

__all__ = ["Counterexample", "Decision", "decide", "glance", "is_empty", "possible_signs", "proves"]


def decide(left: Node, right: Node, domain: Domain, deadline: float | None = None) -> Decision:
    if contains(left, *UNFINISHED) or contains(right, *UNFINISHED):
        return IntegralProver(domain, deadline, _decide, is_empty).decide(left, right)
    return _decide(left, right, domain, deadline)


def _decide(left: Node, right: Node, domain: Domain, deadline: float | None) -> Decision:
    if domain.equations:
        if _is_tied(left, right, domain):
            refuse_one_for_all(domain.equations, left, right)
            if sums_over_samples(left) or sums_over_samples(right):
                refuse_loose_samples(Node("tuple", (left, right)))
            return decide_on_equations(left, right, domain, deadline)
        # A counterexample must not give their variables values that break them.
        idle = {*names(*domain.equations)} - {*names(left, right, *domain.assumptions)}
        intervals = {x: interval for x, interval in domain.intervals.items() if x not in idle}
        domain = replace(domain, intervals=intervals, equations=())
    if domain.has_arrays(left, right, *domain.assumptions):
        return _with_arrays(left, right, domain, deadline)
    if contains(left, *SUMS) or contains(right, *SUMS):
        for side in (left, right):
            refuse_loose_samples(side)
    search = Search(left, right, domain, deadline)
    try:
        found = search.glance()
        if found is None:
            try:
                outcome = prove(left, right, domain, deadline)
                return _proved(outcome, search, search.domain, deadline)
            except Unproved as failure:
                found = search.thorough(failure)
                obstacle = failure.obstacle
    except OutOfTime:
        return Decision("undecided", message=f"{search.evidence}, but time ran out")
    if found is not None:
        return Decision("refuted", counterexample=found)
    if contains(left, "float") or contains(right, "float"):
        obstacle += ", and rounding of the floats could explain a small difference"
    return Decision("undecided", message=f"{search.evidence}, but {obstacle}")


def _is_tied(left: Node, right: Node, domain: Domain) -> bool:
    """Whether the equations may bear on a claim. Sides of unlike shapes differ in any event."""
    bearing = names(*domain.equations, *domain.assumptions)
    return fit(left, right) and not set(bearing).isdisjoint(names(left, right))


def _with_arrays(left: Node, right: Node, domain: Domain, deadline: float | None) -> Decision:
    if sums_over_samples(left) or sums_over_samples(right):
        for side in (left, right):
            refuse_loose_samples(side)
    if not domain.has_arrays(left, right):
        # A scalar claim keeps the scalar engine, unless the assumptions on arrays matter.
        scalar = _scalar_part(domain)
        decision = _decide(left, right, scalar, deadline)
        dropped = [a for a in domain.assumptions if a not in scalar.assumptions]
        is_apart = set(names(*dropped)).isdisjoint(names(left, right, *scalar.assumptions))
        if is_apart or decision.status == "proved":
            return decision
    return decide_arrays(left, right, domain, deadline)


def _scalar_part(domain: Domain) -> Domain:
    return replace(
        domain, assumptions=tuple(a for a in domain.assumptions if not domain.has_arrays(a))
    )


def proves(left: Node, right: Node, domain: Domain, deadline: float | None = None) -> bool:
    """Whether the algebra shows the sides equal, with no search for a counterexample."""
    if contains(left, *UNFINISHED) or contains(right, *UNFINISHED):
        prover = IntegralProver(domain, deadline, _decide, is_empty)
        return prover.decide(left, right, refuting=False).status == "proved"
    if domain.equations and _is_tied(left, right, domain):
        return proves_on_equations(left, right, domain, deadline)
    if domain.has_arrays(left, right):
        return proves_arrays(left, right, domain, deadline)
    try:
        return isinstance(prove(left, right, _scalar_part(domain), deadline), list)
    except (Unproved, OutOfTime):
        return False


def glance(left: Node, right: Node, domain: Domain, deadline: float | None = None) -> bool | None:
    """Whether the sides agree at one point. None if that cannot be seen so cheaply."""
    is_open = contains(left, *UNFINISHED) or contains(right, *UNFINISHED) or domain.equations
    if is_open or sums_over_samples(left) or sums_over_samples(right) or not fit(left, right):
        return None
    search = SizeSearch(*one_entry(left, right, domain), deadline)
    with suppress(OutOfTime):
        for size in (2, 3):
            if search.at((size,) * len(search.sizes), describe=False) or search.agreeing:
                break
    return bool(search.agreeing)


def possible_signs(node: Node, domain: Domain, deadline: float | None = None) -> frozenset[int]:
    """The signs that could not be ruled out where the formula is defined."""
    tests = {-1: node < 0, 0: Node("eq", (node, ZERO)), 1: node > 0}
    return frozenset(
        sign
        for sign, test in tests.items()
        if not is_empty(replace(domain, assumptions=(*domain.assumptions, test)), deadline)
    )


def is_empty(domain: Domain, deadline: float | None = None) -> bool:
    """True only if the domain certainly holds no point."""
    if pool_points(domain := _scalar_part(domain)):
        return False
    try:
        return prove(UNDEFINED, UNDEFINED, domain, deadline) is Void.EMPTY
    except (Unproved, OutOfTime):
        return False


def _proved(
    outcome: list[Node] | Void, search: Search, domain: Domain, deadline: float | None
) -> Decision:
    def impossible(conditions: list[Node]) -> bool:
        assumptions = (*domain.assumptions, *conditions)
        return is_empty(replace(domain, assumptions=assumptions), deadline)

    if isinstance(outcome, list) and search.finds_common_point(outcome):
        return Decision("proved", tidy(outcome, impossible))
    if outcome is Void.EMPTY or impossible([]):
        raise InputError("the domain is empty", "Look for assumptions that contradict each other.")
    if isinstance(outcome, Void) or impossible(outcome):
        raise InputError(
            "the two sides are never both defined in the domain",
            "Look for a root, a logarithm or a denominator that the domain rules out.",
        )
    return Decision("undecided", message=f"the algebra agrees, but {search.evidence}")
