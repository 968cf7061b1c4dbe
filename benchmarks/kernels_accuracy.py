"""Laws from `scipy.stats`, as a textbook writes them, at hard points, against mpmath.

    python benchmarks/kernels_accuracy.py [ROUND or law ...] [--show]

Each parameter is ordinary or, with even odds, anywhere from 1e-12 to 1e16. The datum is near the
law's centre, or far in either tail. A point holds if the value, the gradient and the Hessian do:
each to 1e-9, plus ten times what one rounding of each input explains, plus what would change the
log-likelihood by 1e-12. Points at which one of them is beyond 1e290 are drawn again. With arrays,
each parameter is the product of a row of covariates with a vector of coefficients.
"""

import sys
import zlib

import mpmath
import numpy as np
from accuracy_laws import ROUNDS
from timing import print_table

import derivs
from derivs.emit import folder

POINTS, DIGITS, EPSILON = 8, 260, 2.0**-53
TARGETS = ("Machine code", "With arrays", "Generated NumPy", "With arrays too")
DOMAINS = {"+": "(0, oo)", "r": "real", "u": "(0, 1)", "n": "[0, oo)", "1": "(1, oo)"}
SUPPORTS = {
    "r": (-np.inf, np.inf),
    "u": (0, 1),
    "n": (-1, np.inf),
    "1": (1, np.inf),
    "+": (0, np.inf),
}


def moderate(function):
    """mpmath would work for hours on the exponential of 10^(10^16)."""
    return lambda x: function(x) if abs(x) < 1e300 else mpmath.nan


FUNCTIONS = {
    **vars(mpmath),
    **{name: moderate(getattr(mpmath, name)) for name in ("exp", "sinh", "cosh", "erfc", "erf")},
    "Phi": moderate(lambda x: mpmath.erfc(-x / mpmath.sqrt(2)) / 2),
    "phi": moderate(mpmath.npdf),
}


def parameter(kind, rng):
    is_hard = rng.random() < 0.5
    if kind == "u":
        small = 10 ** -rng.uniform(1, 12)
        return rng.choice([small, 1 - small]) if is_hard else rng.uniform(0.1, 0.9)
    size = 10 ** (rng.uniform(-12, 16) if is_hard else rng.uniform(-0.5, 1))
    return {"r": rng.choice([-size, size]), "n": np.ceil(size), "1": 1 + size}.get(kind, size)


def datum(kind, centre, rng):
    """Within a factor of 1e12 of the centre, or as near to it as 1e-8."""
    near, far = 1 + rng.choice([-1, 1]) * 10 ** -rng.uniform(0.3, 8), 10 ** rng.uniform(0.5, 12)
    factor = rng.choice([near, far, 1 / far])
    if kind == "u":
        return centre * factor / (1 - centre + centre * factor)
    if kind == "r":
        return centre * near if factor == near else centre + rng.choice([-1, 1]) * factor
    return {"n": np.floor(centre * factor), "1": 1 + centre * factor}.get(kind, centre * factor)


def derivatives(function, data, theta):
    """The value, the gradient and the Hessian, by central differences with 260 digits."""
    steps, size = [abs(x) * mpmath.mpf(10) ** -60 for x in theta], range(len(theta))

    def at(*moves):
        moved = list(theta)
        for i, side in moves:
            moved[i] += side * steps[i]
        return function(*data, *moved)

    value, ups, downs = at(), [at((i, 1)) for i in size], [at((i, -1)) for i in size]
    hessian = {(i, i): (ups[i] - 2 * value + downs[i]) / steps[i] ** 2 for i in size}
    for i in size:
        for j in range(i):
            across = at((i, 1), (j, 1)) + at((i, -1), (j, -1)) + 2 * value
            across -= ups[i] + downs[i] + ups[j] + downs[j]
            hessian[i, j] = hessian[j, i] = across / (2 * steps[i] * steps[j])
    slopes = [(ups[i] - downs[i]) / (2 * steps[i]) for i in size]
    return np.array([value, *slopes, *(hessian[i, j] for i in size for j in size)])


def truth_and_tolerance(function, point, columns):
    exact = [*map(mpmath.mpf, point)]
    truth = derivatives(function, exact[:columns], exact[columns:])
    if not all(mpmath.im(x) == 0 and abs(x) < 1e290 for x in truth):
        return None
    explained = 0
    for i in range(len(exact)):
        moved = [x * (1 - mpmath.mpf(EPSILON) * (i == j)) for j, x in enumerate(exact)]
        explained = explained + abs(derivatives(function, moved[:columns], moved[columns:]) - truth)
    scales = 1 / np.maximum(np.abs(point[columns:]), 1)
    floor = 1e-12 * np.r_[1, scales, np.outer(scales, scales).ravel()]
    return truth.astype(float), (1e-9 * abs(truth) + 10 * explained).astype(float) + floor


def cases(name, loglik, data, parameters, centre):
    rng, names = np.random.default_rng(zlib.crc32(name.encode())), [*data, *parameters]
    function, middle = (
        eval(f"lambda {', '.join(given)}: {text.replace('^', '**')}", FUNCTIONS)
        for given, text in ((names, loglik), (names[1:], centre))
    )
    first, *others = (data | parameters).values()
    for _ in range(40 * POINTS):
        rest = [float(parameter(kind, rng)) for kind in others]
        try:
            with np.errstate(all="ignore"):
                point = [
                    float(datum(first, np.float64(middle(*map(mpmath.mpf, rest))), rng)),
                    *rest,
                ]
            low, high = SUPPORTS[first]
            if low < point[0] < high and (found := truth_and_tolerance(function, point, len(data))):
                yield point, *found
        except (ArithmeticError, ValueError, TypeError, MemoryError):
            continue


def kinds(text):
    return dict(part.split(":") for part in text.split())


def as_regression(loglik, data, parameters):
    """Each parameter is the mean of an array, as a product with a row of covariates."""
    return derivs.Model(
        sizes=["J"],
        data=data | {"row": "(0, oo)[J]"},
        parameters={f"{x}_all": f"{domain}[J]" for x, domain in parameters.items()},
        define={x: f"row @ {x}_all" for x in parameters},
        loglik=loglik,
    )


def targets(loglik, data, parameters):
    """Functions of the columns and theta, in the order of `TARGETS`."""
    model = derivs.Model(data=data, parameters=parameters, loglik=loglik)
    regression, row = as_regression(loglik, data, parameters), np.full((1, 2), 0.5)
    scalars, arrays = {}, {}
    exec(*folder.sources([model]).values(), scalars)
    exec(*folder.sources([regression]).values(), arrays)

    def of_arrays(columns, theta):
        loglik = derivs.likelihood(regression, columns | {"row": row})
        value, gradient, hessian = loglik(np.repeat(theta, 2), hessian=True)
        return value, 2 * gradient[::2], 4 * hessian[::2, ::2]

    def generated_arrays(columns, theta):
        each = np.repeat(theta, 2).reshape(-1, 2)
        value, gradient, hessian = arrays["loglik_and_hessian"](*columns.values(), row, *each)
        return value, 2 * np.array(gradient)[:, 0], 4 * np.array(hessian)[:, :, 0, 0]

    return (
        lambda columns, theta: derivs.likelihood(model, columns)(theta, hessian=True),
        of_arrays,
        lambda columns, theta: scalars["loglik_and_hessian"](*columns.values(), *theta),
        generated_arrays,
    )


def score(name, law):
    """How many points there are, and how many hold in each target."""
    loglik, data, parameters, centre = law[0], kinds(law[1]), kinds(law[2]), law[3]
    declared = ({x: DOMAINS[kind] for x, kind in table.items()} for table in (data, parameters))
    functions, counts = targets(loglik, *declared), np.zeros(1 + len(TARGETS), int)
    for point, truth, tolerance in cases(name, loglik, data, parameters, centre):
        columns = {x: np.array([value]) for x, value in zip(data, point, strict=False)}
        counts[0] += 1
        for k, function in enumerate(functions):
            got = np.hstack([*map(np.ravel, function(columns, np.array(point[len(data) :])))])
            wrong = np.flatnonzero(~(abs(got - truth) <= tolerance))
            counts[1 + k] += not len(wrong)
            if len(wrong) and "--show" in sys.argv:
                i = wrong[0]
                print(name, TARGETS[k], point, wrong, got[i], truth[i])
        if counts[0] == POINTS:
            break
    return counts


def row(title, laws):
    points, *held = sum(score(name, law) for name, law in laws.items())
    return [title, str(len(laws)), str(points), *(f"{count / points:.1%}" for count in held)]


if __name__ == "__main__":
    mpmath.mp.dps = DIGITS
    wanted = {*sys.argv[1:]} - {"--show"}
    chosen = {
        title: {name: law for name, law in laws.items() if not wanted or {name, title} & wanted}
        for title, laws in ROUNDS.items()
    }
    rows = (row(title, laws) for title, laws in chosen.items() if laws)
    print_table(["Round", "Laws", "Points", *TARGETS], rows)
