"""The checker's peer: plain SymPy. Run as a script, it derives and simplifies the qubit paper."""

import time

import sympy
from sympy import Function, Matrix, cos, log, simplify, sin, sqrt, symbols


def qubit_differences():
    """Left side minus right side of each claim, with a mean taken for one sample."""
    r1, r2 = symbols("r_1 r_2", positive=True)
    delta, v, p3 = symbols("Delta_I v p_3", real=True)
    sources = Matrix([r1, r2, delta])
    roots = sqrt(1 - r1**2) * sqrt(1 - r2**2)
    w, gap, bend = sqrt(1 - v**2), r2**2 - r1**2, 1 - 2 * v**2
    level = r1**2 * (1 - r2**2) * (1 - v**2) + (1 - r1**2) * r2**2 * v**2
    g3 = level - 2 * r1 * r2 * roots * w * v * sin(delta)
    g = Matrix([r1**2 * r2**2, (1 - r1**2) * (1 - r2**2), g3])
    slopes = g.jacobian(sources)
    J, F = slopes.det(method="berkowitz"), g3 - p3
    rates = -slopes.LUsolve(g.diff(v))

    def total(f):
        return f.diff(v) + sum(f.diff(s) * rate for s, rate in zip(sources, rates, strict=True))

    densities = [Function(f"logf_{s}")(s) for s in sources]
    scores = [-f.diff(s) for f, s in zip(densities, sources, strict=True)]
    L = sum(densities) - log(J)
    front = 8 * r1**2 * r2**2 * gap * roots
    rate = gap / (r1 * r2 * roots * w * cos(delta)) - bend * sin(delta) / (w**2 * v * cos(delta))
    last = (bend / (w**2 * v) - gap * sin(delta) / (r1 * r2 * roots * w)) / cos(delta) ** 2
    indirect = 8 * r1 * r2 * gap**2 * v * sin(delta) / cos(delta)
    return {
        "(7)": J - front * w * v * cos(delta),
        "(10)": F.diff(delta) * rates[2] + F.diff(v),
        "(11)": F.diff(delta) + 2 * r1 * r2 * roots * w * v * cos(delta),
        "(12)": F.diff(v) - 2 * v * gap + 2 * r1 * r2 * roots * bend / w * sin(delta),
        "(13)": rates[2] + F.diff(v) / F.diff(delta),
        "(14)": rates[2] - rate,
        "(15)": total(L) + Matrix(scores).dot(rates) + total(J) / J,
        "(17)": total(J) - J.diff(v) - Matrix([J]).jacobian(sources).dot(rates),
        "(18)": J.diff(v) - front * bend / w * cos(delta),
        "(19a)": rates[0],
        "(19b)": rates[1],
        "(20)": J.diff(delta) + front * w * v * sin(delta),
        "(21)": total(J) - front * bend / (w * cos(delta)) + indirect,
        "(22)": total(L) + scores[2] * rate + last,
    }


def simplified(difference):
    """Whether `simplify` gives 0, and its seconds from an empty cache. A job for the worker."""
    sympy.core.cache.clear_cache()
    start = time.perf_counter()
    is_zero = simplify(difference) == 0
    yield is_zero, time.perf_counter() - start


def derived_and_simplified(f, by, follow, mixing, sources, formula):
    """The same, for a derivative of f minus its formula. `follow` makes the derivative total."""
    sympy.core.cache.clear_cache()
    start = time.perf_counter()
    for x in by:
        change = f.diff(x)
        if follow:
            rates = -Matrix(mixing).jacobian(sources).LUsolve(Matrix(mixing).diff(x))
            change += Matrix([f]).jacobian(sources).dot(rates)
        f = change
    yield simplify(f - formula) == 0, time.perf_counter() - start


if __name__ == "__main__":
    zeros = [simplify(difference) == 0 for difference in qubit_differences().values()]
    print(f"SymPy alone confirms {sum(zeros)} of the {len(zeros)} claims of the qubit paper.")
