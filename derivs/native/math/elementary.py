"""The elementary functions on vectors: within 4 ulp, and as NumPy has them at the special values.

Each reduces its argument to a short interval and sums a polynomial there. Both sides of every
choice are computed, so only the sine and cosine of a huge angle take a branch.
"""

import math
from collections.abc import Callable
from functools import partial

from derivs.native.llvm.vectors import (
    ROUNDER,
    Vector,
    at_least,
    at_most,
    copysign,
    exact_product,
    exact_sum,
    fma,
    nearest,
    polynomial,
    power_of_two,
    rarely,
    scale,
    split,
    sqrt,
    where,
)
from derivs.native.math import coefficients as c

INF, NAN, LN2 = math.inf, math.nan, math.log(2)


def _exp_parts(x: Vector, correction: Vector | None = None) -> tuple[Vector, Vector]:
    """q and a whole k, with exp(x + correction) = (1 + q)·2^k."""
    bounded = at_least(at_most(x, 1000), -1000)
    return _reduced(bounded, None if correction is None else where(abs(x) < 1000, correction, 0))


def _reduced(x: Vector, correction: Vector | None = None) -> tuple[Vector, Vector]:
    """Likewise, for x within ±1000."""
    k = fma(x, 1 / LN2, ROUNDER) - ROUNDER
    r = fma(k, -c.LN2[1], fma(k, -c.LN2[0], x))
    if correction is not None:
        r = r + correction
    return fma(r * r, polynomial(r, c.EXP), r), k


def exp(x: Vector) -> Vector:
    q, k = _exp_parts(x)
    return scale(1 + q, k)


def exp_of_sum(x: Vector, correction: Vector, factor: Vector | float = 1.0) -> Vector:
    """factor·exp(x + correction), for a correction that is too small to add to x."""
    q, k = _exp_parts(x, correction)
    return scale(fma(q, factor, factor), k)


def _plus(q: Vector, k: Vector, one: float) -> Vector:
    """(1 + q)·2^k ± 1, for k up to 1023."""
    power = power_of_two(at_least(k, -100))
    return fma(power, q, power + one)


def expm1(x: Vector) -> Vector:
    return copysign(where(x > 700, exp(x), _plus(*_exp_parts(x), -1)), x)


def _falling(x: Vector) -> tuple[Vector, Vector]:
    """The parts of exp(-|x|). The sinh and the cosh of one x share them, and one division."""
    return _reduced(at_least(-abs(x), -1000))


def _half_exp(x: Vector) -> Vector:
    """exp(|x|)/2. Written as 1 - q/(1 + q), the reciprocal damps the rounding of 1 + q."""
    q, k = _falling(x)
    return scale(fma(q, -1 / (1 + q), 1), -1 - k)


def sinh(x: Vector) -> Vector:
    fallen = _plus(*_falling(x), -1)
    return copysign(fma(fallen, _half_exp(x), 0.5 * fallen), x)


def cosh(x: Vector) -> Vector:
    return _half_exp(x) + fma(_plus(*_falling(x), -1), 0.5, 0.5)


def _decay(x: Vector) -> Vector:
    """-2|x|, in the instructions of a graph's own -2*abs(x), whose exponential is then shared."""
    return -x.lanes.binary("fmul contract", 2, abs(x))


def _tanh_of_size(x: Vector) -> Vector:
    parts = _exp_parts(_decay(x))
    return -_plus(*parts, -1) / _plus(*parts, 1)


def tanh(x: Vector) -> Vector:
    return copysign(_tanh_of_size(x), x)


def sech2(x: Vector) -> Vector:
    """1/cosh² x, from what tanh x has computed."""
    doubled = 1 + _tanh_of_size(x)
    return exp(_decay(x)) * (doubled * doubled)


def _log_parts(mantissa: Vector, exponent: Vector) -> tuple[Vector, Vector]:
    """f and e, with the same number as (1 + f)·2^e and 1 + f between √½ and √2."""
    high = mantissa > math.sqrt(2)
    return where(high, 0.5 * mantissa, mantissa) - 1, where(high, exponent + 1, exponent)


def _log_near_one(f: Vector) -> Vector:
    """log(1 + f) = 2 atanh(s), arranged so that the rounding of s hardly counts."""
    s = f / (2 + f)
    return fma(s, fma(s * s, polynomial(s * s, c.LOG), -f), f)


def log_of_parts(mantissa: Vector, exponent: Vector) -> Vector:
    f, e = _log_parts(mantissa, exponent)
    return fma(e, LN2, _log_near_one(f))


def log(x: Vector) -> Vector:
    return log_of_parts(*split(x))


def log2(x: Vector) -> Vector:
    f, e = _log_parts(*split(x))
    return fma(_log_near_one(f), 1 / LN2, e)


def log10(x: Vector) -> Vector:
    f, e = _log_parts(*split(x))
    return fma(e, math.log10(2), _log_near_one(f) * math.log10(math.e))


def log1p(x: Vector) -> Vector:
    """What 1 + x loses goes back into the mantissa less one, which has room for it."""
    u = 1 + x
    f, e = _log_parts(*split(u))
    lost = scale(x - (u - 1), -e)
    return copysign(fma(e, LN2, _log_near_one(f + where(lost.is_nan(), 0, lost))), x)


def _long_log(x: Vector) -> tuple[Vector, Vector]:
    """log x to about 64 bits, as a float and its error: e·log 2 + 2s + 2s³/3 + ..."""
    f, e = _log_parts(*split(x))
    below = 2 + f
    s = f / below
    back, back_error = exact_product(s, below)
    s_error = ((f - back) - back_error - s * (f - (below - 2))) / below
    square, square_error = exact_product(s, s)
    cube, cube_error = exact_product(square, s)
    third, third_error = exact_product(cube, c.TWO_THIRDS[0])
    third_error = fma(fma(square_error, s, cube_error), c.TWO_THIRDS[0], third_error)
    rest = fma(cube, fma(square, polynomial(square, c.POW), c.TWO_THIRDS[1]), third_error)
    rest = fma(s_error, fma(square, fma(square, 2, 2), 2), rest)
    first, first_error = exact_sum(e * c.LN2[0], 2 * s)
    second, second_error = exact_sum(first, third)
    rest = fma(e, c.LN2[1], rest) + (first_error + second_error)
    total = second + rest
    return where(e.is_finite(), total, e), rest - (total - second)


def power(x: Vector, y: Vector) -> Vector:
    logarithm, error = _long_log(abs(x))
    product, product_error = exact_product(y, logarithm)
    size = exp_of_sum(product, fma(y, error, product_error))
    size = where(y.equals(0) | (abs(x).equals(1) & ~y.is_nan()) | x.equals(1), 1, size)
    whole = nearest(y).equals(y)
    odd = whole & ~nearest(0.5 * y).equals(0.5 * y)
    return where((x < 0) & (x > -INF) & ~whole, NAN, where(odd, copysign(size, x), size))


def cbrt(x: Vector) -> Vector:
    rough = exp(log(abs(x)) * (1 / 3))
    root = fma(abs(x) / (rough * rough) - rough, 1 / 3, rough)
    return where(root.is_nan(), x, copysign(root, x))


def hypot(x: Vector, y: Vector) -> Vector:
    larger = at_least(abs(x), abs(y))
    unit = where(larger > 2.0**500, 2.0**-600, where(larger < 2.0**-500, 2.0**600, 1))
    a, b = x * unit, y * unit
    return where(abs(x).equals(INF) | abs(y).equals(INF), INF, sqrt(fma(a, a, b * b)) / unit)


def asinh(x: Vector) -> Vector:
    """log u for u = |x| + √(1 + x²), and a step of Newton's method on u² - 2|x|u = 1.

    The derivative shares the root and its reciprocal.
    """
    a, root = abs(x), sqrt(x.lanes.vector(1.0) + x * x)
    f = (u := a + root) - 1
    half_residual = fma(f, fma(f, 0.5, -a), f - a)
    usual = fma(half_residual, fma(a, 1 / root, -1), log(u))
    return copysign(
        rarely(a > 2.0**20, partial(x.lanes.outlined, "far_asinh", _far_asinh, a), usual), x
    )


def _far_asinh(x: Vector) -> Vector:
    return log(x) + (LN2 + 0.25 / (x * x))


def acosh(x: Vector) -> Vector:
    t, huge = x - 1, x > 2.0**60
    logarithm = log1p(where(huge, x, t + sqrt(fma(t, t, 2 * t))))
    return where(x < 1, NAN, logarithm + where(huge, LN2, 0))


def atanh(x: Vector) -> Vector:
    return copysign(0.5 * log1p(2 * abs(x) / (1 - abs(x))), x)


def _quadrant(x: Vector) -> tuple[Vector, Vector, Vector]:
    """sin r, cos r and k, with x = k·π/2 + r. The number k stands in the lowest bits."""
    bits = fma(x, 2 / math.pi, ROUNDER)
    r = x
    for piece in c.HALF_PI if x.has_fma else c.HALF_PI_SHORT:
        r = fma(bits - ROUNDER, -piece, r)
    z = r * r
    return fma(r * z, polynomial(z, c.SIN), r), fma(z, polynomial(z, c.COS), 1), bits


def _turned(sine: Vector, cosine: Vector, bits: Vector) -> Vector:
    """sin(r + k·π/2)."""
    odd = bits.bitwise("shl", 63).sign_bit()
    return where(odd, cosine, sine).bitwise("xor", bits.bitwise("and", 2).bitwise("shl", 62))


def _periodic(x: Vector, exact: Callable[[Vector], Vector], usual: Vector) -> Vector:
    """The C library reduces the angles that are too large for our pieces of π."""
    huge = abs(x) > (2.0**36 if x.has_fma else 2.0**20)
    return rarely(huge, partial(x.lanes.outlined, exact.__name__, exact, x), usual)


def _library_sin(x: Vector) -> Vector:
    return x.lanes.intrinsic("sin", x)


def _library_cos(x: Vector) -> Vector:
    return x.lanes.intrinsic("cos", x)


def sin(x: Vector) -> Vector:
    return _periodic(x, _library_sin, where(x.equals(0), x, _turned(*_quadrant(x))))


def cos(x: Vector) -> Vector:
    sine, cosine, bits = _quadrant(x)
    return _periodic(x, _library_cos, _turned(sine, cosine, bits + 1))


def tan(x: Vector) -> Vector:
    return sin(x) / cos(x)


def _small_asin(x: Vector) -> Vector:
    """asin |x| up to 1/2, and beyond it asin √((1 - |x|)/2), which is half of acos |x|."""
    near = abs(x) <= 0.5
    z = where(near, x * x, fma(abs(x), -0.5, 0.5))
    s = where(near, abs(x), sqrt(z))
    return fma(s * z, polynomial(z, c.ASIN), s)


def asin(x: Vector) -> Vector:
    angle = _small_asin(x)
    return copysign(where(abs(x) <= 0.5, angle, fma(angle, -2, math.pi / 2)), x)


def acos(x: Vector) -> Vector:
    angle = copysign(_small_asin(x), x)
    return where(abs(x) <= 0.5, math.pi / 2 - angle, fma(angle, 2, where(x < 0, math.pi, 0)))


def atan(x: Vector) -> Vector:
    a = abs(x)
    low, high = a < math.sqrt(2) - 1, a > math.sqrt(2) + 1
    t = where(low, a, where(high, -1, a - 1)) / where(low, 1, where(high, a, a + 1))
    turns = where(low, 0, where(high, 1, 0.5))
    rest = fma(t * (t * t), polynomial(t * t, c.ATAN), turns * c.HALF_PI[1]) + t
    return copysign(fma(turns, c.HALF_PI[0], rest), x)


def atan2(y: Vector, x: Vector) -> Vector:
    ratio = where(abs(y).equals(abs(x)), where(y.equals(0), 0, 1), abs(y) / abs(x))
    angle = atan(ratio)
    return copysign(where(x.sign_bit(), math.pi - angle, angle), y)


def maximum(a: Vector, b: Vector) -> Vector:
    return where(b.is_nan(), b, at_least(a, b))


def minimum(a: Vector, b: Vector) -> Vector:
    return where(b.is_nan(), b, at_most(a, b))


def sign(x: Vector) -> Vector:
    return where(x > 0, 1, where(x < 0, -1, abs(x)))
