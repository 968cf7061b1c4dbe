"""The JAX dialect of the Python printer. Its functions work under `jit`, `grad` and `vmap`."""

from derivs.emit import tensor_support
from derivs.emit.python import Dialect
from derivs.formula.functions import FUNCTIONS, absolute, exp
from derivs.formula.functions.bessel import LOW_ORDERS, scaled_bessel_i
from derivs.formula.graph import Node, all_of, postorder, rewrite, with_args
from derivs.formula.operations import CONDITIONS, SUMS

# JAX has no K, and no I of a general order. SciPy, which JAX needs anyway, has both.
_BESSEL = '''
def _bessel(name: str, order: Values, x: Values) -> Values:
    """SciPy's function of this name, with a derivative by x."""
    side = 1 if name.startswith("i") else -1

    @_jax.custom_jvp
    def call(order: Values, x: Values) -> Values:
        def on_host(order: Values, x: Values) -> Values:
            return getattr(_scipy, name)(order, x).astype(x.dtype)

        args = {np}.broadcast_arrays({np}.asarray(order, x.dtype), x)
        like = _jax.ShapeDtypeStruct(args[1].shape, x.dtype)
        return _jax.pure_callback(on_host, like, *args, vmap_method="broadcast_all")

    def rule(args: Values, moves: Values) -> Values:
        (order, x), value = args, call(*args)
        if not isinstance(moves[0], _jax.custom_derivatives.SymbolicZero):
            raise NotImplementedError("a Bessel function has no derivative by its order")
        slope = side * (call(order - 1, x) + call(order + 1, x)) / 2
        if name.endswith("e"):
            slope -= side * {np}.sign(x) * value
        return value, slope * moves[1]

    call.defjvp(rule, symbolic_zeros=True)
    return call(order, {np}.asarray(x, {float}))
'''
_ADDED = '''
def _added(term: Callable[..., Values], count: int, *args: Values) -> Values:
    """The sum of term(*args, k) for k from 0 to count - 1."""
    return _jax.vmap(lambda k: term(*args, k))({np}.arange(count, dtype={float})).sum(0)
'''

_NOT_ENTRYWISE = (*SUMS, "view")


def _call(node: Node) -> str:
    if node.op == "held":
        return "{np}.where({0}, {1}, _stop_gradient({1}))"
    function = FUNCTIONS[node.op]
    if function.jax:
        return f"{{special}}.{function.jax}" if function.jax.isidentifier() else function.jax
    has_twin = function.numpy.startswith("numpy") and not function.prefers_recipe
    return function.numpy.replace("numpy", "{np}") if has_twin else ""


def _low_order(node: Node) -> Node:
    """These stay in JAX. Its own `i1` would do, but for a wrong second derivative at 0."""
    if node.op not in ("besseli", "besselie") or node.args[0] not in LOW_ORDERS:
        return node
    order, x = node.args
    scaled = scaled_bessel_i(int(order.value), x)
    return scaled if node.op == "besselie" else scaled * exp(absolute(x))


def _with_safe_branches(root: Node) -> Node:
    """Stop the gradient where a value enters a branch that is not taken.

    There JAX multiplies 0 by the branch's slope, which gives NaN if the branch is undefined.
    """
    order = postorder(root)
    paths: dict[Node, tuple[Node, ...]] = {root: ()}
    for node in reversed(order):
        for i, arg in enumerate(node.args):
            path = () if node.op in _NOT_ENTRYWISE else paths[node]
            if node.op == "where" and i:
                path = (*path, node.args[0] if i == 1 else ~node.args[0])
            other = paths.setdefault(arg, path)
            common = next(
                (k for k, (a, b) in enumerate(zip(path, other, strict=False)) if a is not b),
                len(path),
            )
            paths[arg] = other[:common]
    new: dict[Node, Node] = {}
    varies: set[Node] = set()
    for node in order:
        if node.op in ("symbol", "view") or varies.intersection(node.args):
            varies.add(node)
        args = [new[a] for a in node.args]
        if node.op not in (*CONDITIONS, *_NOT_ENTRYWISE):
            for i, arg in enumerate(node.args):
                tests = paths[node][len(paths[arg]) :]
                if tests and arg in varies and arg.op not in CONDITIONS:
                    args[i] = Node("held", (all_of(tests), args[i]))
        new[node] = with_args(node, args)
    return new[root]


def _for_jax(root: Node) -> Node:
    return _with_safe_branches(rewrite(root, _low_order))


JAX = Dialect(
    alias="jnp",
    imports={
        "_jax.": "import jax as _jax",
        "{np}.": "import jax.numpy as {np}",
        "_stop_gradient": "from jax.lax import stop_gradient as _stop_gradient",
        "{special}.": "from jax.scipy import special{as}",
        "_scipy": "from scipy import special as _scipy",
    },
    support={"_added": _ADDED, **tensor_support.JAX, "_bessel": _BESSEL},
    float="{np}.result_type(1.0)",
    floats="{np}.asarray(x, {np}.result_type(1.0))",
    quiet="",
    call=_call,
    adapt=_for_jax,
    adapt_tensors=_for_jax,
)
