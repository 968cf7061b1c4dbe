"""Runs c[t] = a[t]·c[t ∓ 1] + b[t] along the rows, a vector of terms at a time.

Within a vector, the steps are composed in pairs, then in fours and so on (Kogge and Stone). Only
the last composition waits for the vector before.
"""

from collections.abc import Sequence

from derivs.native.arrays.library import Axis, Use, Words, routine, table_fields, tables, use
from derivs.native.llvm.ir import ONE, ZERO, Function, integer
from derivs.native.llvm.targets import Target
from derivs.native.llvm.vectors import Lanes, fma, shifted

# A product of smaller weights might underflow where the terms do not.
_LEAST_WEIGHT = 2.0**-100

_FIELDS = table_fields("batch")


def filter_use(batch: Sequence[Axis], length: int, is_backward: bool, target: Target) -> Use:
    return use(routine(_write_filter, target, is_backward), _FIELDS, tables("batch", batch), length)


def _write_filter(f: Function, is_backward: bool) -> None:
    w, lanes = Words(f, _FIELDS), Lanes(f, f.module.target.width)
    last = f.binary("and", f.binary("sub", w.stop, ONE), integer(-len(lanes)))
    with f.repeat(ZERO, w["batch"]) as batch:
        series = [f.offset(getattr(w, x), w.offset(f"batch.{x}", batch)) for x in "abc"]
        latest = ["double 0.0"]
        with f.repeat(ZERO, w.stop, len(lanes), latest) as turn:
            start = f.binary("sub", last, turn) if is_backward else turn
            count = f.smaller(f.binary("sub", w.stop, start), integer(len(lanes)))
            a, b, c = (f.offset(pointer, start) for pointer in series)
            latest[0] = _some_terms(lanes, a, b, c, count, latest[0], is_backward)


def _some_terms(
    lanes: Lanes, a: str, b: str, c: str, count: str, before: str, is_backward: bool
) -> str:
    """Store up to a vector of them, and return the latest."""
    f, one, weights, terms = lanes.function, Lanes(lanes.function), lanes.load(a), lanes.load(b)
    is_safe = abs(weights) > _LEAST_WEIGHT
    for k in range(len(lanes).bit_length() - 1):
        distance = -(2**k) if is_backward else 2**k
        terms = fma(weights, shifted(terms, distance, 0.0), terms)
        weights = weights * shifted(weights, distance, 1.0)
    lanes.store(terms := fma(weights, lanes.spread(before), terms), c)
    end = 0 if is_backward else len(lanes) - 1
    usual = f.compute(f"extractelement {terms.parts[0]}, i32 {end}", "double"), f.block

    # Step by step at the end of the rows, and wherever the order may matter beyond rounding.
    is_doubtful, latest = (~(is_safe & terms.is_finite())).any(), [before]
    with f.when(f.binary("or", is_doubtful, f.test("ne", count, integer(len(lanes)))), rare=True):
        with f.repeat(ZERO, count, 1, latest) as step:
            t = f.binary("sub", f.binary("sub", count, ONE), step) if is_backward else step
            one.store(term := fma(one.load(a, t), one.spread(latest[0]), one.load(b, t)), c, t)
            latest[:] = term.parts
        stepwise = latest[0], f.block
    return f.merge(usual, stepwise)
