"""The special functions that likelihoods lean on, on vectors, and SciPy's routines for the rest."""

import ctypes
import math
import re
from collections.abc import Callable
from functools import partial, reduce
from typing import Any

from derivs.native.llvm.ir import integer
from derivs.native.llvm.vectors import (
    Vector,
    at_most,
    by_lane,
    copysign,
    exact_product,
    fma,
    nearest,
    polynomial,
    rarely,
    where,
)
from derivs.native.math import coefficients as c
from derivs.native.math.elementary import INF, NAN, exp_of_sum, log, sin

# From here on, the asymptotic series of log Γ has converged within STIRLING_TERMS.
STIRLING_FROM, STIRLING_TERMS = 8.5, 8


def _erfcx_of_size(size: Vector) -> Vector:
    """1/(√π (x + P/Q)), in which the rounding of P and Q fades as x grows."""
    near = at_most(size, 2.0**28)
    # Scaled so that x·Q cannot overflow.
    p, q = (polynomial(near, [a * 2.0**-300 for a in own]) for own in (c.ERFCX_P, c.ERFCX_Q))
    return q * c.ERFCX_P[0] / fma(size, q, p)


def _gaussian(x: Vector, rate: float, factor: Vector | float) -> Vector:
    """factor·exp(rate·x²), without the rounding of the square, which the tails would magnify."""
    return exp_of_sum(*exact_product(x, rate * x), factor)


def erfcx(x: Vector) -> Vector:
    mirrored = _erfcx_of_size(abs(x))
    return rarely(x < 0, lambda: _gaussian(x, 1, 2) - mirrored, mirrored)


def erfc(x: Vector) -> Vector:
    tail = _gaussian(x, -1, _erfcx_of_size(abs(x)))
    return where(x < 0, 2 - tail, where(x.equals(0), 1, tail))


def erf(x: Vector) -> Vector:
    far = copysign(1 - _gaussian(x, -1, _erfcx_of_size(abs(x))), x)
    return where(abs(x) < 1, fma(x, polynomial(x * x, c.ERF), x), far)


def normal_cdf(x: Vector) -> Vector:
    tail = _gaussian(x, -0.5, 0.5 * _erfcx_of_size(abs(x) * math.sqrt(0.5)))
    return where(x > 0, 1 - tail, where(x.equals(0), 0.5, tail))


def loggamma(x: Vector) -> Vector:
    """log Γ(x), and NaN below 0. A small x steps to 2 + z, by Γ(x + 1) = x Γ(x)."""
    whole = nearest(x)
    z = x - whole
    steps = where(whole < 1, x * (x + 1), where(whole < 2, x, 1))
    for k in range(2, int(STIRLING_FROM)):
        steps = where(whole > k, steps * (z + k), steps)
    small = x < STIRLING_FROM
    logarithm = log(where(small, steps, x))
    near = fma(z, polynomial(z, c.LOGGAMMA), where(whole < 2, -logarithm, logarithm))
    series = [b / (2 * k * (2 * k - 1)) for k, b in enumerate(c.BERNOULLI[:STIRLING_TERMS], 1)]
    inverse = 1 / x
    rest = fma(inverse, polynomial(inverse * inverse, series), (math.log(math.tau) - 1) / 2)
    return where(x < 0, NAN, where(small, near, fma(x - 0.5, logarithm - 1, rest)))


def lgamma(x: Vector) -> Vector:
    """log |Γ(x)|."""
    return rarely(x < 0, partial(scipy_routine("gammaln"), x), loggamma(x))


def polygamma(order: int, x: Vector) -> Vector:
    def reflected(x: Vector) -> Vector:
        """ψ(x) = ψ(1 - x) - π cot πx, differentiated `order` times."""
        offset = x - nearest(x)
        # Near a half, the cotangent is small, and accurate only as a tangent.
        cotangent = sin(math.pi * (0.5 - abs(offset))) / sin(math.pi * offset)
        pole = math.pi ** (order + 1) * polynomial(cotangent, _cotangent_derivative(order))
        value = (-1) ** order * _positive_polygamma(order, 1 - x) - pole
        return where(offset.equals(0), INF if order % 2 else NAN, value)

    negative = partial(x.lanes.outlined, f"reflected{order}", reflected, x)
    return rarely(x < 0, negative, _positive_polygamma(order, x))


def digamma(x: Vector) -> Vector:
    return polygamma(0, x)


def _cotangent_derivative(order: int) -> list[float]:
    """The polynomial in cot u that is its derivative of that order: cot' = -1 - cot²."""
    terms = [0.0, 1.0]
    for _ in range(order):
        slope = [k * term for k, term in enumerate(terms)][1:]
        terms = [-a - b for a, b in zip([*slope, 0, 0], [0, 0, *slope], strict=True)]
    return terms


def _positive_polygamma(order: int, x: Vector) -> Vector:
    """Step up to where the asymptotic series holds, by ψ(x + 1) = ψ(x) + 1/x."""
    steps, terms = 10 + 2 * (order // 2), STIRLING_TERMS + min(order, 4)
    small = x < steps
    passed = where(small, _sum_of_inverse_powers(at_most(x, steps), steps, order + 1), 0)
    y = where(small, x + steps, x)
    inverse = 1 / y
    series = [
        b * (math.factorial(2 * k + order - 1) / math.factorial(2 * k))
        for k, b in enumerate(c.BERNOULLI[:terms], 1)
    ]
    size = float(math.factorial(order))
    tail = inverse * fma(inverse, polynomial(inverse * inverse, series), size / 2)
    if order:
        far = whole_power(inverse, order) * (tail + size / order)
        return (-1) ** (order + 1) * fma(passed, size, far)
    z = x - c.DIGAMMA_ROOT[0] - c.DIGAMMA_ROOT[1]
    return where(abs(z) < 1 / 16, z * polynomial(z, c.DIGAMMA), log(y) - tail - passed)


def _sum_of_inverse_powers(x: Vector, count: int, exponent: int) -> Vector:
    """Σ (x + k)^-exponent. Terms share a denominator, as many as cannot overflow it."""
    together = count if exponent < 8 else 1
    fractions = []
    for last in range(count - 1, -1, -together):
        above, below = x.lanes.vector(1.0), whole_power(x + last, exponent)
        for k in range(last - 1, last - together, -1):
            term = whole_power(x + k, exponent)
            above, below = fma(above, term, below), below * term
        fractions.append(above / below)
    return reduce(Vector.__add__, fractions)


def whole_power(x: Vector, exponent: int) -> Vector:
    if exponent == 1:
        return x
    half = whole_power(x, exponent // 2)
    return half * half * x if exponent % 2 else half * half


def scipy_routine(name: str) -> Callable[..., Vector]:
    """The function of scipy.special, called lane by lane through its C interface."""

    def call(*args: Vector) -> Vector:
        address, function = integer(_scipy_address(name, len(args))), args[0].lanes.function
        return by_lane(lambda *a: function.call_address(address, "double", *a, "i32 0"), *args)

    return lambda *args: args[0].lanes.outlined(f"scipy.{name}", call, *args)


def _scipy_address(name: str, arity: int) -> int:
    from scipy import LowLevelCallable
    from scipy.special import cython_special

    signature = f"double ({'double, ' * arity}int __pyx_skip_dispatch)"
    # Cython exports one function for each type of argument, under a numbered name.
    exported: list[str] = vars(cython_special)["__pyx_capi__"]
    variants = (v for v in exported if re.fullmatch(rf"(__pyx_fuse_[\d_]+)?{name}", v))
    routines = (LowLevelCallable.from_cython(cython_special, variant) for variant in variants)
    return address_of(next(routine for routine in routines if routine.signature == signature))


def address_of(routine: Any) -> int:
    """That of a `scipy.LowLevelCallable`."""
    prototype = ctypes.PYFUNCTYPE(ctypes.c_void_p, ctypes.py_object, ctypes.c_char_p)
    get_pointer = prototype(("PyCapsule_GetPointer", ctypes.pythonapi))
    return int(get_pointer(routine.function, routine.signature.encode()))
