"""Claims on lags, ranges and branches that hold at one size and index, with Python as the judge.

Random formulas are paired by their value at one point. Such a pair is an identity, or fails only at
the end of a range, at a small size, or at a sign or a zero. That is where a wrong proof would be.
"""

import math
import random
import re
import time
from collections import defaultdict
from contextlib import suppress
from fractions import Fraction
from functools import cache
from itertools import product

import numpy as np
import pytest

from derivs import InputError, Model
from derivs.prove.decision import decide
from derivs.prove.verdict import printed

MODEL = Model(
    sizes=["n"],
    parameters={
        "x": "real[n]",
        "w": "(0, oo)[n]",
        "y": "binary[n]",
        "A": "real[n, n]",
        "r": "real",
    },
    define={"h[1]": "x[1]", "h[t]": "x[t] + r*h[t - 1]", "G[1]": "1", "G[t]": "r*G[t - 1]"}
    | {"g[n]": "x[n]", "g[t]": "x[t] + r*g[t + 1]", "C[1]": "x[1]", "C[t]": "x[t] + C[t - 1]"},
)
SIZES, STEP = (1, 2, 3, 4, 7), 1e-6
THEMES = [
    ["x[{}]", "C[{}]"],
    ["x[{}]", "abs(x[{}])", "x[{}]*y[{}]", "max(x[{}], 0)", "sqrt(x[{}]^2)"],
    ["r^({})", "G[{}]", "r", "(1 - r)"],
    ["h[{}]", "g[{}]", "x[{}]", "r^({})*x[{}]", "r"],
    ["A[{}, {}]", "delta({}, {})", "x[{}]"],
    ["({})", "delta({}, {})", "1", "n"],
    ["w[{}]", "1/w[{}]", "log(w[{}])", "x[{}]/x[{}]", "log(x[{}])"],
    ["y[{}]", "y[{}]^2", "(-1)^({})", "sign(x[{}])", "1"],
]


def subscript(rng, indices):
    i, j = indices[-1] if rng.random() < 0.7 else rng.choice(indices), rng.choice(indices)
    others = [f"{i} - 1", f"{i} + 1", f"n + 1 - {i}", "1", "2", "n", "n - 1", f"{j} + 1 - {i}"]
    return i if rng.random() < 0.55 else rng.choice(others)


def formula(rng, leaves, indices, depth):
    """As text for derivs, and as Python."""
    kind = rng.choice(["leaf", "leaf", "sum", "sum", "sum", "pair", "pair", "branch"])
    if kind == "leaf" or not depth:
        text = re.sub("{}", lambda _: subscript(rng, indices), rng.choice(leaves))
        return text, text.replace("^", "**")
    if kind == "sum":
        i, op = "stu"[len(indices) - 1], rng.choice(["sum"] * 5 + ["prod"])
        j = rng.choice(indices)
        low = rng.choice(["1", "1", "1", "2", "3", j, f"{j} + 1"])
        high = rng.choice(["n", "n", "n", "n - 1", "n - 2", j, f"{j} - 1"])
        text, code = formula(rng, leaves, [*indices, i], depth - 1)
        return (
            f"{op}({text}, {i}, {low}, {high})",
            f"{op}({code} for {i} in range({low}, {high} + 1))",
        )
    (a, left), (b, right) = (formula(rng, leaves, indices, rng.randrange(depth)) for _ in "ab")
    if kind == "pair":
        op = rng.choice("+-*")
        return f"({a} {op} {b})", f"({left} {op} {right})"
    test = f"{rng.choice(indices)} {rng.choice(['<', '<=', '>', '!='])} {subscript(rng, indices)}"
    test = rng.choice([test, test, f"x[{subscript(rng, indices)}] > 0"])
    return f"Piecewise(({a}, {test}), ({b}, True))", f"({left} if {test} else {right})"


def side(rng, leaves):
    text, code = formula(rng, leaves, ["k"], 2 + (rng.random() < 0.3))
    if rng.random() < 0.8:
        return text, code
    by = rng.choice(["x[k]", "x[k]", "x[1]", "x[n]", "r"])
    return f"partial({text}, {by})", f"slope(lambda x, r, G, h, g, C: {code}, x, r, {by[2:-1]})"


def slope(function, x, r, place=None):
    def moved(step):
        own = recurrences(x | {place: x[place] + step}, r) if place else recurrences(x, r + step)
        return function(**own)

    return (moved(STEP) - moved(-STEP)) / (2 * STEP)


def values(n, rng, pool):
    """Arrays are tables from 1 up, so that an entry that does not exist raises KeyError."""
    span = range(1, n + 1)
    x, y, w = ({t: rng.choice(own) for t in span} for own in (pool, [0, 1], [1.3, 2.9, 0.7, 1.1]))
    return {
        **{"n": n, "y": y, "w": w, "A": {at: rng.choice(pool) for at in product(span, span)}},
        **{"prod": math.prod, "log": math.log, "sqrt": math.sqrt, "sign": np.sign},
        **recurrences(x, rng.choice(pool)),
        **{"delta": lambda i, j: int(i == j), "slope": slope},
    }


def recurrences(x, r):
    return {
        **{"x": x, "r": r, "G": {t: r ** (t - 1) for t in x}},
        "h": {t: sum(r ** (t - s) * x[s] for s in x if s <= t) for t in x},
        "g": {t: sum(r ** (s - t) * x[s] for s in x if s >= t) for t in x},
        "C": {t: sum(x[s] for s in x if s <= t) for t in x},
    }


def value(code, at):
    """None if an entry does not exist, and NaN where the formula is undefined."""
    try:
        return float(eval(code, at))
    except KeyError:
        return None
    except (ValueError, ZeroDivisionError):
        return math.nan


@cache
def points():
    rng = random.Random(0)
    pools = [[rng.uniform(low, 2) for _ in range(99)] for low in (0.5, -2, -2, -2)]
    tables = [values(n, rng, pool) for n in SIZES for pool in pools]
    return [at | {"k": k} for at in tables for k in range(1, at["n"] + 1)]


def failures(left, right):
    """The points at which both sides have their entries, and differ."""
    pairs = ((at, value(left, at), value(right, at)) for at in points())
    return [
        at
        for at, a, b in pairs
        if None not in (a, b) and not np.isclose(a, b, rtol=1e-5, atol=1e-5, equal_nan=True)
    ]


def claims(seed, formulas, most):
    rng = random.Random(seed)
    leaves, alike = THEMES[seed % len(THEMES)], defaultdict(dict)
    anchor = next(at for at in points() if (at["n"], at["k"]) == (7, 4))
    for _ in range(formulas):
        text, code = side(rng, leaves)
        if (own := value(code, anchor)) is not None and not math.isnan(own):
            alike[round(own, 5)][text] = code
    groups = [[*group.items()] for group in alike.values() if len(group) > 1]
    return [rng.sample(rng.choice(groups), 2) for _ in range(most)]


def is_met(conditions, at):
    """Of those on the size and the free index alone."""
    with suppress(NameError, KeyError, SyntaxError):
        return all(eval(printed(c), {"n": at["n"], "k": at["k"]}) for c in conditions)
    return True


def judged(left, right, seconds):
    """The verdict, and whether it is wrong."""
    try:
        sides = MODEL.comparable(f"{left[0]} = {right[0]}").args
    except InputError:
        return "error", False
    found = decide(*sides, MODEL.domain, time.monotonic() + seconds)
    if found.status == "proved":
        failing = failures(left[1], right[1])
        return "proved", any(all(is_met([c], at) for c in found.conditions) for at in failing)
    return found.status, found.status == "refuted" and not is_borne_out(left, right, found)


def is_borne_out(left, right, found):
    given = found.counterexample.point
    at = values(int(given.get("n", 1)), random.Random(0), [0.0])
    numbers = {name: float(Fraction(text)) for name, text in given.items()}
    for name, number in numbers.items():
        if place := tuple(map(int, re.findall(r"\d+", name))):
            at[name[0]][place if place[1:] else place[0]] = number
    at |= recurrences(at["x"], numbers.get("r", 0.0)) | {"k": int(given.get("k", 1))}
    a, b = value(left[1], at), value(right[1], at)
    # Python has a value for 0**0, and a central difference at a kink.
    is_edge = numbers.get("r") == 0 or ("slope" in left[1] + right[1] and 0 in at["x"].values())
    return None not in (a, b) and (is_edge or not math.isclose(a, b))


@pytest.mark.parametrize("seed", range(len(THEMES)))
def test_no_verdict_on_a_near_identity_is_wrong(seed):
    for left, right in claims(seed, 1500, 6):
        assert not judged(left, right, 0.5)[1], f"{left[0]} = {right[0]}"
