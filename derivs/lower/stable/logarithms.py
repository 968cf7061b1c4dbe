"""The logarithm of a formula, taken without computing what could overflow or round to 1.

A factor leaves a logarithm only if it is positive on the declared domain, and then goes into a
logarithm of its own. So outside the domain the result is right or NaN.
"""

from collections.abc import Callable
from functools import partial, reduce

from derivs.formula.functions import (
    FUNCTIONS,
    absolute,
    exp,
    log,
    log1p,
    logaddexp,
    loggamma,
    sign,
    sin,
    softplus,
    sqrt,
)
from derivs.formula.graph import (
    HALF,
    ONE,
    PI,
    ZERO,
    Node,
    add_all,
    build,
    contains,
    is_per_sample,
    number,
    where,
)
from derivs.formula.intervals import Intervals
from derivs.lower.stable.monomials import REACH, Monomial


def _step(condition: Node, then: Node, otherwise: Node) -> Node:
    """A choice between two values that are both finite. Unlike `where`, it hides no condition."""
    chosen = where(condition, 1, 0)
    return chosen * then + (1 - chosen) * otherwise


def _log_softplus(x: Node) -> Node:
    """With t = exp(−|x|), softplus(x) is max(x, 0) + t·log1p(t)/t. On the left, t comes out."""
    t, right = exp(where(x > 0, -1, 1) * x), where(x > 0, 1, 0)
    return (1 - right) * x + log(right * x + _step(x > 0, t, ONE) * build("log1p_ratio", 1, t))


def _log_hazard(log_rest: Node, log_chance: Node) -> Node:
    """log(−log(1 − p)), which tends to log p as p → 0. `log_rest` is log(1 − p) for p ≥ 1/e."""
    rare = build("min", log_chance, -1)
    small = rare + log(build("log1p_ratio", 1, -exp(rare)))
    return _step(log_chance <= -1, small, log(-log_rest))


def _log_mills(x: Node) -> Node:
    """On the right φ/Φ underflows, and on the left log φ − log Φ cancels."""
    left = build("log", build("inverse_mills", build("min", x, 0)))
    return _step(x > 0, -(x**2) / 2 - log(2 * PI) / 2 - build("logPhi", x), left)


_LOGS: dict[str, Callable[..., Node]] = {
    "exp": lambda x: x,
    "sqrt": lambda x: HALF * log(x),
    "sigmoid": lambda x: -softplus(-x),
    "softplus": _log_softplus,
    "sech2": lambda x: -2 * build("logcosh", x),
    **{name: partial(build, f.logarithm) for name, f in FUNCTIONS.items() if f.logarithm},
}
# Functions of the form exp(size) * rest, with a rest that neither overflows nor underflows.
_GROWING: dict[str, Callable[..., tuple[Node, Node]]] = {
    "erfc": lambda x: (build("logPhi", -sqrt(2) * x), 2 * ONE),
    "sinh": lambda x: (absolute(x) + build("log1mexp", -2 * absolute(x)), sign(x) / 2),
    "besseli": lambda order, x: (absolute(x), build("besselie", order, x)),
    "besselk": lambda order, x: (-x, build("besselke", order, x)),
}
_EXPONENTIAL = ("exp", "Phi", "erfc", "sigmoid", "cosh", "sech2")


class Logarithms:
    def __init__(
        self,
        stable: Callable[[Node], Node],
        declared: Intervals,
        summed: bool,
    ) -> None:
        self.stable, self.declared, self.summed = stable, declared, summed
        self.shifted_sums: set[Node] = set()

    def log(self, u: Node) -> Node:
        if u.op == "number":
            return ZERO if u is ONE else log1p(u - 1) if abs(u.value - 1) < 0.1 else log(u)
        if u.op == "abs":
            return self._of_size(u.args[0])
        if u.op == "expm1" or (u.op == "neg" and u.args[0].op == "expm1"):
            x = u.args[0] if u.op == "expm1" else u.args[0].args[0]
            return x + build("log1mexp", -x) if u.op == "expm1" else build("log1mexp", x)
        product = Monomial.of(u, 8 * REACH)
        if product.coefficient == 1 and list(product.powers.values()) == [1]:
            [factor] = product.powers
            if (result := self._of_factor(factor)) is not None:
                return result
        taken, rest = [], Monomial(product.coefficient)
        for factor, power in product.powers.items():
            size, remainder = self._peeled(factor)
            if size is not None:
                taken.append(power * size)
            rest = rest.times(Monomial.of(remainder), power)
        if not taken:
            return self._parted(product, u)
        return add_all([*taken, log(rest.node())])

    def of_small_hazard(self, t: Node) -> Node | None:
        """log(1 − exp(−t)) with t = exp(z), the complementary log-log. It tends to z as t → 0."""
        falls = any(
            f.op in ("exp", "softplus", "logPhi", "log1mexp") for f in Monomial.of(t).powers
        )
        if not falls or not self.declared.positive(t):
            return None
        z, edge = self.stable(log(t)), ONE / 20
        # Past this cap the value and its derivatives are all 0 in floating point.
        t = exp(build("min", z, 7))
        low = build("min", t, edge)
        series = -low / 2 + low**2 / 24 - low**4 / 2880 + low**6 / 181440
        return _step(t < edge, z + series, build("log1mexp", -build("max", t, edge)))

    def gamma(self, x: Node) -> tuple[Node, Node]:
        """log|Γ(x)| and the sign of Γ(x)."""
        if self.declared.positive(x):
            return loggamma(x), ONE
        return build("lgamma", x), where((x > 0) | (sin(PI * x) >= 0), 1, -1)

    def exponential_terms(self, total: Node) -> list[Node]:
        """The terms of a sum, if any of them has a factor that grows or falls exponentially."""
        found: list[Node] = []
        stack = [total]
        while stack and len(found) + len(stack) <= 4 * REACH:
            node = stack.pop()
            if node.op == "add":
                stack += node.args[::-1]
            else:
                found.append(node)
        return found if not stack and len(found) > 1 and any(map(is_exponential, found)) else []

    def _of_size(self, u: Node) -> Node:
        product = Monomial.of(u, 8 * REACH)
        if list(product.powers) == [u]:
            return build("lgamma", *u.args) if u.op == "gamma" else log(absolute(u))
        logs = [power * log(absolute(factor)) for factor, power in product.powers.items()]
        return add_all([*logs, log(abs(product.coefficient))])

    def _peeled(self, factor: Node) -> tuple[Node | None, Node]:
        """The factor as exp(size) * remainder; no size if it has nothing to gain."""
        if factor.op in _LOGS:
            return _LOGS[factor.op](*factor.args), ONE
        # The `min` and the `where` mark what has been through here.
        if factor.op == "inverse_mills" and factor.args[0].op != "min":
            return _log_mills(*factor.args), ONE
        if factor.op == "logPhi" and factor.args[0].op != "min":
            [x] = factor.args
            return _log_hazard(build("logPhi", build("min", x, 1)), build("logPhi", -x)), -ONE
        if factor.op == "log1mexp" and factor.args[0].op != "max":
            [x] = factor.args
            return _log_hazard(build("log1mexp", build("max", x, -2)), x), -ONE
        if factor.op == "expm1_ratio" and not contains(factor.args[1], "where"):
            z, k = factor.args
            rest = build(factor.op, z, where(k * z > 0, -1, 1) * k)
            return where(k * z > 0, 1, 0) * k * z, rest
        if factor.op == "gamma":
            return self.gamma(*factor.args)
        if factor.op in _GROWING and all(order.op == "number" for order in factor.args[:-1]):
            return _GROWING[factor.op](*factor.args)
        if factor.op == "pow" and self.declared.not_negative(factor.args[0]):
            return factor.args[1] * log(factor.args[0]), ONE
        if factor.op == "expm1":
            [x] = factor.args
            if self.declared(x).high <= 0:
                return build("log1mexp", x), -ONE
            if self.declared.not_negative(x):
                return x + build("log1mexp", -x), ONE
            return where(x > 0, x, 0) + build("log1mexp", -absolute(x)), sign(x)
        if self.declared.positive(factor) and (size := self._of_factor(factor)) is not None:
            return size, ONE
        return None, factor

    def _parted(self, product: Monomial, u: Node) -> Node:
        """In a sum over samples, the logarithm of a factor with no data is taken only once."""
        if self.summed and len(product.powers) + (product.coefficient != 1) > 1:
            shared = {
                factor: power
                for factor, power in product.powers.items()
                if self.declared.positive(factor) and not is_per_sample(factor)
            }
            if shared:
                scale = abs(product.coefficient)
                rest = product.times(Monomial(scale, shared), -1).node()
                once = (power * log(f) for f, power in shared.items())
                return log(rest) + add_all([*once, self.log(number(scale))])
        if product.coefficient == 1 and len(product.powers) == 1:
            [(factor, power)] = product.powers.items()
            if power != 1:
                return power * log(factor if power % 2 else absolute(factor))
        return log(u)

    def _of_factor(self, u: Node) -> Node | None:
        """The logarithm of a sum."""
        if u.op not in ("add", "sub") or u in self.shifted_sums:
            return None
        a, b = u.args[0], u.args[1] if u.op == "add" else -u.args[1]
        if parts := self.exponential_terms(u):
            if all(map(self.declared.positive, parts)):
                return reduce(_log_of_sum, map(self.stable, map(log, parts)))
            growing = list(filter(is_exponential, parts))
            may_add = all(1 in self.declared(term).signs for term in growing)
            if growing == parts or (ONE not in parts and may_add):
                return self._shifted(parts)
        if all(is_exponential(term) and self.declared.positive(term) for term in (a, -b)):
            return log(a) + build("log1mexp", self._gap(log(-b), log(a)))
        if a is ONE and (-b).op == "pow" and (result := self._of_any(*(-b).args)) is not None:
            return result
        if a is ONE or b is ONE:
            return log1p(b if a is ONE else a)
        return None

    def _gap(self, a: Node, b: Node) -> Node:
        return a - b

    def _of_any(self, base: Node, count: Node) -> Node | None:
        """log(1 − (1 − p)ⁿ), the chance of any success, where p may be 1 or n is whole."""
        if base.op != "sub" or base.args[0] is not ONE or not self.declared.positive(count):
            return None
        p = base.args[1]
        rare = build("log1mexp", count * log1p(-build("min", p, HALF)))
        return _step(p <= HALF, rare, log1p(-(build("min", base, HALF) ** count)))

    def _shifted(self, parts: list[Node]) -> Node:
        """With weights that may be zero or negative, divide by the largest exponential."""
        exponents, weights = [], []
        for product in map(Monomial.of, parts):
            own = {f: power for f, power in product.powers.items() if self._may_overflow(f)}
            exponents.append(self.stable(log(Monomial(powers=own).node())))
            weights.append(product.times(Monomial(powers=own), -1).node())
        top, shifted = self._shifts(exponents, weights)
        total = add_all(w * exp(x) for w, x in zip(weights, shifted, strict=True))
        self.shifted_sums.add(total := self.stable(total))
        return top + log(total)

    def _may_overflow(self, factor: Node) -> bool:
        if factor.op == "gamma" or (factor.op == "pow" and factor.args[1].op != "number"):
            return self.declared.positive(factor.args[0])
        return _grows(factor)

    def _shifts(self, exponents: list[Node], weights: list[Node]) -> tuple[Node, list[Node]]:
        top = reduce(lambda a, b: build("max", a, b), exponents)
        return top, [x - top for x in exponents]


def is_exponential(term: Node) -> bool:
    return any(map(_grows, Monomial.of(term).powers))


def _grows(factor: Node) -> bool:
    if factor.op == "pow":
        return bool(factor.args[0].op == "number" and factor.args[0].value > 0)
    return factor.op in _EXPONENTIAL


def _log_of_sum(a: Node, b: Node) -> Node:
    return softplus(b) if a is ZERO else softplus(a) if b is ZERO else logaddexp(a, b)
