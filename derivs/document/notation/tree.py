"""A formula as printed, before it is known which names are functions, vectors or matrices.

| `op` | `text` | `args` |
|---|---|---|
| number, index, literal | its spelling | |
| name | its key, such as `beta_hat_0` | its subscripts |
| call | its primes | a name, then the arguments |
| apply | a built-in function, or one of the model's | the arguments |
| add, neg, div, pow, hadamard, transpose, bars, norm | | the operands |
| mul | "dot" or "cross", as printed | the factors |
| entry | | an array, then subscripts |
| sum, prod, mean, array | the index | the term, then any limits |
| each | the index | a term, then the names that take that index |
| picked | | a name that serves as a subscript, as in `p_{y_i}` |
| derivative | "d" if so printed | a formula, then the variables |
| gradient, prime | the order | a formula, whose variables go unsaid |
| at | | a formula, then each variable and its value |
| point | | a derivative of a call, by the arguments as its definition names them |
| held | | a derivative, then the names that are held fixed |
| limit | | a formula, its variable and the point |
| integral | | the integrand, its variable and the limits |
| expect, variance | "t" if given the past | a formula |
| compare | the sign | both sides |
| cases | | each value and its condition |
| vector | "row" if it lies | the entries, which in a matrix are vectors |
"""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field, replace


@dataclass(frozen=True)
class Tree:
    op: str
    args: tuple["Tree", ...] = ()
    text: str = ""
    is_bold: bool = field(default=False, compare=False)

    def walk(self) -> Iterator["Tree"]:
        yield self
        for arg in self.args:
            yield from arg.walk()

    def map(self, change: Callable[["Tree"], "Tree"]) -> "Tree":
        return replace(self, args=tuple(map(change, self.args)))

    def has(self, *ops: str) -> bool:
        return any(part.op in ops for part in self.walk())

    @property
    def keys(self) -> set[str]:
        return {part.text for part in self.walk() if part.op == "name"}

    @property
    def free_indices(self) -> set[str]:
        if self.op == "index":
            return {self.text}
        inner = {i for arg in self.args for i in arg.free_indices}
        return inner - {self.text} if self.op in REDUCTIONS else inner


REDUCTIONS = ("sum", "prod", "mean", "array")
DERIVATIVES = ("derivative", "gradient", "prime")


def tree(op: str, *args: Tree, text: str = "") -> Tree:
    return Tree(op, args, text)


def number(value: int | str) -> Tree:
    return Tree("number", text=str(value))


def applied(function: str, *args: Tree) -> Tree:
    return Tree("apply", args, function)


def product(factors: list[Tree]) -> Tree:
    return factors[0] if len(factors) == 1 else tree("mul", *factors)


def at(formula: Tree, values: Iterable[tuple[Tree, Tree]]) -> Tree:
    return tree("at", formula, *(part for pair in values for part in pair))


def factors(part: Tree) -> tuple[list[Tree], list[Tree]]:
    """Those above the line, and those below it."""
    if part.op == "div":
        (a, b), (c, d) = map(factors, part.args)
        return a + d, b + c
    pairs = [*map(factors, part.args)] if part.op == "mul" else [([part], [])]
    return [x for pair in pairs for x in pair[0]], [x for pair in pairs for x in pair[1]]


def shifted(index: Tree, step: int) -> Tree:
    amount = number(step) if step > 0 else tree("neg", number(-step))
    return tree("add", index, amount) if step else index


def offset_of(subscript: Tree) -> tuple[list[Tree], int]:
    """The terms of a subscript that are no numbers, and the sum of those that are."""
    if subscript.op == "add":
        parts = [*map(offset_of, subscript.args)]
        return [x for terms, _ in parts for x in terms], sum(step for _, step in parts)
    whole = subscript.args[0] if subscript.op == "neg" else subscript
    if whole.op == "number" and whole.text.isdigit():
        return [], int(whole.text) * (1 if whole is subscript else -1)
    return [subscript], 0


def is_lagged(name: Tree) -> bool:
    """As `h_{t-1}` is."""
    return len(name.args) == 1 and name.args[0].args[1:] == (tree("neg", number(1)),)


def indicator(condition: Tree) -> Tree:
    return tree("cases", number(1), condition, number(0), OTHERWISE)


OTHERWISE, INFINITY = Tree("literal", text="True"), Tree("literal", text="oo")
