"""Which rule each of NumPy's, SciPy's and Python's functions follows on arrays of any size."""

import math
from collections.abc import Callable
from functools import partial, reduce
from typing import Any

import numpy as np

from derivs.formula.arrays.axes import entrywise
from derivs.formula.arrays.subscripts import settled
from derivs.formula.graph import UNDEFINED
from derivs.formula.read.tracing import rules as on_numbers
from derivs.formula.read.tracing.arrays import linear, shapes, sums
from derivs.formula.read.tracing.arrays.array import (
    DIAGONAL,
    Array,
    Triangle,
    as_array,
    node_of,
    on_entries,
)
from derivs.formula.read.tracing.arrays.linear import Factor, HalfSolved, Pivots
from derivs.formula.read.tracing.rules import Rule
from derivs.formula.read.tracing.tracer import Tracer, condition, refuse

# Beside ufuncs and the functions of `math`, these act on each entry.
_ENTRYWISE = (
    *("numpy.where", "numpy.clip", "numpy.sinc", "numpy.i0"),
    *("scipy.special.polygamma", "scipy.special.zeta"),
)


def rule_for(function: Any) -> Rule | None:
    if own := on_numbers.by_identity(_rules).get(id(function)):
        return own
    is_entrywise = isinstance(function, np.ufunc) or getattr(function, "__module__", "") == "math"
    rule = on_numbers.rule_for(function) if is_entrywise else None
    return rule and on_entries(rule)


def _or_method(kind: type | tuple[type, ...], method: str, rule: Rule) -> Rule:
    """The rule, unless the first argument comes of a Cholesky factor."""

    def either(first: Any, *args: Any, **options: Any) -> Any:
        chosen = getattr(type(first), method) if isinstance(first, kind) else rule
        return chosen(first, *args, **options)

    return either


def _python_sum(terms: Any, start: Any = 0) -> Any:
    return sums.total(terms, 0) + start if isinstance(terms, Tracer) else sum(terms, start)


def _length(thing: Any) -> Any:
    return shapes.lengths(thing)[0] if isinstance(thing, Tracer) else len(thing)


def _select(condlist: Any, choicelist: Any, default: Any = 0) -> Any:
    for test, choice in reversed(list(zip(condlist, choicelist, strict=True))):
        default = rule_for(np.where)(test, choice, default)  # type: ignore[misc]
    return default


def _norm(a: Any, ord: Any = None, axis: Any = None, keepdims: bool = False) -> Any:
    is_vector = isinstance(axis, int) or len(shapes.sizes_of(a)) == 1
    if ord not in (None, 2 if is_vector else "fro"):
        refuse("it takes a norm that is not Euclid's")
    return np.sqrt(sums.total(as_array(a) ** 2, axis, keepdims=keepdims))


def _logsumexp(a: Any, axis: Any = None, b: Any = 1, keepdims: bool = False) -> Any:
    return np.log(sums.total(b * np.exp(as_array(a)), axis, keepdims=keepdims))


def _softmax(a: Any, axis: Any = None) -> Any:
    return np.exp(a) / sums.total(np.exp(a), axis, keepdims=True)


def _diff(a: Array) -> Any:
    return a[..., 1:] - a[..., :-1]


def _broadcast_arrays(*arrays: Any) -> list[Array]:
    nodes = [*map(node_of, arrays)]
    return [Array(entrywise(lambda x, *_: x, node, *nodes)) for node in nodes]


def _count_nonzero(a: Any, axis: Any = None) -> Any:
    return sums.total(on_entries(lambda x: Tracer(settled(condition(x))))(a), axis)


def _ravel(a: Any) -> Array:
    return shapes.reshape(a, -1)


def _rules() -> dict[str, Rule]:
    scalar = on_numbers.rules()
    fills = {"zeros": 0, "ones": 1, "empty": Array(UNDEFINED)}

    def filled(make: Rule, fill: Any) -> Rule:
        return lambda like, *args, **options: make(like, fill, *args, **options)

    product = partial(_or_method, HalfSolved, "times")
    numpy: dict[str, Callable[..., Any]] = {
        **dict.fromkeys(("asarray", "asanyarray"), partial(shapes.copied, copy=None)),
        **dict.fromkeys(("ascontiguousarray", "real"), shapes.same),
        **dict.fromkeys(("array", "copy"), shapes.copied),
        **{name: filled(shapes.full, x) for name, x in fills.items()},
        **{f"{name}_like": filled(shapes.full_like, x) for name, x in fills.items()},
        **{
            name: getattr(shapes, name)
            for name in (
                *("full", "full_like", "eye", "arange", "transpose", "swapaxes", "reshape"),
                *("squeeze", "expand_dims", "concatenate", "stack", "hstack", "vstack"),
                *("column_stack", "block", "fill_diagonal"),
            )
        },
        **{"identity": shapes.eye, "ravel": _ravel, "r_": shapes.hstack, "c_": shapes.column_stack},
        **{f"atleast_{k}d": shapes.at_least(k) for k in (1, 2)},
        **{name: shapes.triangle(name) for name in ("tril", "triu")},
        "append": lambda a, b: shapes.concatenate([_ravel(a), _ravel(b)]),
        "matrix_transpose": lambda a: shapes.swapaxes(a, -1, -2),
        "broadcast_to": lambda a, shape: shapes.full(shape, a),
        "broadcast_arrays": _broadcast_arrays,
        "diag": _or_method(Factor, "diagonal", shapes.diag),
        "diagonal": _or_method(Factor, "diagonal", shapes.diagonal),
        **dict.fromkeys(("diag_indices", "diag_indices_from"), lambda _: DIAGONAL),
        **{f"tri{x}_indices": partial(Triangle, x == "u") for x in "ul"},
        **{"shape": shapes.lengths, "ndim": lambda a: len(shapes.sizes_of(a))},
        "size": lambda a: math.prod(shapes.lengths(a)),
        "isscalar": lambda a: isinstance(a, Tracer) and not shapes.sizes_of(a),
        "sum": _or_method((Pivots, HalfSolved), "summed", sums.total),
        "log": _or_method(Pivots, "logged", on_entries(scalar["numpy.log"])),
        "power": _or_method(HalfSolved, "raised", on_entries(scalar["numpy.power"])),
        **{"mean": sums.mean, "average": sums.average, "prod": sums.prod, "var": sums.variance},
        "std": lambda *args, **options: np.sqrt(sums.variance(*args, **options)),
        **{"max": sums.largest, "amax": sums.largest, "min": sums.least, "amin": sums.least},
        **{"cumsum": sums.cumsum, "diff": _diff, "select": _select},
        "count_nonzero": _count_nonzero,
        "any": lambda a, axis=None: _count_nonzero(a, axis) > 0,
        "all": lambda a, axis=None: ~(_count_nonzero(np.logical_not(a), axis) > 0),
        **{"dot": product(sums.dot), "matmul": product(sums.matmul)},
        **{"einsum": sums.einsum, "tensordot": sums.tensordot},
        "inner": lambda a, b: sums.tensordot(a, b, ([-1], [-1])),
        "vdot": lambda a, b: sums.tensordot(a, b, len(shapes.sizes_of(a))),
        "outer": lambda a, b: sums.einsum("i,j", _ravel(a), _ravel(b)),
        "linalg.multi_dot": lambda arrays: reduce(sums.dot, arrays),
        "trace": lambda a: sums.einsum("ii", a),
    }
    algebra: dict[str, Rule] = {
        "inv": linear.inv,
        "det": linear.det,
        "solve": linear.solve,
        "norm": _norm,
    }
    return {
        **{path: on_entries(scalar[path]) for path in _ENTRYWISE},
        **{f"numpy.{name}": rule for name, rule in numpy.items()},
        **{
            f"{m}.linalg.{name}": rule for m in ("numpy", "scipy") for name, rule in algebra.items()
        },
        "numpy.linalg.slogdet": linear.slogdet,
        "numpy.linalg.cholesky": lambda a, upper=False: linear.cholesky(a, not upper),
        "scipy.linalg.cholesky": linear.cholesky,
        "scipy.linalg.cho_factor": lambda a, lower=False, **_: (linear.cholesky(a, lower), lower),
        "scipy.linalg.cho_solve": linear.cho_solve,
        "scipy.linalg.solve_triangular": linear.solve_triangular,
        **{"scipy.special.logsumexp": _logsumexp, "scipy.special.softmax": _softmax},
        "scipy.special.log_softmax": lambda a, axis=None: a - _logsumexp(a, axis, keepdims=True),
        **{"builtins.len": _length, "builtins.sum": _python_sum, "math.fsum": _python_sum},
    }
