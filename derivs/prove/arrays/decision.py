"""Decides a claim on arrays. Agreement at small sizes is never a proof."""

from dataclasses import replace

from derivs.errors import LimitError
from derivs.formula.arrays.axes import entry, shape, shape_text
from derivs.formula.domain import Domain
from derivs.formula.graph import UNDEFINED, ZERO, Node, index, names, substitute
from derivs.model.calculus.unrolling import sizes_in
from derivs.prove.arrays.branches import with_other_ties
from derivs.prove.arrays.proof import Proof
from derivs.prove.arrays.search import LARGEST_SIZE, SizeSearch
from derivs.prove.arrays.zero.cases import Effort
from derivs.prove.outcome import Decision
from derivs.prove.signals import OutOfTime, Stuck


def decide_arrays(left: Node, right: Node, domain: Domain, deadline: float | None) -> Decision:
    if not fit(left, right):
        shapes = (shape_text(shape(side)) for side in (left, right))
        return Decision(
            "refuted", message="the left side is {} and the right side is {}".format(*shapes)
        )
    left, right, domain = one_entry(left, right, domain)
    search = SizeSearch(left, right, domain, deadline)
    obstacle = "the difference does not reduce to zero by the relations that derivs knows"
    try:
        try:
            proofs = _proofs(left, right, domain, deadline)
            if not (proof := _first(proofs, Effort.QUICK)):
                if found := search.glance():
                    return Decision("refuted", counterexample=found)
                if not (proof := _first(proofs, Effort.THOROUGH)):
                    raise Stuck(obstacle)
            return _proved(proof, search)
        except (Stuck, LimitError, RecursionError) as failure:
            obstacle = str(failure) if isinstance(failure, Stuck) else "the algebra grows too large"
        if found := search.up_to(LARGEST_SIZE) or search.closely(2):
            return Decision("refuted", counterexample=found)
    except OutOfTime:
        obstacle = "time ran out"
    return Decision("undecided", message=f"{search.evidence}, but {obstacle}")


def proves_arrays(left: Node, right: Node, domain: Domain, deadline: float | None) -> bool:
    """Whether the algebra shows the sides equal where they are defined, with no search."""
    try:
        proofs = _proofs(*one_entry(left, right, domain), deadline) if fit(left, right) else []
        return _first(proofs, Effort.THOROUGH) is not None
    except (Stuck, OutOfTime, LimitError, RecursionError):
        return False


def _proofs(left: Node, right: Node, domain: Domain, deadline: float | None) -> list[Proof]:
    pairs = dict.fromkeys([(left, right), (with_other_ties(left), with_other_ties(right))])
    return [Proof(*pair, domain, deadline) for pair in pairs]


def _first(proofs: list[Proof], effort: Effort) -> Proof | None:
    return next((proof for proof in proofs if proof.attempt(effort)), None)


def _proved(proof: Proof, search: SizeSearch) -> Decision:
    conditions = proof.conditions
    # The conditions leave out the kinks, but a claim that is seen to be wrong on one is refuted.
    sites = proof.definedness.kink_sites
    if proof.skips_seams and (found := search.on_kinks(sites) or search.glance()):
        return Decision("refuted", counterexample=found)
    if (conditions or proof.facts.assumptions) and not search.finds_common_point():
        return Decision("undecided", message=f"the algebra agrees, but {search.evidence}")
    return Decision("proved", tuple(conditions))


def fit(left: Node, right: Node) -> bool:
    """A 0 stands for zeros of any shape."""
    return shape(left) == shape(right) or ZERO in (left, right)


def one_entry(left: Node, right: Node, domain: Domain) -> tuple[Node, Node, Domain]:
    """The sides at named indices, and the domain with the assumptions on those."""
    axes = [index(f"axis {k}", size) for k, size in enumerate(shape(left) or shape(right), 1)]
    left, right = (entry(side, axes) if shape(side) else side for side in (left, right))
    named = {index(i.value[0], UNDEFINED): i for i in left.free | right.free}
    assumptions = (substitute(condition, named) for condition in domain.assumptions)
    kept = [a for a in assumptions if all(i.value[1] is not UNDEFINED for i in a.free)]
    return left, right, replace(domain, assumptions=_bearing_on([left, right], kept, domain))


def _bearing_on(sides: list[Node], assumptions: list[Node], domain: Domain) -> tuple[Node, ...]:
    """The assumptions that a chain of shared variables and sizes links to the sides."""
    bare = replace(domain, assumptions=())

    def held(*roots: Node) -> set[object]:
        return {*names(*roots), *sizes_in(bare, *roots)}

    reached = held(*sides) if assumptions else set()
    parts = {condition: held(condition) for condition in assumptions}
    for _ in assumptions:
        reached = reached.union(*(own for own in parts.values() if own & reached))
    return tuple(condition for condition, own in parts.items() if own <= reached)
