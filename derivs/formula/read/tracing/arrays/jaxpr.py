"""Runs code written with `jax.numpy` on stand-ins, through its jaxpr at symbolic sizes."""

import os
import sys
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from functools import cache, partial
from itertools import accumulate
from types import FrameType
from typing import Any

import jax
import numpy as np
from jax.extend.core import Literal
from scipy import special

from derivs.formula.arrays.axes import opened, tabulated
from derivs.formula.arrays.subscripts import settled, tidied
from derivs.formula.graph import ONE, SAMPLES, ZERO, Node, postorder, replace_all, symbol
from derivs.formula.read.text import read_text
from derivs.formula.read.tracing.arrays import Call, linear, shapes, sums
from derivs.formula.read.tracing.arrays.array import Array, as_array, as_length
from derivs.formula.read.tracing.arrays.parts import in_sizes, whole_number
from derivs.formula.read.tracing.rebinding import LengthRebinder, rebound
from derivs.formula.read.tracing.tracer import dispatch, refuse
from derivs.formula.scope import Scope
from derivs.formula.write.text import to_text

_ENTRYWISE: dict[str, Callable[..., Any]] = {
    **{
        name: getattr(np, name)
        for name in (
            *("add", "exp", "exp2", "log", "log1p", "expm1", "sqrt", "cbrt", "square", "abs"),
            *("sign", "sin", "cos", "tan", "asin", "acos", "atan", "atan2", "sinh", "cosh"),
            *("tanh", "asinh", "acosh", "atanh", "pow", "copy", "real"),
        )
    },
    **{"add_any": np.add, "sub": np.subtract, "mul": np.multiply, "neg": np.negative},
    **{"max": np.maximum, "min": np.minimum, "stop_gradient": np.copy, "is_finite": np.isfinite},
    **{"lt": np.less, "le": np.less_equal, "gt": np.greater, "ge": np.greater_equal},
    **{"eq": np.equal, "ne": np.not_equal, "div": np.divide},
    **{"and": np.logical_and, "or": np.logical_or, "not": np.logical_not},
    **{"logistic": special.expit, "erf": special.erf, "erfc": special.erfc},
    **{"lgamma": special.gammaln, "digamma": special.digamma},
}
_REDUCTIONS: dict[str, Callable[..., Any]] = {
    "sum": np.sum,
    "prod": sums.prod,
    "max": sums.largest,
    "min": sums.least,
}
# JAX's own functions that are better known by name than by their steps, and their arities.
_NAMED: dict[tuple[str, int, int], Callable[..., Any]] = {
    ("logaddexp", 2, 1): np.logaddexp,
    ("solve", 2, 1): linear.solve,
    ("inv", 1, 1): linear.inv,
    ("det", 1, 1): linear.det,
    ("slogdet", 1, 2): linear.slogdet,
    # These drop their options; the real calls see to it that they did not matter.
    **{(name, 1, 1): partial(linear.cholesky, lower=True) for name in ("cholesky", "_cholesky")},
    ("_cho_solve", 2, 1): lambda factor, b: linear.cho_solve((factor, True), b),
    ("_diag", 1, 1): np.diag,
    ("diagonal", 1, 1): np.diagonal,
    ("xlogy", 2, 1): special.xlogy,
    ("_ndtr", 1, 1): special.ndtr,
    ("log_ndtr", 1, 1): special.log_ndtr,
}
# In bytes. Shorter ones overflow at sizes that occur.
_SHORTEST_INTEGER = 4
_JAX_FOLDER = os.path.dirname(jax.__file__) + os.sep
_LIBRARIES = ("jax", "jaxlib", "numpy", "opt_einsum", *sys.stdlib_module_names)

# A value that is worked out only if it is needed, since a jaxpr has many steps that are not.
Lazy = Callable[[], Any]


def with_jax(function: Callable[..., Any], given: Mapping[str, Array], call: Call) -> Any:
    inside = postorder(*(size for each in given.values() for size in each.sizes))
    sizes = {f"s{k}": n for k, n in enumerate(n for n in inside if n.op == "size" or n is SAMPLES)}
    spelled, scope = {n: symbol(name) for name, n in sizes.items()}, jax.export.SymbolicScope()

    def abstract(each: Array) -> Any:
        text = ", ".join(to_text(replace_all(size, spelled)) for size in each.sizes)
        return jax.ShapeDtypeStruct(jax.export.symbolic_shape(text, scope=scope), np.float64)

    copy = rebound(function, LengthRebinder())

    def whole(*values: Any) -> Any:
        return jax.numpy.asarray(call(copy, dict(zip(given, values, strict=True))))

    with jax.enable_x64(True), _watching_sizes():
        closed = jax.make_jaxpr(whole)(*map(abstract, given.values()))
    [output] = _Interpreter(sizes).run(closed, [partial(as_array, x) for x in given.values()])
    return output()


@contextmanager
def _watching_sizes() -> Iterator[None]:
    """To JAX, `n == 7` and `n in {7}` are false for a symbolic size, so a branch is lost."""
    compared = []

    def watch(frame: FrameType, event: str, _: Any) -> None:
        if event == "call" and frame.f_code.co_name in ("__eq__", "__hash__") and frame.f_back:
            first, *rest = map(frame.f_locals.get, frame.f_code.co_varnames[:2])
            caller = frame.f_back
            while caller.f_back and caller.f_code.co_name == "__ne__":
                caller = caller.f_back
            is_ours = caller.f_globals.get("__name__", "").partition(".")[0] not in _LIBRARIES
            if is_ours and jax.export.is_symbolic_dim(first) and str(first) != str(*rest):
                compared.append(first)

    before = sys.getprofile()
    sys.setprofile(watch)
    try:
        yield
    finally:
        sys.setprofile(before)
    if compared:
        refuse("it branches on a size")


class _Interpreter:
    def __init__(self, sizes: Mapping[str, Node]) -> None:
        self.sizes = sizes

    def run(self, closed: Any, inputs: Sequence[Lazy]) -> list[Lazy]:
        jaxpr = closed.jaxpr
        constants: list[Lazy] = [partial(_constant, c) for c in closed.consts]
        known: dict[Any, Lazy] = dict(
            zip([*jaxpr.constvars, *jaxpr.invars], [*constants, *inputs], strict=True)
        )

        def read(atom: Any) -> Lazy:
            return partial(_constant, atom.val) if isinstance(atom, Literal) else known[atom]

        for step in jaxpr.eqns:
            known.update(
                zip(step.outvars, self._step(step, [*map(read, step.invars)]), strict=True)
            )
        return [*map(read, jaxpr.outvars)]

    def _step(self, step: Any, inputs: list[Lazy]) -> list[Lazy]:
        count, rule = len(step.outvars), partial(self._primitive, step)
        if step.primitive.name in ("jit", "pjit", "custom_jvp_call", "custom_vjp_call"):
            inner = step.params.get("jaxpr") or step.params["call_jaxpr"]
            name = step.params.get("name") or inner.jaxpr.debug_info.func_name
            is_own = (inner.jaxpr.debug_info.func_filename or "").startswith(_JAX_FOLDER)
            if not is_own or (name, len(inputs), count) not in _NAMED:
                return self.run(inner, inputs)
            rule = partial(_NAMED[name, len(inputs), count])
        results = cache(lambda: rule(*(value() for value in inputs)))
        is_list = count > 1 or step.primitive.name in ("split", "unstack")
        return [partial(lambda k: results()[k], k) for k in range(count)] if is_list else [results]

    def _size(self, dimension: Any) -> Node:
        node = read_text(str(dimension), Scope(dict.fromkeys(self.sizes, "size"))).node
        return tidied(replace_all(node, {symbol(x): size for x, size in self.sizes.items()}))

    def _primitive(self, step: Any, *args: Any) -> Any:
        name, options, result = step.primitive.name, step.params, step.outvars[0].aval
        sizes = tuple(map(self._size, result.shape))
        is_short = result.dtype.itemsize < _SHORTEST_INTEGER
        if result.dtype.kind in "iu" and (is_short or name in ("div", "and", "or", "not")):
            refuse("it does the arithmetic of whole numbers")
        if name in _ENTRYWISE:
            return dispatch(_ENTRYWISE[name], *args)
        match name, args:
            case "convert_element_type", [x]:
                if result.dtype.kind == "b":
                    return x != 0
                is_exact = step.invars[0].aval.dtype.kind in "bi"
                return shapes.same(x, float if is_exact else result.dtype)
            case "integer_pow", [x]:
                return x ** options["y"]
            case "rsqrt", [x]:
                return 1 / np.sqrt(x)
            case "polygamma", [order, x]:
                return dispatch(special.polygamma, int(opened(order.node)[1].value), x)
            case "select_n", [test, otherwise, then] if step.invars[0].aval.dtype == bool:
                return np.where(test, then, otherwise)
            case "broadcast_in_dim", [x]:
                places = zip(options["broadcast_dimensions"], x.sizes, strict=True)
                return shapes.rearranged(x, sizes, [None if s is ONE else k for k, s in places])
            case (("reshape" | "squeeze"), [x]) if name == "squeeze" or not options["dimensions"]:
                return shapes.reshape(x, sizes)
            case "transpose", [x]:
                return shapes.transpose(x, options["permutation"])
            case "dot_general", [a, b]:
                return _dot_general(a, b, *options["dimension_numbers"])
            case "concatenate", _:
                return shapes.concatenate(args, options["dimension"])
            case "stack", _:
                return shapes.stack(args, options["axis"])
            case "slice", [x] if not any(stride != 1 for stride in options["strides"] or ()):
                return x[_window(map(self._size, options["start_indices"]), sizes)]
            case "dynamic_slice", [x, *starts]:
                return x[_window(map(_position, starts), sizes)]
            case "dynamic_update_slice", [x, new, *starts]:
                return shapes.replaced(x, _window(map(_position, starts), new.sizes), new)
            case "gather", [x, starts] if len(starts.sizes) == 1:
                axes = options["dimension_numbers"]
                key = _block(x, starts, axes.start_index_map, axes.collapsed_slice_dims, sizes)
                return x[key]
            case (("scatter" | "scatter-add"), [x, starts, new]) if len(starts.sizes) == 1:
                axes = options["dimension_numbers"]
                moved, dropped = axes.scatter_dims_to_operand_dims, axes.inserted_window_dims
                key = _block(x, starts, moved, dropped, new.sizes)
                return shapes.replaced(x, key, new if name == "scatter" else x[key] + new)
            case "split", [x]:
                return _split(x, options["axis"], [*map(self._size, options["sizes"])])
            case "pad", [x, fill] if not any(inner for *_, inner in options["padding_config"]):
                key = _window((self._size(p[0]) for p in options["padding_config"]), x.sizes)
                return shapes.replaced(shapes.full(sizes, fill), key, x)
            case "iota", []:
                return Array(tabulated(sizes, lambda *at: at[options["dimension"]] - 1))
            case "dim_as_value", []:
                return as_array(as_length(self._size(options["dim"])))
            case "cumsum", [x] if not options["reverse"]:
                return sums.cumsum(x, options["axis"])
            case _, [x] if name.removeprefix("reduce_") in _REDUCTIONS:
                return _REDUCTIONS[name.removeprefix("reduce_")](x, options["axes"])
        return refuse(f"its jaxpr holds `{name}`, which derivs does not know")


def _constant(value: Any) -> Array:
    return as_array(np.asarray(value))


def _position(start: Array) -> Node:
    """JAX wraps a negative position round, by a test that the sizes settle."""
    return whole_number(Array(settled(in_sizes(start.node))))


def _block(
    x: Array, starts: Array, moved: Sequence[int], dropped: Sequence[int], sizes: Sequence[Node]
) -> tuple[Any, ...]:
    """The key for a block of these sizes, which starts at 0 but along the `moved` axes."""
    first, lengths = dict(zip(moved, map(_position, starts), strict=True)), iter(sizes)
    pairs = ((k, first.get(k, ZERO)) for k in range(len(x.sizes)))
    return tuple(a if k in dropped else slice(a, tidied(a + next(lengths))) for k, a in pairs)


def _window(starts: Iterable[Node], sizes: Sequence[Node]) -> tuple[slice, ...]:
    return tuple(slice(a, tidied(a + size)) for a, size in zip(starts, sizes, strict=True))


def _split(x: Array, axis: int, sizes: Sequence[Node]) -> list[Array]:
    parts = _window(accumulate(sizes[:-1], initial=ZERO), sizes)
    return [x[(slice(None),) * axis + (part,)] for part in parts]


def _dot_general(a: Array, b: Array, summed: Any, batch: Any) -> Array:
    left, right = ([(side, k) for k in range(len(x.sizes))] for side, x in enumerate((a, b)))
    for i, j in (*zip(*summed, strict=True), *zip(*batch, strict=True)):
        right[j] = left[i]
    own = [label for label in left + right if (label in left) != (label in right)]
    return sums.contracted([a, b], [left, right], [*(left[k] for k in batch[0]), *own])
