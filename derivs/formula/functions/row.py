"""What derivs knows of one function. Each stage reads the fields that it needs."""

from collections.abc import Callable, Sequence
from dataclasses import KW_ONLY, dataclass
from typing import Any, TypeAlias

from flint import arb

from derivs.formula.graph import Node

Formula: TypeAlias = Callable[..., Node]
Test: TypeAlias = Callable[[Node], bool]

EVEN, ODD = 1, -1
RISING, FALLING = 1, -1
# Arb can take minutes on a function of a higher order or shape, so a `ball` gives NaN there.
LARGEST_ORDER = 10_000


@dataclass(frozen=True)
class Range:
    """An interval with constant ends. An end of None is infinite."""

    low: Node | int | None = None
    high: Node | int | None = None
    brackets: str = "()"


POSITIVE, NOT_NEGATIVE = Range(0, None), Range(0, None, "[)")
NEGATIVE, NOT_POSITIVE = Range(None, 0), Range(None, 0, "(]")


@dataclass(frozen=True)
class Function:
    """A function `means` a formula in other functions, or else is primitive and has a `ball`.

    A primitive is continuous, and smooth wherever no comparison in its `domain` is about to change.
    """

    name: str
    spellings: tuple[str, ...] = ()
    _: KW_ONLY
    arguments: tuple[str, ...] = ("x",)

    # Where it is defined, as a condition on its arguments. Without one, wherever `means` is.
    domain: Formula | None = None
    means: Formula | None = None
    # Its value on Arb balls inside the domain.
    ball: Callable[..., arb] | None = None
    # What the `ball` costs, counted in additions.
    cost: int = 1
    # Its derivative by each argument, or None for one that has no formula. Without these, SymPy
    # differentiates its own function, or else derivs differentiates `means`.
    slopes: Callable[..., Sequence[Node | None]] | None = None

    # Bounds on its values, and narrower ones as (condition on the arguments, bounds).
    range: Range = Range()
    narrower: Callable[..., Sequence[tuple[Node, Range]]] | None = None
    # For one argument: f(-x) = parity·f(x).
    parity: int = 0
    # For one argument: it is strictly monotone on its whole domain or, if even, from 0 on.
    trend: int = 0

    # How to compute it in floating point, where `means` would overflow or cancel. A target that
    # lacks the function follows this, or else `means`.
    recipe: Formula | None = None
    # If given, the recipe takes one more argument, k, and is summed over so many k from 0 on. Such
    # a function serves other recipes, and formulas cannot call it.
    terms: int = 0
    # Whether the recipe is quicker than NumPy's or SciPy's function.
    prefers_recipe: bool = False
    # Whether the stable rewriting spells it out, although a library has it.
    spelt_out: bool = False
    # What the stable rewriting puts in its place, or None. It is given a test of whether a formula
    # is positive on the declared domain, and then the arguments.
    shortcut: Callable[..., Node | None] | None = None
    # The functions that keep the digits of log(f), and of 1 - f.
    logarithm: str = ""
    complement: str = ""
    # Pairs of an end of the last argument, 0 or 1, and the value there whatever the others are.
    ends: tuple[tuple[int, int], ...] = ()

    # SymPy's name for it, or a function of the module `sympy` and the arguments.
    sympy: str | Callable[..., Any] = ""
    # Its path in NumPy or SciPy. Generated code calls that, and the tracer recognises it.
    numpy: str = ""
    # Other paths that the tracer takes for it. `math`'s function of the same name is one anyway.
    traced: tuple[str, ...] = ()
    # Its name in `jax.scipy.special`, or a snippet. JAX has NumPy's own functions anyway.
    jax: str = ""
    # Its name in <math.h>. Without one, `emit/support.c` may define `derivs_<name>`.
    c: str = ""
    # Its algorithm in `native/math`. Without one, machine code calls SciPy's routine.
    native: str = ""
    # Its command in LaTeX, or else the letter that stands for it.
    latex: str = ""
    letter: str = ""

    @property
    def arity(self) -> int:
        return len(self.arguments)
