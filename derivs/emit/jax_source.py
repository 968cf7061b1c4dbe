"""The JAX dialect of the Python printer. Its functions work under `jit`, `grad` and `vmap`."""

from derivs.emit.python_source import Dialect
from derivs.emit.recipes import scaled_bessel_i
from derivs.emit.statements import lacking
from derivs.formula.functions import FUNCTIONS, absolute, exp
from derivs.formula.graph import (
    CONDITIONS,
    SUMS,
    Node,
    all_of,
    is_integer,
    postorder,
    rewrite,
    with_args,
)

_HIGHEST_ORDER = 5
_SPECIAL = {"lgamma": "gammaln", **{name: name for name in ("erf", "erfc", "gamma", "polygamma")}}


def _call(node: Node) -> str:
    if node.op == "held":
        return "{np}.where({0}, {1}, _stop_gradient({1}))"
    if node.op in ("besseli", "besselie"):
        order = node.args[0]
        return f"{{special}}.i{abs(order.value)}{'e' * (node.op == 'besselie')}({{1}})"
    if node.op in _SPECIAL:
        return f"{{special}}.{_SPECIAL[node.op]}"
    name = FUNCTIONS[node.op].numpy
    return (
        name.replace("numpy", "{np}") if name.startswith("numpy") and node.op != "logaddexp" else ""
    )


def _low_order(node: Node) -> Node:
    """JAX has I of order 0 and 1. Their derivatives need the next few."""
    if node.op not in ("besseli", "besselie"):
        return node
    order, x = node.args
    if not is_integer(order) or abs(order.value) > _HIGHEST_ORDER:
        raise lacking(f"`besseli` of an order other than 0, 1, ..., {_HIGHEST_ORDER}", "jax")
    if abs(order.value) < 2:
        return node
    scaled = scaled_bessel_i(abs(int(order.value)), x)
    return scaled if node.op == "besselie" else scaled * exp(absolute(x))


def _with_safe_branches(root: Node) -> Node:
    """Stop the gradient where a value enters a branch that is not taken.

    There JAX multiplies 0 by the branch's slope, which gives NaN if the branch is undefined.
    """
    order = postorder(root)
    paths: dict[Node, tuple[Node, ...]] = {root: ()}
    for node in reversed(order):
        for i, arg in enumerate(node.args):
            path = () if node.op in SUMS else paths[node]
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
        if node.op == "symbol" or varies.intersection(node.args):
            varies.add(node)
        args = [new[a] for a in node.args]
        if node.op not in (*CONDITIONS, *SUMS):
            for i, arg in enumerate(node.args):
                tests = paths[node][len(paths[arg]) :]
                if tests and arg in varies and arg.op not in CONDITIONS:
                    args[i] = Node("held", (all_of(tests), args[i]))
        new[node] = with_args(node, args)
    return new[root]


JAX = Dialect(
    name="jax",
    alias="jnp",
    imports={
        "{np}.": "import jax.numpy as {np}",
        "_stop_gradient": "from jax.lax import stop_gradient as _stop_gradient",
        "{special}.": "from jax.scipy import special{as}",
    },
    float="{np}.result_type(1.0)",
    quiet="",
    call=_call,
    adapt=lambda root: _with_safe_branches(rewrite(root, _low_order)),
)
