"""Vectors of floats that write LLVM text as arithmetic is done on them.

An algorithm written over `Vector` serves every target and width, one lane included. A vector may
span several registers: their instructions are interleaved, which hides the latency of each.
"""

from __future__ import annotations

import math
import struct
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import lru_cache, partial, reduce
from typing import TypeAlias

from derivs.native.llvm.ir import Function, type_of

Number: TypeAlias = "Vector | float"

# Adding this to a float rounds it to a whole number, which then stands in its lowest bits.
ROUNDER = 1.5 * 2.0**52
SMALLEST_NORMAL = 2.0**-1022


@lru_cache(maxsize=4096)
def _literal(kind: str, text: str, width: int) -> str:
    one = f"{kind} {text}"
    return one if width == 1 else f"<{width} x {kind}> <{', '.join([one] * width)}>"


@dataclass(frozen=True)
class Lanes:
    """Where vectors are written, and their shape: so many registers of `width` floats."""

    function: Function
    width: int = 1
    registers: int = 1

    def __len__(self) -> int:
        return self.width * self.registers

    def of(self, kind: str) -> str:
        return kind if self.width == 1 else f"<{self.width} x {kind}>"

    def vector(self, value: Number) -> Vector:
        if isinstance(value, Vector):
            return value
        literal = _literal("double", "0x" + struct.pack(">d", value).hex(), self.width)
        return Vector(self, (literal,) * self.registers)

    def mask(self, truth: bool) -> Mask:
        return Mask(self, (_literal("i1", str(int(truth)), self.width),) * self.registers)

    def positions(self) -> Vector:
        starts = range(0, len(self), self.width)
        rows = (", ".join(f"double {i + j}.0" for j in range(self.width)) for i in starts)
        return Vector(self, tuple(f"{self.of('double')} <{row}>" for row in rows))

    def spread(self, scalar: str) -> Vector:
        """One float in every lane."""
        if self.width > 1:
            kind, compute = self.of("double"), self.function.compute
            first = compute(f"insertelement {kind} undef, {scalar}, i32 0", kind)
            zeros = f"{self.of('i32')} zeroinitializer"
            scalar = compute(f"shufflevector {first}, {kind} undef, {zeros}", kind)
        return Vector(self, (scalar,) * self.registers)

    def load(self, pointer: str, index: str | int = 0) -> Vector:
        start, kind = self.function.offset(pointer, index), self.of("double")
        places = range(0, len(self), self.width)
        return Vector(self, tuple(self.function.load(start, i, kind) for i in places))

    def store(self, value: Number, pointer: str, index: str | int = 0) -> None:
        start = self.function.offset(pointer, index)
        for i, part in enumerate(self.vector(value).parts):
            self.function.store(part, start, i * self.width)

    def map(self, write: Callable[..., str], *args: Number | Mask) -> tuple[str, ...]:
        return tuple(
            map(write, *(a.parts if isinstance(a, Mask) else self.vector(a).parts for a in args))
        )

    def binary(self, op: str, a: Number, b: Number) -> Vector:
        return Vector(self, self.map(partial(self.function.binary, op), a, b))

    def compare(self, relation: str, a: Number, b: Number) -> Mask:
        write = partial(self.function.binary, f"fcmp {relation}", returns=self.of("i1"))
        return Mask(self, self.map(write, a, b))

    def intrinsic(self, name: str, *args: Number) -> Vector:
        name += ".f64" if self.width == 1 else f".v{self.width}f64"
        return Vector(
            self, self.map(partial(self.function.intrinsic, name, self.of("double")), *args)
        )

    def outlined(self, name: str, algorithm: Callable[..., Vector], *args: Vector) -> Vector:
        """`algorithm(*args)` as a call of a function, so that it is compiled only once."""
        module, kind = self.function.module, self.of("double")
        name = f"{name}.x{self.width}"
        if name not in module.functions:
            helper = module.define(name, kind, *[kind] * len(args), hot=True)
            result = algorithm(*(Vector(Lanes(helper, self.width), (a,)) for a in helper.args))
            helper.do(f"ret {result.parts[0]}")

        def call(*parts: str) -> str:
            return self.function.compute(f"call {kind} @{name}({', '.join(parts)})", kind)

        return Vector(self, self.map(call, *args))


@dataclass(frozen=True, eq=False)
class Mask:
    lanes: Lanes
    parts: tuple[str, ...]

    def _combine(self, op: str, other: Mask) -> Mask:
        return Mask(
            self.lanes, self.lanes.map(partial(self.lanes.function.binary, op), self, other)
        )

    def __and__(self, other: Mask) -> Mask:
        return self._combine("and", other)

    def __or__(self, other: Mask) -> Mask:
        return self._combine("or", other)

    def __invert__(self) -> Mask:
        return self._combine("xor", self.lanes.mask(True))

    def any(self) -> str:
        function, kind = self.lanes.function, f"i{self.lanes.width}"
        bits = function.cast(reduce(partial(function.binary, "or"), self.parts), kind)
        return function.test("ne", bits, f"{kind} 0")


@dataclass(frozen=True, eq=False)
class Vector:
    """Each operation rounds once, as IEEE 754 says; only `fma` fuses two."""

    lanes: Lanes
    parts: tuple[str, ...]

    def __add__(self, other: Number) -> Vector:
        return self.lanes.binary("fadd", self, other)

    def __sub__(self, other: Number) -> Vector:
        return self.lanes.binary("fsub", self, other)

    def __rsub__(self, other: float) -> Vector:
        return self.lanes.binary("fsub", other, self)

    def __mul__(self, other: Number) -> Vector:
        return self.lanes.binary("fmul", self, other)

    def __truediv__(self, other: Number) -> Vector:
        return self.lanes.binary("fdiv", self, other)

    def __rtruediv__(self, other: float) -> Vector:
        return self.lanes.binary("fdiv", other, self)

    __radd__, __rmul__ = __add__, __mul__

    def __neg__(self) -> Vector:
        compute = self.lanes.function.compute
        return Vector(self.lanes, tuple(compute(f"fneg {p}", type_of(p)) for p in self.parts))

    def __abs__(self) -> Vector:
        return self.lanes.intrinsic("fabs", self)

    def __lt__(self, other: Number) -> Mask:
        return self.lanes.compare("olt", self, other)

    def __le__(self, other: Number) -> Mask:
        return self.lanes.compare("ole", self, other)

    def __gt__(self, other: Number) -> Mask:
        return self.lanes.compare("olt", other, self)

    def __ge__(self, other: Number) -> Mask:
        return self.lanes.compare("ole", other, self)

    def equals(self, other: Number) -> Mask:
        return self.lanes.compare("oeq", self, other)

    def is_nan(self) -> Mask:
        return self.lanes.compare("uno", self, self)

    def is_finite(self) -> Mask:
        return abs(self) < math.inf

    def sign_bit(self) -> Mask:
        lanes, whole = self.lanes, self.lanes.of("i64")
        below = partial(lanes.function.binary, "icmp slt", returns=lanes.of("i1"))
        zero = _literal("i64", "0", lanes.width)
        return Mask(lanes, tuple(below(lanes.function.cast(p, whole), zero) for p in self.parts))

    def bitwise(self, op: str, other: Vector | int) -> Vector:
        """An integer instruction on the bits of each float."""
        lanes, cast, whole = self.lanes, self.lanes.function.cast, self.lanes.of("i64")
        if isinstance(other, int):
            other = Vector(lanes, (_literal("i64", str(other), lanes.width),) * lanes.registers)

        def write(a: str, b: str) -> str:
            return cast(lanes.function.binary(op, cast(a, whole), cast(b, whole)), type_of(a))

        return Vector(lanes, lanes.map(write, self, other))

    @property
    def has_fma(self) -> bool:
        return self.lanes.function.module.target.has_fma


def where(mask: Mask, then: Number, otherwise: Number) -> Vector:
    return Vector(mask.lanes, mask.lanes.map(mask.lanes.function.select, mask, then, otherwise))


def at_most(x: Vector, limit: Number) -> Vector:
    """The smaller of the two, but NaN where `x` is."""
    return where(x > limit, limit, x)


def at_least(x: Vector, limit: Number) -> Vector:
    return where(x < limit, limit, x)


def sqrt(x: Vector) -> Vector:
    return x.lanes.intrinsic("sqrt", x)


def copysign(size: Number, sign: Vector) -> Vector:
    return sign.lanes.intrinsic("copysign", size, sign)


def fma(a: Vector, b: Number, c: Number) -> Vector:
    """a·b + c, rounded once where the CPU can."""
    return a.lanes.intrinsic("fma", a, b, c) if a.has_fma else a * b + c


def nearest(x: Vector) -> Vector:
    """The nearest whole number."""
    return x.lanes.intrinsic("rint", x)


def polynomial(x: Vector, coefficients: Sequence[float]) -> Vector:
    """Lowest degree first. A long one runs as two chains, in x², which the CPU overlaps."""
    if len(coefficients) > 14:
        even, odd = (_horner(x * x, coefficients[first::2]) for first in (2, 1))
        return fma(x, fma(x, even, odd), coefficients[0])
    return _horner(x, coefficients)


def _horner(x: Vector, coefficients: Sequence[float]) -> Vector:
    *lower, top = coefficients
    return reduce(lambda total, c: fma(total, x, c), reversed(lower), x.lanes.vector(top))


def exact_sum(a: Vector, b: Vector) -> tuple[Vector, Vector]:
    """The rounded sum and its error (Knuth)."""
    total = a + b
    taken = total - a
    return total, (a - (total - taken)) + (b - taken)


def exact_product(a: Vector, b: Number) -> tuple[Vector, Vector]:
    """The rounded product and its error, by halves (Dekker) where there is no FMA."""
    product = a * b
    if a.has_fma:
        return product, fma(a, b, -product)
    (a1, a2), (b1, b2) = _halves(a), _halves(a.lanes.vector(b))
    return product, ((a1 * b1 - product) + a1 * b2 + a2 * b1) + a2 * b2


def _halves(x: Vector) -> tuple[Vector, Vector]:
    spread = x * (2.0**27 + 1)
    high = spread - (spread - x)
    return high, x - high


def power_of_two(k: Vector) -> Vector:
    """2^k for a whole k from -1022 to 1023."""
    return (k + (ROUNDER + 1023)).bitwise("shl", 52)


def scale(x: Vector, k: Vector) -> Vector:
    """x·2^k for a whole k within ±2044, overflowing and underflowing as one product would."""
    if _has_scaling(x):
        return _avx512("scalef", x, k)
    half = fma(k, 0.5, ROUNDER) - ROUNDER
    return x * power_of_two(half) * power_of_two(k - half)


def split(x: Vector) -> tuple[Vector, Vector]:
    """m in [1, 2) and e, with x = m·2^e. Where log x is not finite, neither is e + log m."""
    if _has_scaling(x):
        return _avx512("getmant", x, control=("i32 12",)), _avx512("getexp", x)
    tiny = x < SMALLEST_NORMAL
    normal = where(tiny, x * 2.0**54, x)
    mantissa = normal.bitwise("and", 2**52 - 1).bitwise("or", x.lanes.vector(1.0))
    biased = normal.bitwise("lshr", 52).bitwise("or", x.lanes.vector(2.0**52))
    exponent = biased - where(tiny, 2.0**52 + 1023 + 54, 2.0**52 + 1023)
    special = where(x < 0, math.nan, where(x.equals(0), -math.inf, x))
    return mantissa, where((x > 0) & (x < math.inf), exponent, special)


def _has_scaling(x: Vector) -> bool:
    return x.lanes.function.module.target.has_scaling and x.lanes.width == 8


def _avx512(name: str, *args: Vector, control: Sequence[str] = ()) -> Vector:
    lanes = args[0].lanes
    # Then come the value for masked lanes, a mask of all lanes and the current rounding.
    rest = [*control, lanes.vector(0.0).parts[0], "i8 -1", "i32 4"]
    write = partial(lanes.function.intrinsic, f"x86.avx512.mask.{name}.pd.512", lanes.of("double"))
    return Vector(lanes, lanes.map(lambda *parts: write(*parts, *rest), *args))


def rarely(mask: Mask, unusual: Callable[[], Vector], usual: Vector) -> Vector:
    """`where(mask, unusual(), usual)`, with `unusual` behind a branch."""
    lanes, function = mask.lanes, mask.lanes.function
    before = function.block
    with function.when(mask.any(), rare=True):
        mended, inside = where(mask, unusual(), usual), function.block
    return Vector(
        lanes, lanes.map(lambda a, b: function.merge((a, before), (b, inside)), usual, mended)
    )


def shifted(x: Vector, distance: int, fill: float) -> Vector:
    """One register's lanes moved up by so many places."""
    lanes = x.lanes
    places = (k - distance for k in range(lanes.width))
    chosen = ", ".join(f"i32 {k if 0 <= k < lanes.width else lanes.width}" for k in places)
    both = f"{x.parts[0]}, {lanes.vector(fill).parts[0]}"
    text = f"shufflevector {both}, {lanes.of('i32')} <{chosen}>"
    return Vector(lanes, (lanes.function.compute(text, lanes.of("double")),))


def by_lane(write: Callable[..., str], *args: Vector) -> Vector:
    """Apply a writer of scalar code to each lane."""
    lanes = args[0].lanes
    compute, kind = lanes.function.compute, lanes.of("double")

    def each(*parts: str) -> str:
        result = f"{kind} undef"
        for i in range(lanes.width):
            value = write(*(compute(f"extractelement {p}, i32 {i}", "double") for p in parts))
            result = compute(f"insertelement {result}, {value}, i32 {i}", kind)
        return result

    return Vector(lanes, lanes.map(write if lanes.width == 1 else each, *args))
