"""The peers of the kernel benchmarks, all made from one closed form that is written by hand.

A closed form is `terms(m, *columns, *parameters)`: one sample's outputs, in the functions of `m`.
It runs as it is in NumPy and JAX. For Numba and C it is copied, line by line, into a loop.
"""

import ctypes
import math
import shutil
import subprocess
import tempfile
from functools import cache, partial
from pathlib import Path
from types import SimpleNamespace

import jax
import jax.numpy as jnp
import jax.scipy.special
import numba
import numpy as np
import scipy.special
import sympy

jax.config.update("jax_enable_x64", True)

COMMON = ("sqrt", "exp", "log", "sin", "cos", "tanh", "asin", "log1p")


def functions(arrays, special):
    named = {name: getattr(arrays, name) for name in COMMON}
    more = {"erfc": special.erfc, "lgamma": special.gammaln, "digamma": special.digamma}
    return SimpleNamespace(**named, **more)


NUMPY, JAX = functions(np, scipy.special), functions(jnp, jax.scipy.special)


@numba.njit(fastmath=True, error_model="numpy")
def digamma(x):
    """Numba has none. This is the usual recurrence and series."""
    passed = 0.0
    while x < 10:
        passed, x = passed + 1 / x, x + 1
    z = 1 / (x * x)
    series = z * (1 / 12 - z * (1 / 120 - z * (1 / 252 - z * (1 / 240 - z / 132))))
    return math.log(x) - 0.5 / x - series - passed


class Lines:
    """Records arithmetic as assignments that Python and C read alike, before the loop or inside."""

    def __init__(self):
        self.before, self.inside = [], []

    def note(self, template, *args, varies=False):
        varies = varies or any(getattr(a, "varies", False) for a in args)
        name = Name(self, f"t{len(self.before) + len(self.inside)}", varies)
        (self.inside if varies else self.before).append(f"{name} = {template.format(*args)}")
        return name

    def __getattr__(self, function):
        return partial(self.note, function + "({})")


class Name:
    def __init__(self, lines, text, varies):
        self.lines, self.text, self.varies = lines, text, varies

    def __str__(self):
        return self.text

    def __neg__(self):
        return self.lines.note("-{}", self)


for method, sign in {"add": "+", "sub": "-", "mul": "*", "truediv": "/"}.items():
    setattr(Name, f"__{method}__", lambda a, b, s=sign: a.lines.note(f"{{}} {s} {{}}", a, b))
    setattr(Name, f"__r{method}__", lambda a, b, s=sign: a.lines.note(f"{{}} {s} {{}}", b, a))


def record(terms, width, count):
    lines = Lines()
    samples = [lines.note(f"x{k}[i]", varies=True) for k in range(width)]
    return lines, terms(lines, *samples, *(lines.note(f"theta[{k}]") for k in range(count)))


@cache
def numba_loop(terms, width, count, summed, parallel):
    lines, outputs = record(terms, width, count)
    totals = [f"s{k}" for k in range(len(outputs))]
    ends = [f"{s} += {o}" for s, o in zip(totals, outputs, strict=True)]
    source = [
        f"def loop({''.join(f'x{k}, ' for k in range(width))}theta, out):",
        *(f"    {line}" for line in lines.before),
        *(f"    {s} = 0.0" for s in totals),
        "    for i in prange(len(x0)):",
        *(
            f"        {line}"
            for line in lines.inside + (ends if summed else [f"out[i] = {outputs[0]}"])
        ),
        *(f"    out[{k}] = {s} / len(x0)" for k, s in enumerate(totals) if summed),
    ]
    names = vars(math) | {"prange": numba.prange, "digamma": digamma}
    exec("\n".join(source), names)
    return numba.njit(names["loop"], fastmath=True, error_model="numpy", parallel=parallel), len(
        outputs
    )


@cache
def c_loop(terms, width, count, summed):
    lines, outputs = record(terms, width, count)
    each = range(len(outputs))
    ends = [f"s{k} += {outputs[k]};" for k in each] if summed else [f"out[i] = {outputs[0]};"]
    columns = "".join(f"const double *restrict x{k}, " for k in range(width))
    source = [
        "#include <math.h>",
        f"void loop({columns}const double *theta, double *restrict out, long n) {{",
        *(f"double {line};" for line in lines.before),
        *(f"double s{k} = 0;" for k in each),
        "for (long i = 0; i < n; i++) {",
        *(f"double {line};" for line in lines.inside),
        *ends,
        "}",
        *(f"out[{k}] = s{k} / n;" for k in each if summed),
        "}",
    ]
    # Merging sine and cosine into sincos would keep the loop from being vectorised.
    flags = ["-Ofast", "-march=native", "-mprefer-vector-width=512", "-fdisable-tree-sincos"]
    with tempfile.TemporaryDirectory() as folder:
        library = str(Path(folder) / "loop.so")
        command = ["gcc", *flags, "-fPIC", "-c", "-x", "c", "-", "-o", f"{library}.o"]
        subprocess.run(command, input="\n".join(source).encode(), capture_output=True, check=True)
        subprocess.run(["gcc", "-shared", f"{library}.o", "-o", library, "-lm"], check=True)
        return ctypes.CDLL(library).loop, len(outputs)


def with_numba(terms, columns, theta, summed, parallel):
    loop, outputs = numba_loop(terms, len(columns), len(theta), summed, parallel)

    def run():
        out = np.empty(outputs if summed else len(columns[0]))
        loop(*columns, theta, out)
        return out

    return run


def with_gcc(terms, columns, theta, summed):
    loop, outputs = c_loop(terms, len(columns), len(theta), summed)
    inputs, n = [a.ctypes for a in (*columns, theta)], len(columns[0])

    def run():
        out = np.empty(outputs if summed else n)
        loop(*inputs, out.ctypes, ctypes.c_long(n))
        return out

    return run


def finished(arrays, outputs, summed):
    return arrays.stack([arrays.mean(o) for o in outputs]) if summed else outputs[0]


def with_jax(function, columns, theta):
    """`function(columns, theta)`, compiled, with its arguments already on the device."""
    compiled, inputs = jax.jit(function), jax.device_put((columns, theta))
    return lambda: compiled(*inputs).block_until_ready()


def with_autodiff(value, columns, theta):
    def both(columns, theta):
        mean, gradient = jax.value_and_grad(value, 1)(columns, theta)
        return jnp.concatenate([mean[None], gradient])

    return with_jax(both, columns, theta)


@cache
def lambdified(terms, count):
    symbols = sympy.symbols(f"a:{count}", real=True)
    return sympy.lambdify(symbols, terms(sympy, *symbols), "numpy", cse=True)


def pip_peers(terms, columns, theta, summed=True, autodiff=True):
    """Calls that give the first output for each sample, or else the means of all outputs."""

    def closed(arrays, m, columns, theta):
        return finished(arrays, terms(m, *columns, *theta), summed)

    peers = {
        "NumPy": partial(closed, np, NUMPY, columns, theta.tolist()),
        "Numba": with_numba(terms, columns, theta, summed, False),
        "Numba parallel": with_numba(terms, columns, theta, summed, True),
        "JAX": with_jax(partial(closed, jnp, JAX), columns, theta),
    }
    if autodiff:
        peers["JAX autodiff"] = with_autodiff(
            lambda c, t: jnp.mean(terms(JAX, *c, *t)[0]), columns, theta
        )
    return peers


def with_lambdify(terms, columns, theta, summed):
    function, values = lambdified(terms, len(columns) + len(theta)), theta.tolist()
    return lambda: finished(np, function(*columns, *values), summed)


def traffic(m, *columns):
    return (sum(columns[1:], columns[0]),)


def yardsticks(terms, columns, theta, summed):
    """No pip peers: a C compiler on one thread, and loops that only move the same memory."""
    floors = {
        f"floor {k}": with_numba(traffic, columns, np.empty(0), summed, bool(k)) for k in (0, 1)
    }
    return floors | (
        {"gcc -Ofast": with_gcc(terms, columns, theta, summed)} if shutil.which("gcc") else {}
    )


def require_agreement(runners, expected):
    """Stop unless all give the same numbers."""
    for name, run in runners.items():
        np.testing.assert_allclose(run(), expected, rtol=1e-7, atol=1e-10, err_msg=name)
