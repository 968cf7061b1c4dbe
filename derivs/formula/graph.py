"""The immutable expression graph that every stage reads and writes.

Equal formulas are one object, so `is` compares them and subexpressions are shared. The builders
fold numbers, drop `+ 0` and `* 1` and move minus signs outwards, but never change where a formula
is defined: `x/x` and `0*log(x)` stay. Graphs can be deep, so walk them with `postorder`, `fold`
or `rewrite`.

    op                        args               value
    number                                       a Fraction
    float                     [its meaning]      a float from traced code or SymPy input
    symbol                                       its name
    pi, undefined
    add, sub, mul, div, pow   a, b
    neg                       a
    a name in FUNCTIONS       its arguments
    lt, le, eq, ne            a, b
    and, or, not, true, false conditions
    where                     condition, a, b    (only the chosen branch need be defined)
    sum, mean                 a per-sample term
    call                      its arguments      (name, order of derivative in each argument)

A formula as read may also hold these, which `Model.expand` removes, along with defined names.
A `call` that survives it is an arbitrary smooth function.

    partial, total            f, variable, ...
    jacobian, loglik
    score                     source, u
    mixing                    observation        (stands for its mixing formula)
    equation                  side, side, ...

`Model.expand` leaves a record of each differentiation, which `plain` drops:

    derivative                formula, path      k
    step                                         k

It is the derivative of `path` by `step` k at step 0. `formula` equals it wherever `formula` is
defined and `path` is defined and smooth; at a kink or a seam, only `path` tells the truth.
"""

from __future__ import annotations

import threading
from collections.abc import Callable, Container, Iterable, Mapping, Sequence
from fractions import Fraction
from functools import reduce
from typing import Any, NoReturn, TypeAlias, TypeVar
from weakref import WeakValueDictionary

from derivs.errors import LimitError

MAX_DIGITS = 4000
_MAX_BITS = MAX_DIGITS * 10 // 3

COMPARISONS = frozenset({"lt", "le", "eq", "ne"})
CONDITIONS = COMPARISONS | {"and", "or", "not", "true", "false"}
SUMS = frozenset({"sum", "mean"})

T = TypeVar("T")
Operand: TypeAlias = "Node | int | Fraction"

_nodes: WeakValueDictionary[tuple[Any, ...], Node] = WeakValueDictionary()
_nodes_lock = threading.RLock()


class Node:
    """One operation and its arguments. Arithmetic, `<`, `&`, `|` and `~` build new nodes."""

    __slots__ = ("__weakref__", "args", "op", "value")
    op: str
    args: tuple[Node, ...]
    value: Any

    def __new__(cls, op: str, args: tuple[Node, ...] = (), value: Any = None) -> Node:
        # A float's hex tells -0.0 from 0.0, and lets NaN equal itself.
        key = (op, args, value.hex() if op == "float" else value)
        with _nodes_lock:
            node = _nodes.get(key)
            if node is None:
                node = _nodes[key] = object.__new__(cls)
                for slot, content in (("op", op), ("args", args), ("value", value)):
                    object.__setattr__(node, slot, content)
        return node

    def __setattr__(self, name: str, value: object) -> NoReturn:
        raise AttributeError("a Node is immutable")

    def __bool__(self) -> NoReturn:
        raise TypeError("a Node has no truth value; compare nodes with `is`")

    def __reduce__(self) -> tuple[Any, ...]:
        index = {node: i for i, node in enumerate(postorder(self))}
        return _from_rows, ([(n.op, [index[a] for a in n.args], n.value) for n in index],)

    def __repr__(self) -> str:
        if not self.args:
            return self.op if self.value is None else str(self.value)
        return f"{self.op}({', '.join(a.op + '(…)' if a.args else repr(a) for a in self.args)})"

    def __add__(self, other: Operand) -> Node:
        return build("add", self, other)

    def __radd__(self, other: Operand) -> Node:
        return build("add", other, self)

    def __sub__(self, other: Operand) -> Node:
        return build("sub", self, other)

    def __rsub__(self, other: Operand) -> Node:
        return build("sub", other, self)

    def __mul__(self, other: Operand) -> Node:
        return build("mul", self, other)

    def __rmul__(self, other: Operand) -> Node:
        return build("mul", other, self)

    def __truediv__(self, other: Operand) -> Node:
        return build("div", self, other)

    def __rtruediv__(self, other: Operand) -> Node:
        return build("div", other, self)

    def __pow__(self, other: Operand) -> Node:
        return build("pow", self, other)

    def __rpow__(self, other: Operand) -> Node:
        return build("pow", other, self)

    def __neg__(self) -> Node:
        return build("neg", self)

    def __lt__(self, other: Operand) -> Node:
        return build("lt", self, other)

    def __le__(self, other: Operand) -> Node:
        return build("le", self, other)

    def __gt__(self, other: Operand) -> Node:
        return build("lt", other, self)

    def __ge__(self, other: Operand) -> Node:
        return build("le", other, self)

    def __and__(self, other: Node) -> Node:
        return build("and", self, other)

    def __or__(self, other: Node) -> Node:
        return build("or", self, other)

    def __invert__(self) -> Node:
        return build("not", self)


def _from_rows(rows: list[tuple[str, list[int], Any]]) -> Node:
    nodes: list[Node] = []
    for op, args, value in rows:
        nodes.append(Node(op, tuple(nodes[i] for i in args), value))
    return nodes[-1]


def _bits(value: Fraction) -> int:
    return max(abs(value.numerator), value.denominator).bit_length()


def _refuse_large(bits: int) -> None:
    if bits > _MAX_BITS:
        raise LimitError(f"a number has more than {MAX_DIGITS} digits", "Use a smaller one.")


def number(value: int | Fraction) -> Node:
    exact = Fraction(value)
    _refuse_large(_bits(exact))
    return Node("number", value=exact)


def symbol(name: str) -> Node:
    return Node("symbol", value=name)


ZERO, ONE, HALF = number(0), number(1), number(Fraction(1, 2))
PI, UNDEFINED, TRUE, FALSE = Node("pi"), Node("undefined"), Node("true"), Node("false")
E = Node("exp", (ONE,))


def build(op: str, *operands: Operand, value: Any = None) -> Node:
    """The node for `op`, with numbers folded, neutral operands dropped and signs moved out."""
    args = tuple(a if isinstance(a, Node) else number(a) for a in operands)
    if args and all(a.op == "number" for a in args):
        folded = _arithmetic(op, *(a.value for a in args))
        if folded is not None:
            return number(folded)
    match op, args:
        case ("add" | "sub", (a, b)) if b is ZERO:
            return a
        case ("mul" | "div" | "pow", (a, b)) if b is ONE:
            return a
        case ("add", (a, b)) if a is ZERO:
            return b
        case ("sub", (a, b)) if a is ZERO:
            return -b
        case ("mul", (a, b)) if a is ONE:
            return b
        case ("add" | "sub", (a, b)) if has_minus(b):
            return a - -b if op == "add" else a + -b
        case ("mul" | "div", (a, b)) if has_minus(a):
            return -build(op, -a, b)
        case ("mul" | "div", (a, b)) if has_minus(b):
            return -build(op, a, -b)
        case ("neg", (a,)) if a.op == "neg":
            return a.args[0]
        case ("where", (condition, a, b)) if condition is TRUE or condition is FALSE:
            return a if condition is TRUE else b
        case ("and", (a, b)) if a is TRUE or b is TRUE:
            return b if a is TRUE else a
    return Node(op, args, value)


def has_minus(node: Node) -> bool:
    return node.op == "neg" or (node.op == "number" and node.value < 0)


def is_integer(node: Node) -> bool:
    return node.op == "number" and node.value.denominator == 1


def _arithmetic(op: str, *values: Fraction) -> Fraction | None:
    match op, values:
        case "neg", (a,):
            return -a
        case "add", (a, b):
            return a + b
        case "sub", (a, b):
            return a - b
        case "mul", (a, b):
            return a * b
        case "div", (a, b) if b:
            return a / b
        case "pow", (a, b) if b.denominator == 1 and (a or b > 0):
            _refuse_large((_bits(a) - 1) * abs(b.numerator))
            return a**b.numerator
    return None


def where(condition: Node, then: Operand, otherwise: Operand) -> Node:
    return build("where", condition, then, otherwise)


def call(name: str, args: Sequence[Node], orders: Sequence[int] | None = None) -> Node:
    """A declared function, or its derivative of the given order in each argument."""
    return Node("call", tuple(args), (name, tuple(orders or [0] * len(args))))


def add_all(nodes: Iterable[Node]) -> Node:
    return reduce(lambda a, b: a + b, nodes, ZERO)


def multiply_all(nodes: Iterable[Node]) -> Node:
    return reduce(lambda a, b: a * b, nodes, ONE)


def all_of(conditions: Iterable[Node]) -> Node:
    return reduce(lambda a, b: a & b, conditions, TRUE)


def postorder(*roots: Node, known: Container[Node] = ()) -> list[Node]:
    """Every distinct node once, each after its arguments, in an order that never varies.

    The `known` nodes are left out, with whatever only they use.
    """
    done: dict[Node, None] = {}
    stack = [(root, False) for root in reversed(roots)]
    while stack:
        node, ready = stack.pop()
        if ready:
            done[node] = None
        elif node not in done and node not in known:
            stack.append((node, True))
            stack.extend([(a, False) for a in reversed(node.args)])
    return list(done)


def fold(root: Node, visit: Callable[[Node, list[T]], T]) -> T:
    """Compute `visit(node, the results of its arguments)` once for each node."""
    results: dict[Node, T] = {}
    for node in postorder(root):
        results[node] = visit(node, [results[a] for a in node.args])
    return results[root]


def with_args(node: Node, args: Sequence[Node]) -> Node:
    return node if tuple(args) == node.args else build(node.op, *args, value=node.value)


def rewrite(root: Node, rule: Callable[[Node], Node]) -> Node:
    """Apply `rule` from the leaves up; it sees each node with its arguments already rewritten."""
    return fold(root, lambda node, args: rule(with_args(node, args)))


def substitute(root: Node, replacements: Mapping[Node, Node]) -> Node:
    """Replace nodes, all at once."""
    return fold(root, lambda n, args: replacements[n] if n in replacements else with_args(n, args))


def plain(root: Node) -> Node:
    """The formula with each `derivative` record replaced by its formula."""
    return rewrite(root, lambda node: node.args[0] if node.op == "derivative" else node)


def names(*roots: Node) -> list[str]:
    """The names of the symbols, in order of first appearance."""
    return [node.value for node in postorder(*roots) if node.op == "symbol"]


def contains(root: Node, *ops: str) -> bool:
    return any(node.op in ops for node in postorder(root))


def terms(root: Node) -> list[tuple[int, Node]]:
    """A sum as (multiple, term) pairs: `a - (b - a)` is [(2, a), (-1, b)]."""
    return _flatten(root, {"add": (1, 1), "sub": (1, -1), "neg": (-1,)})


def factors(root: Node) -> list[tuple[int, Node]]:
    """A product as (power, factor) pairs: `a*a/b` is [(2, a), (-1, b)]; `a/a` is [(0, a)]."""
    return _flatten(root, {"mul": (1, 1), "div": (1, -1)})


def _flatten(root: Node, weights: Mapping[str, tuple[int, ...]]) -> list[tuple[int, Node]]:
    # Weights flow down the shared graph, so a doubling chain costs its length, not its expansion.
    order: dict[Node, int] = {}
    stack = [(root, False)]
    while stack:
        node, ready = stack.pop()
        if ready or node.op not in weights:
            order[node] = 0
        elif node not in order:
            stack += [(node, True), *((a, False) for a in reversed(node.args))]
    order[root] = 1
    for node in reversed(order):
        for arg, weight in zip(node.args, weights.get(node.op, ()), strict=False):
            order[arg] += weight * order[node]
    return [(weight, node) for node, weight in order.items() if node.op not in weights]
