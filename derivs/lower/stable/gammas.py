"""Sums of log-gamma functions, with the large terms of Stirling's formula cancelled."""

from collections.abc import Sequence
from fractions import Fraction

from flint import fmpq_mat

from derivs.formula.balls import fraction, rational
from derivs.formula.functions import absolute
from derivs.formula.functions.gammas import GAPS, stirling_rest
from derivs.formula.graph import (
    HALF,
    Node,
    add_all,
    all_of,
    build,
    is_per_sample,
    multiply_all,
    names,
    number,
    postorder,
    where,
)
from derivs.formula.intervals import Intervals
from derivs.lower.stable.expansions import (
    CONSTANT,
    Polynomial,
    collected,
    expanded,
    is_zero,
    less,
    summed,
)
from derivs.lower.stable.monomials import Monomial
from derivs.lower.stable.sums import base_of, weights_of_logs
from derivs.lower.stable.switches import LARGE

GAMMAS = ("loggamma", "lgamma", "polygamma")
_FARTHEST = 10**50


class Gamma:
    """A term that is a multiple of the log-gamma function, or of one of its derivatives."""

    def __init__(self, term: Node, function: Node) -> None:
        self.term, self.argument = term, function.args[-1]
        self.order = int(function.args[0].value) + 1 if function.op == "polygamma" else 0
        self.multiple = Monomial.of(term).times(Monomial.of(function), -1)
        self.parts = expanded(self.argument)

    def opposes(self, other: "Gamma") -> bool:
        ratio = self.multiple.times(other.multiple, -1)
        return self.order == other.order and ratio == Monomial(Fraction(-1))

    def from_(self, base: "Gamma") -> Node:
        """The sum of both terms."""
        step = summed(less(self.parts, base.parts))
        return self.multiple.node() * build(GAPS[self.order], base.argument, step)


def _gammas(parts: Sequence[Node]) -> list[Gamma]:
    found = []
    for term in parts:
        own = [(f, power) for f, power in Monomial.of(term).powers.items() if f.op in GAMMAS]
        if len(own) == 1 and own[0][1] == 1:
            f = own[0][0]
            if f.op != "polygamma" or f.args[0] in map(number, range(len(GAPS) - 1)):
                found.append(Gamma(term, f))
    return found


def paired(parts: Sequence[Node], declared: Intervals, thorough: bool) -> list[Node]:
    """The terms, with f(x + h) − f(x) as one. Only a thorough pass does that for each sample."""
    free = [g for g in _gammas(parts) if thorough or not is_per_sample(g.term)]
    pairs = [(a, b) for a in free for b in free if a.opposes(b) and _grows_from(a, b, declared)]
    result, joined = list(parts), []
    for top, base in sorted(pairs, key=lambda pair: _rank(*pair)):
        if top in free and base in free:
            free = [g for g in free if g not in (top, base)]
            joined.append((top, base))
    for top, base in joined:
        total, step = top.from_(base), less(top.parts, base.parts)
        others = [g for g in free if g.opposes(top) and less(g.parts, step).keys() <= {CONSTANT}]
        if thorough and others and step.keys() - {CONSTANT}:
            # In a beta function, the terms of the larger argument are the ones to cancel.
            free.remove(other := others[0])
            result.remove(other.term)
            is_larger = (other.argument > LARGE) & (other.argument > base.argument)
            total = where(is_larger, top.from_(other) + base.term, total + other.term)
        result[result.index(top.term)] = total
        result.remove(base.term)
    return result


def _grows_from(top: Gamma, base: Gamma, declared: Intervals) -> bool:
    """Whether the top's argument is the base's plus a step, which can be added with no loss."""
    step, moving = less(top.parts, base.parts), base.parts.keys() - {CONSTANT}
    if not moving or not step or len(step) > max(len(top.parts), len(base.parts)) + 1:
        return False
    is_part = moving.isdisjoint(step)
    if is_part and CONSTANT not in step:
        return True
    shares = not moving.isdisjoint(top.parts)
    return shares and declared.not_negative(summed(step))


def _rank(top: Gamma, base: Gamma) -> tuple[bool, bool, int]:
    """A parameter is likelier than the data to be huge, and should stay out of the step."""

    def has_parameters(node: Node) -> bool:
        return any(n.op == "symbol" and not is_per_sample(n) for n in postorder(node))

    step = less(top.parts, base.parts)
    return not has_parameters(base.argument), has_parameters(summed(step)), len(step)


def by_sign(parts: Sequence[Node]) -> tuple[list[Gamma], list[Gamma]]:
    """The terms that are log Γ(z), and those that are −log Γ(z)."""
    plain = [g for g in _gammas(parts) if not g.order and not g.multiple.powers]
    above, below = ([g for g in plain if g.multiple.coefficient == side] for side in (1, -1))
    return above, below


def near_the_mode(parts: Sequence[Node], declared: Intervals) -> tuple[Node, Node] | None:
    """A test that all shapes or counts are large and near their means, and the sum for that case.

    This is the saddle-point form of Loader's "Fast and accurate computation of binomial
    probabilities". It fits z·log(m) − m − log Γ(z), as in Poisson's and the gamma law, and
    log Γ(Σz) + Σ(z·log(p) − log Γ(z)) with Σp = 1, as in the binomial and the beta law.
    """
    above, below = by_sign(parts)
    if (len(above), min(len(below), 2)) not in ((0, 1), (1, 2)):
        return None
    used, shapes = [g.term for g in above + below], [g.argument for g in below]
    rest, means = _without_logs([term for term in parts if term not in used], below)
    if above:
        total = add_all(shapes)
        excess = less(above[0].parts, collected(x for g in below for x in g.parts.values()))
        if excess.keys() - {CONSTANT} or not is_zero(add_all(means) - 1, declared):
            return None
        rest += [stirling_rest(total), *(build(GAPS[0], total, x.node()) for x in excess.values())]
        means = [total * share for share in means]
    elif rates := [term for term in rest if is_zero(term + means[0], declared)]:
        rest.remove(rates[0])
    else:
        return None
    ratios = [Monomial.of(mean / z).node() for mean, z in zip(means, shapes, strict=True)]
    rest += (
        z * build("log_excess", q) - stirling_rest(z) for z, q in zip(shapes, ratios, strict=True)
    )
    tests = [*(z > LARGE for z in shapes), *map(_is_near, shapes, ratios)]
    return all_of(tests), add_all(rest)


def _is_near(shape: Node, ratio: Node) -> Node:
    """Far from 1, the slope by the shape would cancel if the ratio moved with it."""
    if {*names(shape)}.isdisjoint(names(ratio)):
        return (ratio < _FARTHEST) & (ratio > Fraction(1, _FARTHEST))
    return absolute(ratio - 1) < HALF


def _without_logs(parts: Sequence[Node], gammas: Sequence[Gamma]) -> tuple[list[Node], list[Node]]:
    """What is left of the terms after each Σ z·log(m), and the m of each shape z."""
    rest: list[Node] = []
    means: list[list[Node]] = [[] for _ in gammas]
    for term in parts:
        weights = weights_of_logs(term)
        solved = {log: _solve(weight, gammas) for log, weight in weights.items()}
        if not any(any(x[:-1]) for x in solved.values() if x) or None in solved.values():
            rest.append(term)
            continue
        for log, solution in solved.items():
            *powers, constant = solution or [Fraction(0)]
            for factors, power in zip(means, powers, strict=True):
                factors += [base_of(log) ** power] if power else []
            rest += [constant * log] if constant else []
    return rest, [Monomial.of(multiply_all(factors)).node() for factors in means]


def _solve(weight: Polynomial, gammas: Sequence[Gamma]) -> list[Fraction] | None:
    """The weight as multiples of the shapes, and then of 1."""
    columns = [*(g.parts for g in gammas), {CONSTANT: Monomial()}, weight]
    keys, count = dict.fromkeys(key for column in columns for key in column), len(columns) - 1
    rows = [[rational(c[key].coefficient if key in c else 0) for c in columns] for key in keys]
    reduced, rank = fmpq_mat(rows).rref()
    if rank != count or any(reduced[i, i] != 1 for i in range(count)):
        return None
    return [fraction(reduced[i, count]) for i in range(count)]
