"""Derive the polynomials of the native functions, and write derivs/native/coefficients.py.

Each polynomial interpolates its function at Chebyshev points, which is within a small factor of the
best approximation. Its degree is the lowest that meets its tolerance, an absolute error chosen so
that it adds a small part of an ulp to the function that uses it.
"""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import mpmath as mp

DIGITS = 50
OUTPUT = Path(__file__).parents[1] / "derivs" / "native" / "math" / "coefficients.py"
HEADER = '''"""Coefficients, lowest degree first. Written by scripts/coefficients.py."""
'''


@dataclass(frozen=True)
class Approximation:
    name: str
    meaning: str
    function: Callable[[mp.mpf], mp.mpf]
    low: float
    high: float
    tolerance: float


def after_linear_term(odd: Callable[[mp.mpf], mp.mpf]) -> Callable[[mp.mpf], mp.mpf]:
    return lambda z: (odd(mp.sqrt(z)) / mp.sqrt(z) - 1) / z


def approximations() -> list[Approximation]:
    atanh, root = after_linear_term(mp.atanh), mp.findroot(mp.digamma, 1.46)
    # The intervals are a little wider than the reductions need, to allow for their rounding.
    rows = [
        (
            "EXP",
            "(exp(r) - 1 - r) / r²",
            lambda r: (mp.expm1(r) - r) / r**2,
            -0.3466,
            0.3467,
            1e-16,
        ),
        ("LOG", "2 (atanh(s) - s) / s³, in s²", lambda z: 2 * atanh(z), 0, 0.02944, 1e-15),
        (
            "POW",
            "2 (atanh(s) - s - s³/3) / s⁵, in s²",
            lambda z: (6 * atanh(z) - 2) / (3 * z),
            0,
            0.02944,
            2e-17,
        ),
        ("SIN", "(sin(r) - r) / r³, in r²", after_linear_term(mp.sin), 0, 0.617, 3e-17),
        (
            "COS",
            "(cos(r) - 1) / r², in r²",
            lambda z: (mp.cos(mp.sqrt(z)) - 1) / z,
            0,
            0.617,
            1e-17,
        ),
        ("ASIN", "(asin(x) - x) / x³, in x²", after_linear_term(mp.asin), 0, 0.25, 5e-17),
        ("ATAN", "(atan(x) - x) / x³, in x²", after_linear_term(mp.atan), 0, 0.1716, 1e-16),
        (
            "ERF",
            "erf(x) / x - 1, in x²",
            lambda z: mp.erf(mp.sqrt(z)) / mp.sqrt(z) - 1,
            0,
            1,
            2e-17,
        ),
        ("LOGGAMMA", "log Γ(2 + z) / z", lambda z: mp.loggamma(2 + z) / z, -0.5, 0.5001, 2e-17),
        (
            "DIGAMMA",
            "ψ(x₀ + z) / z, where ψ(x₀) = 0",
            lambda z: mp.digamma(root + z) / z,
            -0.0626,
            0.0625,
            1e-16,
        ),
    ]
    return [Approximation(*row) for row in rows]


def coefficients(wanted: Approximation) -> list[float]:
    middle, half = mp.mpf(wanted.low + wanted.high) / 2, mp.mpf(wanted.high - wanted.low) / 2
    checks = [middle + half * mp.cospi(mp.mpf(k + 0.25) / 100) for k in range(100)]
    values = [wanted.function(x) for x in checks]
    for count in range(3, 40):
        points = [middle + half * mp.cospi(mp.mpf(k + 0.5) / count) for k in range(count)]
        fitted = interpolate(points, [wanted.function(x) for x in points])
        errors = (abs(evaluate(fitted, x) - y) for x, y in zip(checks, values, strict=True))
        if all(error < wanted.tolerance for error in errors):
            return [float(c) for c in fitted]
    raise ArithmeticError(f"no polynomial meets the tolerance of {wanted.name}")


def evaluate(polynomial: list[mp.mpf], x: mp.mpf) -> mp.mpf:
    return mp.fsum(c * x**k for k, c in enumerate(polynomial))


def interpolate(points: list[mp.mpf], values: list[mp.mpf]) -> list[mp.mpf]:
    """Newton's divided differences, then multiplied out."""
    c, n = list(values), len(points)
    for order in range(1, n):
        for i in range(n - 1, order - 1, -1):
            c[i] = (c[i] - c[i - 1]) / (points[i] - points[i - order])
    for order in range(n - 2, -1, -1):
        for i in range(order, n - 1):
            c[i] -= points[order] * c[i + 1]
    return c


def erfcx_fraction(degree: int = 10) -> tuple[list[float], list[float]]:
    """P and Q, with erfcx(x) = 1/(√π (x + P/Q)) for x from 0 up, within a relative 5e-17.

    They interpolate at 0, and at Chebyshev points in (x - 2.6)/(x + 2.6).
    """
    first = 1 / mp.sqrt(mp.pi)
    points = [2.6 * mp.tan(mp.pi * k / (4 * degree + 2)) ** 2 for k in range(1, 2 * degree)]
    values = [first / (mp.exp(x * x) * mp.erfc(x)) - x for x in points]
    rows = [
        [x**k for k in range(1, degree)] + [-y * x**k for k in range(1, degree + 1)]
        for x, y in zip(points, values, strict=True)
    ]
    found = [*map(float, mp.lu_solve(rows, [y - first for y in values]))]
    return [float(first), *found[: degree - 1]], [1.0, *found[degree - 1 :]]


def pieces(value: mp.mpf, *bits: int) -> list[float]:
    """Floats of so many bits each, that add up to `value`."""
    parts = []
    for precision in bits:
        with mp.workprec(precision):
            parts.append(float(+value))
        value -= parts[-1]
    return parts


def source() -> str:
    with mp.workdps(DIGITS):
        tables = [
            (a.name, f"{a.meaning}, from {a.low} to {a.high}", coefficients(a))
            for a in approximations()
        ]
        # Stirling's series needs these, and its derivatives a few more.
        bernoulli = [float(mp.bernoulli(2 * k)) for k in range(1, 13)]
        above, below = erfcx_fraction()
        tables += [
            ("ERFCX_P", "P, where erfcx(x) = 1/(√π (x + P/Q)) from 0 up", above),
            ("ERFCX_Q", "Q", below),
            ("BERNOULLI", "B₂, B₄, ...", bernoulli),
            (
                "LN2",
                "log 2, in pieces; the first times an exponent is exact",
                pieces(mp.log(2), 40, 53),
            ),
            ("HALF_PI", "π/2, in pieces", pieces(mp.pi / 2, 53, 53, 53)),
            (
                "HALF_PI_SHORT",
                "π/2, in pieces that stay exact times 2²⁰",
                pieces(mp.pi / 2, 33, 33, 33, 53),
            ),
            ("TWO_THIRDS", "2/3, in pieces", pieces(mp.mpf(2) / 3, 53, 53)),
            ("DIGAMMA_ROOT", "x₀, in pieces", pieces(mp.findroot(mp.digamma, 1.46), 53, 53)),
        ]
    return HEADER + "".join(
        f"\n# {meaning}\n{name} = (\n" + "".join(f"    {c!r},\n" for c in table) + ")\n"
        for name, meaning, table in tables
    )


if __name__ == "__main__":
    OUTPUT.write_text(source(), encoding="utf-8")
