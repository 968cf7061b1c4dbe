"""The table of operations. A node can hold no operation that is not declared here.

A formula passes through stages. It is `WRITTEN` as its author wrote it, with bare names. The
model's calculus leaves it `EXPANDED`: in variables alone, each with the indices that it has.
`LOWERED` operations are what a back end rewrites those to.
"""

from dataclasses import dataclass
from enum import Enum


class Stage(Enum):
    """The first stage in which an operation appears."""

    WRITTEN = "only as written; the calculus carries it out"
    ANY = "as written, and ever after"
    EXPANDED = "from the calculus on"
    LOWERED = "only in a back end"


@dataclass(frozen=True)
class Operation:
    name: str
    # None is any number of arguments.
    arity: int | None
    about: str = ""
    stage: Stage = Stage.ANY
    is_condition: bool = False
    # Whether it binds the node's indices. Those of any other node are subscripts.
    binds: bool = False
    # The arguments in which it is linear, each taken with the others held fixed.
    linear_in: tuple[int, ...] = ()


def _conditions(arity: int, *names: str) -> list[Operation]:
    return [Operation(name, arity, is_condition=True) for name in names]


def _written(arity: int | None, *names: str) -> list[Operation]:
    return [Operation(name, arity, stage=Stage.WRITTEN) for name in names]


_OF_ARRAYS = (
    Operation("dummy", 0, "An index, by the name that is its value.", Stage.WRITTEN),
    Operation("colon", 0, "The subscript that keeps an axis whole.", Stage.WRITTEN),
    Operation("entry", None, "An array, then subscripts.", Stage.WRITTEN),
    Operation(
        "over", None, "A formula, then dummies. Its value says what is taken.", Stage.WRITTEN
    ),
    Operation("over_range", 4, "A formula, a dummy, and its first and last value.", Stage.WRITTEN),
    Operation("at", None, "A formula, then pairs of a variable and its value.", Stage.WRITTEN),
    *_written(1, "transpose", "inv", "trace", "diag", "norm", "eye", "stack", "block"),
    *_written(2, "matmul", "outer"),
    *_written(None, "ones", "literal", "concat"),
    Operation(
        "size", 0, "A whole number from 1 up, by the name that is its value.", Stage.EXPANDED
    ),
    Operation("array", 1, "One entry, with an index for each axis.", Stage.EXPANDED, binds=True),
    Operation("prod", 1, stage=Stage.EXPANDED, binds=True),
    Operation("delta", 2, "1 if two subscripts are equal, or else 0."),
    Operation("inverse", 1, "An entry of an array's inverse.", Stage.EXPANDED),
    Operation("det", 1),
    Operation("logdet", 1, "log|det|."),
    Operation(
        "recurrence",
        None,
        "An entry of the array that its value numbers. The arrays define each other through "
        "`earlier`, along their first axis.",
        Stage.EXPANDED,
    ),
    Operation("earlier", 0, "Likewise, of the innermost recurrence around it.", Stage.EXPANDED),
)


def _lowered(arity: int | None, name: str, about: str, binds: bool = False) -> Operation:
    return Operation(name, arity, about, Stage.LOWERED, binds=binds)


_OF_TENSORS = (
    _lowered(1, "peak", "The largest term, held constant in a derivative.", binds=True),
    _lowered(1, "det_sign", "The sign of a determinant."),
    _lowered(1, "definite", "1 for a positive definite matrix, or else 0."),
    _lowered(1, "requires", "1 where a condition holds, or else NaN."),
    _lowered(1, "view", "An entry of a source, or 0 outside it."),
    _lowered(0, "variable", "A source. Its value is (name, shape)."),
    _lowered(
        None,
        "tensor",
        "A source: a formula or two factors. Its value is (reduction, the places of its axes).",
        binds=True,
    ),
    _lowered(1, "factored", "The factors of matrices. Its value is whether they are symmetric."),
    _lowered(None, "of_matrix", "A source: what its value names, from factors and a right side."),
    _lowered(None, "scan", "A recurrence's equations. Its value is (runs backwards, length)."),
    _lowered(None, "loop", "Likewise, with the terms of one step as its arguments."),
    _lowered(None, "banded", "A source: a constant plus weights times its terms at some lags."),
    _lowered(2, "gram", "A source: the sum of each row's outer square times its weight."),
    _lowered(1, "member", "A source: the array of a recurrence that its value numbers."),
    _lowered(0, "previous", "Likewise, inside the recurrence. Its value is (number, shape)."),
)

_OF_LAWS = (
    Operation("law", None, "Its value is its name and the number of its draw.", Stage.WRITTEN),
    *_written(2, "logpdf", "pdf", "cdf", "sf", "covariance"),
    *_written(1, "expect", "variance"),
    Operation("density", None, "Of so many variables as its value, given the rest.", Stage.WRITTEN),
    Operation("laws_loglik", 0, "The log-density of the data under [laws].", Stage.WRITTEN),
    Operation("integral_over", 4, "A formula, its variable, and the two ends.", Stage.WRITTEN),
    Operation("infinity", 0, "An end of an integral."),
    Operation("point", 0, "A variable of integration, labelled like an index.", Stage.EXPANDED),
    Operation("integral", 3, "A formula and two ends. No closed form.", Stage.EXPANDED, binds=True),
    Operation("unsolved", None, "An unknown function of its arguments.", Stage.EXPANDED),
    Operation("finite", 1, "1 where its argument has a value; else unknown.", Stage.EXPANDED),
    Operation("premise", 0, "1, given the `Premise` that is its value.", Stage.EXPANDED),
)

_TABLE = (
    *_OF_ARRAYS,
    *_OF_TENSORS,
    *_OF_LAWS,
    Operation("number", 0, "Its value is a Fraction."),
    Operation(
        "float", None, "From code or SymPy. Arguments: its meaning and, if no double, its doubt."
    ),
    Operation("symbol", 0, "Its value is its name. A data column has the sample as a subscript."),
    Operation("pi", 0),
    Operation("undefined", 0),
    Operation("index", 0, "A whole number from 1 to a size. Its value is (label, size)."),
    Operation("count", 0, "The number of samples: the size of the sample's index."),
    Operation("add", 2, linear_in=(0, 1)),
    Operation("sub", 2, linear_in=(0, 1)),
    Operation("mul", 2, linear_in=(0, 1)),
    Operation("div", 2, linear_in=(0,)),
    Operation("neg", 1, linear_in=(0,)),
    Operation("pow", 2),
    *_conditions(2, "lt", "le", "eq", "ne", "and", "or"),
    *_conditions(1, "not"),
    *_conditions(0, "true", "false"),
    Operation("where", 3, "Only the chosen branch need be defined.", linear_in=(1, 2)),
    Operation("sum", 1, binds=True, linear_in=(0,)),
    Operation("mean", 1, binds=True, linear_in=(0,)),
    Operation(
        "call",
        None,
        "Its value is (name, order of derivative in each argument). Once expanded, it is an "
        "arbitrary smooth function. Its subscripts are its result's, then those of each "
        "derivative by an array.",
    ),
    Operation("equation", None, "The sides of a claim."),
    Operation("tuple", None, "One root for several formulas, so that a walk sees what they share."),
    Operation("partial", None, "A formula, then the variables.", Stage.WRITTEN),
    Operation("total", None, "A formula, then the variables.", Stage.WRITTEN),
    Operation("fixed", None, "A partial derivative, then what it holds fixed.", Stage.WRITTEN),
    Operation("jacobian", 0, stage=Stage.WRITTEN),
    Operation("loglik", 0, stage=Stage.WRITTEN),
    Operation("score", 2, "A source, and where its score is taken.", Stage.WRITTEN),
    Operation("mixing", 1, "The mixing formula of an observation.", Stage.WRITTEN),
    Operation(
        "derivative",
        2,
        "(formula, path): the derivative of the path, at step 0, by the step that its value names. "
        "The formula equals it wherever the formula is defined and the path is defined and smooth; "
        "at a kink or a seam, only the path tells the truth. `plain` keeps the formula alone.",
        Stage.EXPANDED,
    ),
    Operation("step", 0, "How far a derivative's path has gone.", Stage.EXPANDED),
    Operation("spread", 1, "A copy in the shape of all the arguments.", Stage.LOWERED),
    Operation("only_if", 3, "A `where` whose condition is one for all entries.", Stage.LOWERED),
    Operation(
        "unless_infinite", 2, "The first where it is finite, else the second.", Stage.LOWERED
    ),
    Operation("log_cosh", 1, "`logcosh`, in a form that is mended if it overflows.", Stage.LOWERED),
    Operation("held", 2, "(condition, value), with no gradient unless it holds.", Stage.LOWERED),
    Operation(
        "vanishes",
        1,
        "u = 0, in a mask that makes no seam. Its value names the variables that must not move.",
        Stage.LOWERED,
        is_condition=True,
    ),
    Operation("is_finite", 1, "Neither NaN nor infinite.", Stage.LOWERED, is_condition=True),
    Operation("not_nan", 1, stage=Stage.LOWERED, is_condition=True),
    Operation("sum_log", None, "The sum of log(u) for each argument.", Stage.LOWERED, binds=True),
    Operation("sum_log1p", None, "Likewise, of log(1 + u).", Stage.LOWERED, binds=True),
)

# The table of functions adds its rows.
OPERATIONS = {operation.name: operation for operation in _TABLE}

BINDERS = frozenset(operation.name for operation in _TABLE if operation.binds)
CONDITIONS = frozenset(operation.name for operation in _TABLE if operation.is_condition)
COMPARISONS = frozenset({"lt", "le", "eq", "ne"})
ARRAY_OPERATIONS = frozenset({"index", *(operation.name for operation in _OF_ARRAYS)})
CONSTANTS = frozenset({"number", "float", "pi", "undefined"})
LAW_OPERATIONS = frozenset(o.name for o in _OF_LAWS if o.stage is not Stage.EXPANDED)
SUMS = frozenset({"sum", "mean"})


def verify(op: str, arguments: int) -> None:
    """A failure here is a fault in derivs, never in a user's input."""
    if op not in OPERATIONS:
        raise TypeError(f"`{op}` is not in the table of operations")
    if OPERATIONS[op].arity not in (None, arguments):
        raise TypeError(f"`{op}` takes {OPERATIONS[op].arity} arguments, not {arguments}")
