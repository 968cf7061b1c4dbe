"""The rewrites that make ordinary inputs pay, since they compute two forms and choose one.

Generated source and array kernels take them all. Scalar machine code starts without, and turns to
them where its audit fails. They run once on a whole formula, before it is differentiated.
"""

from collections import Counter
from collections.abc import Callable, Sequence
from fractions import Fraction
from math import factorial

from derivs.formula.functions import absolute, expm1, log, log1p, phi, sigmoid
from derivs.formula.graph import (
    HALF,
    ONE,
    Node,
    add_all,
    all_of,
    build,
    contains,
    is_per_sample,
    postorder,
    terms,
    where,
    with_args,
)
from derivs.formula.memo import Memo
from derivs.lower.stable import bessels, gammas, sums, tables, vanishing
from derivs.lower.stable.expansions import difference
from derivs.lower.stable.logarithms import Logarithms, is_exponential
from derivs.lower.stable.monomials import REACH, Monomial
from derivs.lower.stable.rewriting import Stable, parts_of_sum
from derivs.lower.stable.switches import CLOSE, TINY, is_switch

_SUMS = ("add", "sub", "neg")
# An exponent beyond this belongs to a term with the weight 0.
_CAP = 300


def whole(root: Node, stable: Stable, thorough: bool, summed: bool = False) -> Node:
    """The stable form of a whole formula. One that is `summed` is a likelihood's term."""
    if thorough:
        dear = _Thorough(stable.intervals, summed or stable.logs.summed)
        dear.logs.shifted_sums = stable.logs.shifted_sums
        root = _by_sums(stable(dear(root)), dear.joined)
    elif contains(root := stable(root), *gammas.GAMMAS):
        root = _by_sums(root, lambda parts: gammas.paired(parts, stable.declared, thorough))
    return stable(root)


def _by_sums(root: Node, change: Callable[[list[Node]], list[Node]]) -> Node:
    """Change the terms of each sum. One that other formulas use is a term of its own."""
    uses = Counter(arg for node in postorder(root) for arg in node.args)

    def own_terms(total: Node) -> list[tuple[int, Node]]:
        return terms(total, lambda part: part is not total and uses[part] > 1)

    def parts(node: Node) -> Sequence[Node]:
        if node.op in _SUMS:
            return [term for _, term in own_terms(node)]
        return () if is_switch(node) else node.args

    def visit(node: Node, new: list[Node]) -> Node:
        if node.op not in _SUMS:
            return with_args(node, new) if new else node
        old = own_terms(node)
        before = [n * term for (n, _), term in zip(old, new, strict=True)]
        if len(before) <= REACH and (after := change(before)) != before:
            return add_all(after)
        return node if new == [term for _, term in old] else add_all(before)

    return Memo(visit, parts)(root)


class _ThoroughLogarithms(Logarithms):
    def log(self, u: Node) -> Node:
        if is_switch(u):
            test, special, plain = u.args
            return where(test, self.stable(log(special)), self.log(plain))
        product = Monomial.of(u)
        unsigned = [f for f in product.powers if not self.declared.positive(f)]
        if len(unsigned) == 1 < len(product.powers) and product.coefficient > 0:
            # Beside positive factors, a difference of two chances can have its own logarithm.
            [gap], power = unsigned, product.powers[unsigned[0]]
            is_gap = is_switch(gap) or (gap.op == "sub" and all(map(is_exponential, gap.args)))
            if is_gap and power % 2:
                return power * log(gap) + log(product.times(Monomial.of(gap), -power).node())
        share = self.of_share(u)
        return super().log(u) if share is None else share

    def of_share(self, u: Node) -> Node | None:
        """log(c·a/(a + b)) as log(c) − log1p(b/a)."""
        product = Monomial.of(u)
        for total, power in product.powers.items():
            for part, rest in parts_of_sum(total) if total.op == "add" else ():
                own = Monomial().times(Monomial.of(part), -power)
                if own.powers and product.holds(own) and self._is_share(part, rest):
                    others = product.times(Monomial.of(part / total), power)
                    return power * log1p(rest / part) + log(others.node())
        return None

    def _is_share(self, part: Node, rest: Node) -> bool:
        is_moderate = not self.exponential_terms(part + rest)
        return is_moderate and self.declared.positive(part) and self.declared.not_negative(rest)

    def _peeled(self, factor: Node) -> tuple[Node | None, Node]:
        if factor.op in ("besseli", "besselk"):
            return bessels.peeled(factor)
        if is_switch(factor) and self.declared.positive(factor.args[1]):
            return log(factor), ONE
        base, exponent = (*factor.args, ONE, ONE)[:2]
        is_power = factor.op == "pow" and exponent.op != "number" and base.op != "min"
        if is_power and not self.declared.not_negative(base):
            # The `min` marks what has been through here. What is left may be negative.
            is_low, rest = base <= TINY, build("min", base, TINY) ** exponent
            return where(is_low, 0, exponent * log(base)), where(is_low, rest, 1)
        return super()._peeled(factor)

    def _gap(self, a: Node, b: Node) -> Node:
        return difference(self.stable(a), self.stable(b))

    def _shifts(self, exponents: list[Node], weights: list[Node]) -> tuple[Node, list[Node]]:
        """In a likelihood, a term that the data weigh with 0 does not set the scale."""
        counts = [all_of(f > 0 for f in self._data_in(weight)) for weight in weights]
        if not self.summed or all(test.op == "true" for test in counts):
            return super()._shifts(exponents, weights)
        counted = [where(test, x, -1 / TINY) for test, x in zip(counts, exponents, strict=True)]
        top = super()._shifts(counted, weights)[0]
        return top, [build("min", x - top, _CAP) for x in exponents]

    def _data_in(self, weight: Node) -> list[Node]:
        """The factors that may be 0, if they are data."""
        return [
            factor
            for factor, power in Monomial.of(weight).powers.items()
            if power > 0 and self.declared(factor).signs == {0, 1}
            if all(is_per_sample(n) for n in postorder(factor) if n.op == "symbol")
        ]


class _Thorough(Stable):
    _logarithms = _ThoroughLogarithms
    logs: _ThoroughLogarithms

    def joined(self, parts: list[Node]) -> list[Node]:
        """The terms of a stable sum, with those that cancel each other taken together."""
        parts = sums.with_normal_tail(bessels.completed(parts))
        shared = sums.with_shares(parts, self.declared, self.logs.of_share)
        plain = gammas.paired(shared, self.declared, thorough=True)
        near = gammas.near_the_mode(parts, self.declared) or tables.as_table(parts)
        return [where(*near, add_all(plain))] if near else plain

    def _parts(self, node: Node) -> tuple[Node, ...]:
        return () if is_switch(node) else super()._parts(node)

    def _settled(self, node: Node, parts: list[Node]) -> Node:
        return node if is_switch(node) else super()._settled(node, parts)

    def _switch(self, test: Node, special: Node, plain: Node) -> Node:
        return where(self(test), self(special), self(plain))

    def _sum(self, a: Node, b: Node) -> Node | None:
        plain = super()._sum(a, b)
        for one, other in ((a, b), (b, a)):
            if (close := _close(Monomial.of(one), Monomial.of(other))) is not None:
                return self._switch(*close, a + b if plain is None else plain)
            is_bare = plain is None and one in (ONE, -ONE)
            if is_bare and (rest := self._one_less(-other if one is ONE else other)) is not None:
                return rest if one is ONE else -rest
        return plain

    def _one_less(self, u: Node) -> Node | None:
        """1 − u, for a share of a sum or a power of a number near 1."""
        if u.op == "div":
            top, total = u.args
            return next((rest / total for part, rest in parts_of_sum(total) if part is top), None)
        if u.op != "pow" or self.declared.positive(base := u.args[0]):
            return None
        if any(part is ONE for part, _ in parts_of_sum(base)) or (-base).op == "expm1":
            near = self(-expm1(u.args[1] * log(base)))
            return where(absolute(self(base - 1)) < CLOSE, near, 1 - u)
        return None

    def _product(self, node: Node) -> Node | None:
        if (better := super()._product(node)) is not None:
            return better
        product = Monomial.of(node)
        if shorter := vanishing.cancelled(product):
            return where(absolute(shorter[0]) < CLOSE, self(shorter[1]), node)
        for total in [f for f, power in product.powers.items() if power == -1 and f.op == "add"]:
            for own, other in parts_of_sum(total):
                is_power = own.op == "pow" and own.args[1].op != "number"
                if (
                    is_power
                    and self.declared.not_negative(own.args[0])
                    and self.declared.positive(other)
                ):
                    odds = own.args[1] * log(own.args[0]) - log(other)
                    for part, share in ((own, sigmoid(odds)), (other, sigmoid(-odds))):
                        if product.holds(Monomial.of(part)):
                            special = product.times(Monomial.of(share * total / part)).node()
                            return where(own.args[0] > TINY, self(special), node)
        return None


def _close(first: Monomial, second: Monomial) -> tuple[Node, Node] | None:
    """For c·F(a) − c·F(b): a test that a and b are close, and the difference for that case."""
    ratio = second.times(first, -1)
    if ratio.coefficient != -1 or sorted(ratio.powers.values()) != [-1, 1]:
        return None
    f, g = sorted(ratio.powers, key=ratio.powers.__getitem__)
    if f.op != g.op or f.op not in ("Phi", "sigmoid") or first.powers.get(f) != 1:
        return None
    (a,), (b,) = f.args, g.args
    if a is -b or a.op == "min" or first.coefficient < 0:
        return None
    common, h = first.times(Monomial.of(f), -1).node(), difference(a, b)
    if f.op == "sigmoid":
        return absolute(h) < CLOSE, common * sigmoid(b) * sigmoid(-a) * expm1(h)
    middle = b + HALF * h
    return absolute(h) * (1 + absolute(middle)) < CLOSE, common * phi(middle) * h * _bends(
        middle, h
    )


def _bends(x: Node, h: Node) -> Node:
    """The mean of the normal density over x ± h/2, over its value at x."""
    # Hermite's polynomials, each scaled by a power of h so that none overflows.
    hermite = [ONE, x * h]
    for n in range(1, 8):
        hermite.append(x * h * hermite[-1] - n * h**2 * hermite[-2])
    return 1 + add_all(Fraction(1, 2**n * factorial(n + 1)) * hermite[n] for n in (8, 6, 4, 2))
