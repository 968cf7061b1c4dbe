"""Runs code written with PyTorch on stand-ins, through its FX graph at symbolic sizes."""

import math
import operator
import sys
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
import sympy
import torch
from scipy import special
from torch.fx.experimental.proxy_tensor import make_fx

from derivs.formula.arrays.subscripts import Affine, affine
from derivs.formula.graph import SAMPLES, UNDEFINED, Node, number, postorder, replace_all
from derivs.formula.memo import Memo
from derivs.formula.read.tracing.arrays import Call, linear, shapes, sums
from derivs.formula.read.tracing.arrays.array import Array, as_array
from derivs.formula.read.tracing.rebinding import LengthRebinder, rebound
from derivs.formula.read.tracing.tracer import dispatch, refuse

# PyTorch takes axes of one length for one size, so each size is traced at a length of its own.
_EXAMPLES = (13, 31, 53, 79, 107, 139, 173, 211)
_WHOLE_SLICE = sys.maxsize


def with_torch(function: Callable[..., Any], given: Mapping[str, Array], call: Call) -> Any:
    axes = [*dict.fromkeys(size for each in given.values() for size in each.sizes)]
    sizes = [node for node in postorder(*axes) if node.op == "size" or node is SAMPLES]
    examples = {size: number(k) for size, k in zip(sizes, _EXAMPLES, strict=False)}
    lengths = {axis: int(replace_all(axis, examples).value) for axis in axes}

    copy = rebound(function, LengthRebinder())

    def whole(*tensors: Any) -> Any:
        with _GeneralEinsum():
            return _as_tensor(call(copy, dict(zip(given, tensors, strict=True))))

    def traced(code: Callable[..., Any]) -> Any:
        shapes = ([lengths[size] for size in each.sizes] for each in given.values())
        table = torch.export.default_decompositions().materialize()
        module = make_fx(code, table, "symbolic")(*(torch.ones(s).double() for s in shapes))
        _require_every_size(module, {k: axis for axis, k in lengths.items()}, sizes)
        return module

    module = traced(whole)
    if any(str(step.target).rpartition(".")[0].endswith("_") for step in module.graph.nodes):
        # Writes in place are taken out afterwards, since `autograd` does not run under that.
        module = traced(torch.func.functionalize(module))
    inputs = dict(zip(module.graph.nodes, given.values(), strict=False))

    def value(step: Any, used: list[Any]) -> Any:
        if step in inputs:
            return inputs[step]
        if step.op == "get_attr":
            return as_array(getattr(module, step.target).detach().numpy())
        if _loses_digits(step):
            refuse("it computes with short integers, or stores real numbers as whole ones")
        known = dict(zip(step.all_input_nodes, used, strict=True))
        args, options = torch.fx.map_arg((step.args, step.kwargs), known.__getitem__)
        return args[0] if step.op == "output" else _applied(step.target, args, options)

    return Memo(value, operator.attrgetter("all_input_nodes"))(module.graph.output_node())


class _GeneralEinsum(torch.overrides.TorchFunctionMode):
    """PyTorch's own `einsum` fixes the sizes that it is traced at. A product and a sum do not."""

    def __torch_function__(self, function: Any, types: Any, args: Any, options: Any = None) -> Any:
        if function is not torch.einsum or not isinstance(args[0], str):
            return function(*args, **(options or {}))
        operands = args[1] if isinstance(args[1], list | tuple) else args[1:]
        labels, kept = sums.einsum_labels(args[0], [a.ndim for a in operands])
        order = [*dict.fromkeys(label for own in (kept, *labels) for label in own)]
        product = math.prod(
            a.permute([own.index(x) for x in order if x in own])[
                tuple(slice(None) if x in own else None for x in order)
            ]
            for a, own in zip(operands, labels, strict=True)
        )
        return torch.sum(product, [*range(len(kept), len(order))]) if order != kept else product


def _as_tensor(output: Any) -> Any:
    is_listed = isinstance(output, list | tuple)
    return torch.stack([*map(_as_tensor, output)]) if is_listed else torch.as_tensor(output)


def _require_every_size(module: Any, axes: Mapping[int, Node], sizes: list[Node]) -> None:
    """PyTorch notes each test on a size that steered the trace. It leaves 1 to the real calls."""
    general = {size: sympy.Dummy(integer=True, nonnegative=True) + 2 for size in sizes}

    def meaning(length: int) -> Any:
        form = affine(axes[length]) or Affine()
        return sum((k * general[x] for x, k in form.multiples), sympy.Integer(form.constant))

    notes = next(iter(module.graph.nodes)).meta["val"].fake_mode.shape_env
    meanings = {x: meaning(int(k)) for x, k in notes.backed_var_to_val.items() if int(k) in axes}
    if any(
        sympy.simplify(guard.expr.xreplace(meanings)) is not sympy.true for guard in notes.guards
    ):
        refuse("it branches or loops on a size")


def _loses_digits(step: Any) -> bool:
    own, *given = (getattr(x.meta.get("val"), "dtype", None) for x in (step, *step.all_input_nodes))
    if own in (None, torch.bool) or own.is_floating_point:
        return False
    return own.itemsize < torch.int32.itemsize or any(x and x.is_floating_point for x in given)


def _applied(target: Any, args: Any, options: Mapping[str, Any]) -> Any:
    if target in vars(operator).values():
        return target(*args)
    name = target.__name__.partition(".")[0].removesuffix("_copy").strip("_")
    if (dtype := options.get("dtype")) not in (None, torch.double) and name not in _MAKERS:
        refuse(f"it converts to `{dtype}`")
    if name == "to" and dtype is not None:
        return shapes.copied(args[0], float)
    own = {key: x for key, x in options.items() if key not in _PLACEMENT}
    if name in _ENTRYWISE and not own:
        return dispatch(_ENTRYWISE[name], *args)
    if name not in _RULES:
        refuse(f"its graph holds `{target}`, which derivs does not know")
    return _RULES[name](*args, **own)


def _reduction(rule: Callable[..., Array]) -> Callable[..., Array]:
    def reduced(a: Array, dim: Any = None, keepdim: bool = False) -> Array:
        axes = tuple(dim) if isinstance(dim, list) else dim
        return rule(a, None if axes == () else axes, **({"keepdims": True} if keepdim else {}))

    return reduced


def _along(a: Array, dim: int, item: Any) -> tuple[Any, ...]:
    return (*[slice(None)] * (dim % len(a.sizes)), item)


def _slice(dim: int = 0, start: Any = None, end: Any = None, step: int = 1) -> tuple[int, slice]:
    return dim, slice(start, None if isinstance(end, int) and end == _WHOLE_SLICE else end, step)


def _expand(a: Array, sizes: list[Any]) -> Array:
    own = (None,) * (len(sizes) - len(a.sizes)) + a.sizes
    pairs = zip(sizes, own, strict=True)
    return shapes.full([old if isinstance(new, int) and new < 0 else new for new, old in pairs], a)


def _diagonal(a: Array, offset: int = 0, *_: int) -> Any:
    return refuse("it takes a diagonal with an offset") if offset else np.diagonal(a)


def _norm(a: Array, order: float = 2, dim: Any = None, keepdim: bool = False) -> Any:
    size = a**2 if order == 2 else abs(a) ** order
    return _reduction(sums.total)(size, dim, keepdim) ** (as_array(1) / order)


def _variance(a: Array, dim: Any = None, correction: int = 1, keepdim: bool = False) -> Any:
    return sums.variance(a, dim or None, correction, keepdim)


def _cholesky_solve(b: Array, factor: Any, upper: bool = False) -> Array:
    return linear.cho_solve((factor, not upper), b)


_PLACEMENT = ("dtype", "layout", "device", "pin_memory", "memory_format")
# A constant that is made in single precision, as is PyTorch's default, is most often 0 or 1.
_MAKERS = ("full", "full_like", "scalar_tensor", "arange", "empty", "empty_permuted")
_ENTRYWISE: dict[str, Callable[..., Any]] = {
    **{
        name: getattr(np, name)
        for name in (
            *("exp", "log", "log1p", "expm1", "sqrt", "abs", "sign", "sin", "cos", "tan"),
            *("asin", "acos", "atan", "atan2", "sinh", "cosh", "tanh", "asinh", "acosh"),
            *("atanh", "pow", "reciprocal", "maximum", "minimum", "where", "isnan", "isinf"),
            *("logical_and", "logical_or", "logical_not", "bitwise_and", "bitwise_or"),
            *("bitwise_not", "logaddexp", "log2", "log10"),
        )
    },
    **{"mul": np.multiply, "div": np.divide, "neg": np.negative, "clamp": np.clip},
    **{"lt": np.less, "le": np.less_equal, "gt": np.greater, "ge": np.greater_equal},
    **{"eq": np.equal, "ne": np.not_equal, "polygamma": special.polygamma},
    **{"sigmoid": special.expit, "erf": special.erf, "erfc": special.erfc},
    **{"lgamma": special.gammaln, "digamma": special.digamma, "xlogy": special.xlogy},
    **{"special_log_ndtr": special.log_ndtr, "special_ndtr": special.ndtr},
}
_RULES: dict[str, Callable[..., Any]] = {
    **dict.fromkeys(("alias", "clone", "detach", "lift_fresh", "to"), lambda a: a),
    "add": lambda a, b, alpha=1: a + (b if alpha == 1 else alpha * b),
    "sub": lambda a, b, alpha=1: a - (b if alpha == 1 else alpha * b),
    "rsqrt": lambda a: 1 / np.sqrt(a),
    "relu": lambda a: np.maximum(a, 0),
    **{"sum": _reduction(np.sum), "mean": _reduction(sums.mean), "var": _variance},
    **{"prod": _reduction(sums.prod), "amax": _reduction(sums.largest), "cumsum": sums.cumsum},
    **{"linalg_vector_norm": _norm, "trace": np.trace, "diagonal": _diagonal},
    "softmax": lambda a, dim, _: dispatch(special.softmax, a, dim),
    "log_softmax": lambda a, dim, _: dispatch(special.log_softmax, a, dim),
    "logsumexp": lambda a, dim, keep=False: dispatch(special.logsumexp, a, dim, keepdims=keep),
    **dict.fromkeys(("mm", "bmm", "mv", "dot"), np.matmul),
    "addmm": lambda c, a, b, beta=1, alpha=1: beta * c + alpha * (a @ b),
    **{"view": shapes.reshape, "permute": shapes.transpose, "t": shapes.transpose},
    **{"squeeze": shapes.squeeze, "unsqueeze": shapes.expand_dims, "expand": _expand},
    **{"cat": shapes.concatenate, "full": shapes.full, "full_like": shapes.full_like},
    **{"scalar_tensor": as_array, "empty": lambda sizes: shapes.full(sizes, Array(UNDEFINED))},
    "empty_permuted": lambda sizes, _: shapes.full(sizes, Array(UNDEFINED)),
    "arange": lambda start, end, step=1: shapes.arange(end - start) * step + start,
    "copy": lambda a, new, *_: shapes.full_like(a, new),
    "select": lambda a, dim, k: a[_along(a, dim, k)],
    "slice": lambda a, *rest: a[_along(a, *_slice(*rest))],
    "select_scatter": lambda a, new, dim, k: shapes.replaced(a, _along(a, dim, k), new),
    "slice_scatter": lambda a, new, *rest: shapes.replaced(a, _along(a, *_slice(*rest)), new),
    **{"sym_size": lambda a, dim: a.shape[dim], "sym_numel": np.size},
    "linalg_inv_ex": lambda a, **_: (linear.inv(a),),
    "linalg_solve_ex": lambda a, b: (linear.solve(a, b),),
    "linalg_slogdet": linear.slogdet,
    "linalg_det": lambda a: (linear.det(a),),
    "linalg_cholesky_ex": lambda a, upper=False, **_: (linear.cholesky(a, not upper),),
    "cholesky_solve": _cholesky_solve,
}
