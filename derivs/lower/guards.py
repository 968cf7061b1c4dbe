"""Makes a rewritten formula NaN wherever the formula as written is undefined.

The derivative of log(x) is 1/x, which would be a number at x = −1. Poles and other single points
are left alone, so a factor that cancels gives the limit, unless it can be 0 on a whole interval.
"""

from collections.abc import Iterable, Iterator

from derivs.formula.balls import holds
from derivs.formula.functions import FUNCTIONS, equal, requirement, unequal
from derivs.formula.graph import (
    FALSE,
    ONE,
    PI,
    TRUE,
    UNDEFINED,
    ZERO,
    Node,
    all_of,
    build,
    contains,
    is_integer,
    names,
    postorder,
    where,
    with_args,
)
from derivs.formula.intervals import Intervals
from derivs.formula.operations import CONDITIONS
from derivs.lower.regrouping import DATA, Kinds
from derivs.lower.stable.bessels import with_same_sign
from derivs.lower.stable.monomials import Monomial
from derivs.lower.stable.rewriting import Stable


class Guards:
    def __init__(self, stable: Stable) -> None:
        self.stable, self.ranges, self.kind = stable, Intervals(), Kinds()
        self._values: dict[Node, Node] = {}
        self._flat: set[Node] = set()
        self._branches: dict[tuple[Node, bool], Node] = {}

    def needs(self, written: Node) -> list[Node]:
        """The conditions for an expanded formula, with its records of derivatives, to exist."""
        for node in postorder(written):
            if node not in self._values:
                self._values[node] = _at_step_zero(node, [self._values[a] for a in node.args])
            if _has_flat_part(node) or not self._flat.isdisjoint(node.args):
                self._flat.add(node)
            if node.op == "where" and (node, True) not in self._branches:
                test = self.stable(self._values[node.args[0]])
                self._branches[node, True] = _either(test, *map(self._written, node.args[1:]))
        return self._written(written)

    def relaxed(self, condition: Node) -> list[Node]:
        """The parts of a condition that can fail on more than single points."""
        found, stack = [], [self.stable(condition)]
        while stack:
            part = stack.pop()
            if part.op == "and":
                stack += part.args[::-1]
            elif part.op == "lt" and not names(part) and holds(part, {}) is False:
                # A constant on a pole, such as atanh(1), fails at more than single points.
                found.append(FALSE)
            elif part.op in ("lt", "le"):
                low, high = part.args
                high = with_same_sign(high) if low is ZERO else high
                if not self.ranges.certainly(low <= high):
                    # log1p(u) and log(1 + u) then ask for the same.
                    below_zero = low.op == "number" and low.value < 0
                    found.append(-low + high >= 0 if below_zero else low <= high)
            elif part is FALSE or (part.op in ("or", "not") and not contains(part, "eq", "ne")):
                found.append(part)
        return found

    def applied(self, value: Node, needs: Iterable[Node], summed: bool = False) -> Node:
        """With `summed`, one sample that fails a condition makes the whole value NaN."""
        for node in postorder(value):
            if node.op == "where" and (node, False) not in self._branches:
                parts = [self._computed([branch], set()) for branch in node.args[1:]]
                self._branches[node, False] = _either(node.args[0], *parts)
        met = set(self._computed([value], set()))
        signed = {own[0] for own in map(self._signed, met) if len(own) == 1}
        groups: dict[int, list[Node]] = {}
        for need in dict.fromkeys(needs):
            if need not in met and not signed.issuperset(self._signed(need)):
                groups.setdefault(self.kind(need), []).append(need)
        tests = [
            equal(build("sum", where(all_of(group), 0, 1)), 0)
            if summed and kind & DATA
            else all_of(group)
            for kind, group in groups.items()
        ]
        return where(all_of(tests), value, UNDEFINED)

    def _signed(self, need: Node) -> list[Node]:
        """Conditions that together imply this one. If there is only one, it says the same."""
        if need.op != "le" or need.args[0] is not ZERO:
            return [need]
        product = Monomial.of(need.args[1])
        factors = {f: k for f, k in product.powers.items() if f is not PI}
        is_plain = product.coefficient > 0 and factors and all(k % 2 for k in factors.values())
        return [f >= 0 for f in factors] if is_plain and not product.cancelled else [need]

    def _written(self, root: Node) -> list[Node]:
        found: list[Node] = []
        seen: set[Node] = set()
        for node in _reached([root], set(), into_tests=True):
            if node.op == "where":
                found.append(self._branches[node, True])
            elif node.op in FUNCTIONS or node.op in ("pow", "undefined"):
                found += self._computed([self.stable(self._values[node])], seen)
            if (divisor := _divisor(node)) in self._flat:
                found += self._not_zero(self.stable(self._values[divisor]))
        return [need for need in dict.fromkeys(found) if need is not TRUE]

    def _not_zero(self, divisor: Node) -> list[Node]:
        def is_safe(f: Node) -> bool:
            # A sum of weighted terms that should be positive is 0 only by chance.
            is_weighted = f.op == "add" and not _has_flat_part(f)
            return (self.stable.declared if is_weighted else self.ranges).positive(f)

        return [unequal(f, 0) for f in Monomial.of(divisor).powers if not is_safe(f)]

    def _computed(self, roots: list[Node], seen: set[Node]) -> list[Node]:
        """The conditions whose failure makes these graphs NaN without any help."""
        found = []
        for node in _reached(roots, seen, into_tests=False):
            if node.op == "where":
                found.append(self._branches.get((node, False), TRUE))
            elif node.op == "pow" and node.args[1].op != "number":
                found.append(self._for_power(*node.args))
            else:
                found += self.relaxed(requirement(node))
        return [need for need in found if need is not TRUE]

    def _for_power(self, base: Node, exponent: Node) -> Node:
        if self.ranges.not_negative(base):
            return TRUE
        if self.stable.declared.not_negative(base):
            return base >= 0
        # The power rule's x^(y − 1) needs the same as x^y.
        while exponent.op in ("add", "sub") and is_integer(exponent.args[1]):
            exponent = exponent.args[0]
        return (base >= 0) | build("not_nan", (-1) ** exponent)


def _has_flat_part(node: Node) -> bool:
    """Whether it may be constant on an interval, as max(x, 0) and x + |x| are."""
    if node.op in ("add", "sub"):
        return any(arg.op == "abs" for arg in node.args)
    return node.op in ("max", "min", "where", "sign", "Heaviside")


def _divisor(node: Node) -> Node:
    if node.op == "pow" and node.args[1].op == "number" and node.args[1].value < 0:
        return node.args[0]
    return node.args[1] if node.op == "div" else ONE


def _at_step_zero(node: Node, args: list[Node]) -> Node:
    if node.op == "derivative":
        return args[0]
    if node.op == "step" or (node.op == "mul" and node.args[0].op == "step"):
        return ZERO
    return with_args(node, args)


def _reached(roots: list[Node], seen: set[Node], into_tests: bool) -> Iterator[Node]:
    """The nodes that are computed whichever branch is taken."""
    stack = roots[::-1]
    while stack:
        node = stack.pop()
        if node in seen or (node.op in CONDITIONS and not into_tests):
            continue
        seen.add(node)
        yield node
        if node.op == "derivative":
            stack.append(node.args[1])
        else:
            stack += node.args[:1] if node.op in ("where", "and", "or") else node.args[::-1]


def _either(test: Node, then: list[Node], otherwise: list[Node]) -> Node:
    if test.op in ("lt", "le"):
        low, high = test.args
        then = [need for need in then if need is not (low <= high)]
        otherwise = [need for need in otherwise if need is not (high <= low)]
    if not then and not otherwise:
        return TRUE
    if not then or not otherwise:
        return (~test if then else test) | all_of(then or otherwise)
    return (test & all_of(then)) | (~test & all_of(otherwise))
