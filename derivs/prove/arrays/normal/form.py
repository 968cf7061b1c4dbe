"""Brings a formula to its normal form. The two are equal wherever the formula is defined.

Both branches of a `where` are taken apart, so the caller makes each defined outside its own case.
"""

from fractions import Fraction
from functools import partial, reduce
from itertools import permutations, product

from flint import fmpq

from derivs.formula.arrays.axes import array, entry, fresh, shape, summed
from derivs.formula.arrays.subscripts import Affine, affine, gap, settled, tidied
from derivs.formula.balls import fraction, rational
from derivs.formula.functions.calls import equal
from derivs.formula.graph import (
    ONE,
    PI,
    TRUE,
    Node,
    build,
    factors,
    is_integer,
    terms,
    where,
    with_args,
)
from derivs.formula.operations import BINDERS
from derivs.prove.algebra.positivity import NONNEGATIVE, POSITIVE
from derivs.prove.arrays.facts import Facts
from derivs.prove.arrays.normal.atoms import Form
from derivs.prove.arrays.normal.labelling import Exponent
from derivs.prove.arrays.normal.matrices import Matrices
from derivs.prove.arrays.normal.terms import (
    Atom,
    Poly,
    add_to,
    added,
    constant,
    scaled,
    whole,
)
from derivs.prove.signals import Stuck

# A test on subscripts that fails at no more values than this is written with deltas.
_MOST_EXCEPTIONS = 6


class NormalForm(Matrices):
    def __init__(self, facts: Facts) -> None:
        super().__init__(facts)
        self._values: dict[Node, Poly] = {}
        self._respelled: dict[tuple[object, ...], Poly | None] = {}

    def of(self, node: Node) -> Poly:
        if (poly := self._values.get(node)) is None:
            poly = self._values[node] = self._of(node)
        return poly

    def count(self, size: Node) -> Poly:
        return self.of(size)

    def respelled(self, atom: Atom, subs: tuple[int, ...], power: Exponent) -> Poly | None:
        key = (atom, subs, power)
        if key not in self._respelled:
            self._respelled[key] = None
            node = self.atom_node(atom, [self.indices[i] for i in subs])
            if len(set(inner := subs[atom.own :])) < len(inner):
                self._respelled[key] = self.of(settled(node) ** power)
            elif (
                holds := self.facts.decides(node.args[0] if node.op == "where" else node)
            ) is not None:
                self._respelled[key] = constant(holds)
        return self._respelled[key]

    def _of(self, node: Node) -> Poly:
        match node.op, node.args:
            case "number", _:
                return constant(rational(node.value))
            case "undefined", _:
                return {}
            case (("add" | "sub" | "neg"), _):
                total: Poly = {}
                for weight, term in terms(node):
                    add_to(total, self.of(term), weight)
                return total
            case (("mul" | "div"), _):
                return self.product(self._power_of(f, k) for k, f in factors(node) if k)
            case "pow", (base, exponent):
                return self._general_power(base, exponent)
            case "sqrt", (u,):
                return self._power_of(u, Fraction(1, 2))
            case "exp", (u,):
                return self.exp(self.of(u))
            case "log", (u,):
                return self._log_of(u)
            case "cos", (u,) if u.op == "mul" and u.args[0] is PI and _is_count(u.args[1]):
                return self.parity(self.of(u.args[1]))
            case "abs", (u,):
                is_kept = self.facts.signs(u) <= NONNEGATIVE
                return self.of(u if is_kept else where(u > 0, u, -u))
            case "where", (test, a, b):
                holds = self._indicator(test)
                pairs = ((holds, a), (added(constant(1), holds, -1), b))
                first, second = (w and self.multiply(w, self.of(x)) for w, x in pairs)
                return added(first, second)
            case "delta", (a, b):
                return self._indicator(equal(a, b))
            case "sum", _:
                return self._sum(node)
            case "mean", _:
                return self.of(
                    Node("sum", node.args, None, node.indices) / node.indices[0].value[1]
                )
            case "prod", (body,):
                return self.product_over(body, node.indices[0])
            case "inverse", (matrix,):
                return self.inverse(matrix, *node.indices)
            case "det", (matrix,):
                return self.det(matrix, is_nonzero=False)
            case "logdet", (matrix,):
                return self.log_size(self.det(matrix, is_nonzero=True))
            case "index", _:
                own = Form(own=(self.number(node),))
                return self.made(self.candidate("index", None, [own]), lambda _, subs: subs[0])
            case (("symbol" | "call" | "recurrence" | "earlier"), _):
                return self.subscripted(node, self._equivalent_subscripts(node))
        if node.op in BINDERS or node.indices:
            raise Stuck(f"the algebra of arrays does not know `{node.op}`")
        spelling = partial(_with_args, node)
        return self.function(
            "function", spelling, *map(self.of, node.args), detail=(node.op, node.value)
        )

    def _equivalent_subscripts(self, node: Node) -> list[tuple[int, ...]]:
        """The orders of its subscripts in which an entry is the same."""
        name = node.value if node.op == "symbol" else node.value[0] if node.op == "call" else ""
        form, count = self.facts.domain.form(name), len(node.indices)
        end = count if node.op == "symbol" else len(form.shape) if node.op == "call" else count
        own = tuple(range(end))
        choices = [[own, (*own[:-2], end - 1, end - 2)] if form.is_symmetric else [own]]
        for arg, order in zip(node.args, node.value[1], strict=True) if node.op == "call" else ():
            axes = len(shape(arg))
            groups = [tuple(range(end + k * axes, end + (k + 1) * axes)) for k in range(order)]
            end += order * axes
            choices.append([sum(p, ()) for p in permutations(groups)] if axes else [()])
        return [sum(choice, ()) for choice in product(*choices)]

    def _power_of(self, base: Node, exponent: Exponent) -> Poly:
        """Products are raised factor by factor, which is cheaper than finding their factors."""
        if exponent == 1:
            return self.of(base)
        if exponent.denominator == 1 and base.op in ("mul", "div"):
            return self.product(self._power_of(f, k * exponent) for k, f in factors(base) if k)
        if exponent.denominator == 1 and base.op == "pow" and base.args[1].op == "number":
            return self._power_of(base.args[0], whole(exponent * base.args[1].value))
        if exponent.denominator == 1 and base.op == "sqrt":
            return self._power_of(base.args[0], whole(Fraction(exponent, 2)))
        if exponent.denominator == 1 and base.op == "abs":
            power = self._power_of(base.args[0], exponent)
            if exponent % 2 == 0 or exponent < 0:
                return (
                    self.multiply(power, self.sign(self.of(base.args[0])))
                    if exponent % 2
                    else power
                )
        return self.power(self.of(base), exponent)

    def _general_power(self, base: Node, exponent: Node) -> Poly:
        amount = self.of(exponent)
        if amount.keys() <= {()}:
            return self._power_of(base, whole(fraction(amount.get((), fmpq(0)))))
        if self.facts.signs(base) == POSITIVE:
            moving = {term: c for term, c in amount.items() if term}
            rest = self._power_of(base, whole(fraction(amount.get((), fmpq(0)))))
            return self.multiply(rest, self.exp(self.multiply(moving, self._log_of(base))))
        if affine(exponent) and self.is_taken_nonzero(base):
            is_negative = self.is_above_zero(scaled(self.of(base), -1), is_nonzero=True)
            sign = self.parity(self.multiply(amount, is_negative))
            return self.multiply(sign, self.exp(self.multiply(amount, self._log_of(base))))
        return self.function("function", pow, self.of(base), amount, detail="pow")

    def _log_of(self, u: Node) -> Poly:
        if u.op == "abs":
            return self._log_of(u.args[0])
        if u.op == "det":
            return self.of(Node("logdet", u.args))
        if u.op not in ("mul", "div"):
            return self.log_size(self.of(u))
        total: Poly = {}
        for power, factor in factors(u):
            add_to(total, self._log_of(factor), power)
        return total

    def _sum(self, node: Node) -> Poly:
        [body], [i] = node.args, node.indices
        if pieces := self.pieces(i.value[1]):
            parts = (self._sum_of_piece(node, start, size) for start, size in pieces)
            return reduce(add_to, parts, {})
        own = self.number(i)
        plain: Poly = {}
        total: Poly = {}
        for term, c in self.of(body).items():
            picks = any(own in self.free[k] and self._picks(k, i) for k, _ in term)
            # A delta with a lag puts a formula in the index's place, so its term is read again.
            if picks:
                add_to(total, self.of(summed(self.term_node(term), i)), c)
            else:
                plain[term] = c
        return add_to(total, self.summed(plain, own))

    def _sum_of_piece(self, node: Node, start: Node, size: Node) -> Poly:
        i = ONE if size is ONE else fresh(size)
        term = entry(array(node.args[0], node.indices), [tidied(start + i)])
        return self.of(term if size is ONE else build("sum", term, indices=(i,)))

    def _picks(self, component: int, i: Node) -> bool:
        atom = self.lone[component]
        form = gap(self.term_node(((component, 1),))) if atom and atom.kind == "equal" else None
        return form is not None and form.solved(i) is not None

    def _indicator(self, test: Node) -> Poly:
        match test.op:
            case "true" | "false":
                return constant(test is TRUE)
            case "not":
                return added(constant(1), self._indicator(test.args[0]), -1)
            case "ne":
                return self._indicator(~equal(*test.args))
            case "and":
                return self.product(map(self._indicator, test.args))
            case "or":
                return self._indicator(~(~test.args[0] & ~test.args[1]))
        if (room := gap(test)) is not None:
            if (holds := self.facts.decides(test)) is not None:
                return constant(holds)
            return (
                self._vanishes(room)
                if test.op == "eq"
                else self._at_least_zero(room - (test.op == "lt"))
            )
        difference = self.of(test.args[1] - test.args[0])
        if test.op == "eq":
            return self.is_zero(difference)
        above = self.is_above_zero(difference)
        return above if test.op == "lt" else added(above, self.is_zero(difference))

    def _vanishes(self, form: Affine) -> Poly:
        if (holds := self.facts.decides(equal(form.node, 0))) is not None:
            return constant(holds)
        indices = list(form.indices)
        is_plain = len(indices) == len(form.multiples) == 2 and not form.constant
        if (
            is_plain
            and sorted(form.indices.values()) == [-1, 1]
            and len({i.value[1] for i in indices}) == 1
        ):
            own = tuple(map(self.number, indices))
            forms = [Form(own=own), Form(own=own[::-1], order=(1, 0))]
            return self.made(
                self.candidate("delta", None, forms), lambda _, ij: build("delta", *ij)
            )
        forms = [Form((self.of((form * side).node),)) for side in (1, -1)]
        return self.made(
            self.candidate("equal", None, forms), lambda args, _: build("delta", tidied(*args), 0)
        )

    def _at_least_zero(self, form: Affine) -> Poly:
        for side, flipped in ((form, False), (form * -1 - 1, True)):
            if (side + _MOST_EXCEPTIONS).is_nonnegative():
                fails = (self._vanishes(side + k) for k in range(1, _MOST_EXCEPTIONS + 1))
                total: Poly = reduce(add_to, fails, {})
                return total if flipped else added(constant(1), total, -1)
        if 0 < abs(form.constant) <= _MOST_EXCEPTIONS:
            if form.constant > 0:
                return added(self._at_least_zero(form - 1), self._vanishes(form))
            return added(self._at_least_zero(form + 1), self._vanishes(form + 1), -1)
        return self.function("step", lambda u: where(tidied(u) >= 0, 1, 0), self.of(form.node))


def _is_count(node: Node) -> bool:
    """Whether it is a sum of products of subscripts, sizes and indicators."""
    if node.op in ("add", "sub", "neg", "mul", "sum", "where"):
        return all(map(_is_count, node.args[node.op == "where" :]))
    return node.op in ("index", "size", "count", "delta") or is_integer(node)


def _with_args(node: Node, *args: Node) -> Node:
    return with_args(node, args)
