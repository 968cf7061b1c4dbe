"""An independent truth for claims: mpmath, with finite differences for every derivative.

It shares only the readers with the product. Total derivatives re-solve the mixing equations.
"""

import operator
from fractions import Fraction
from itertools import pairwise

import mpmath

mp = mpmath.mp.clone()
mp.dps = 160
STEP = mp.mpf(10) ** -25

OPERATIONS = {
    **{op: getattr(operator, op) for op in ("add", "sub", "mul", "neg", "pow")},
    **{op: getattr(operator, op) for op in ("lt", "le", "eq", "ne")},
    **{"div": operator.truediv, "and": operator.and_, "or": operator.or_, "not": operator.not_},
    **{"true": lambda: True, "false": lambda: False, "undefined": lambda: mp.nan},
    **{"abs": abs, "max": max, "min": min, "pi": lambda: +mp.pi, "Phi": mp.ncdf, "phi": mp.npdf},
    "logit": lambda p: mp.log(p / (1 - p)),
    "polygamma": lambda order, x: mp.psi(int(order), x),
}


class Oracle:
    """A point is a list of samples, each with a value for every variable but the observations."""

    def __init__(self, model):
        self.model = model

    def gap(self, claim, point):
        """The largest relative difference across a link; infinite if one side is undefined."""
        samples = [{name: mp.convert(Fraction(x)) for name, x in s.items()} for s in point]
        for sample in samples:
            sample |= {x: self.entry("mixing", x, [sample]) for x in self.model.observations}
        try:
            sides = [self.value(side, samples) for side in self.model.read(claim).node.args]
        except ArithmeticError:
            return mp.inf
        return max(abs(a - b) / (1 + abs(a) + abs(b)) for a, b in pairwise(sides))

    def inside(self, sample):
        values = {name: mp.convert(Fraction(x)) for name, x in sample.items()}
        return self.value(self.model.domain.condition, [values])

    def entry(self, table, name, samples):
        return self.value(self.model.entries.reading(table, name).node, samples)

    def value(self, node, samples, formals=None):
        """At the first of the samples."""

        def of(arg, at=samples):
            return self.value(arg, at, formals)

        match node.op, node.args:
            case "number", _:
                return mp.convert(node.value)
            case "symbol", _ if node.value in (formals or {}):
                arg, outer = formals[node.value]
                return self.value(arg, samples, outer)
            case "symbol", _ if node.value in samples[0]:
                return samples[0][node.value]
            case "symbol", _:
                return self.entry("define", node.value, samples)
            case "call", args:
                name = node.value[0]
                given = zip(self.model.entries.arguments[name], args, strict=True)
                body = self.model.entries.reading("define", name).node
                return self.value(body, samples, {x: (arg, formals) for x, arg in given})
            case "where", (test, a, b):
                return of(a if of(test) else b)
            case (("sum" | "mean"), (term,)):
                total = sum(of(term, samples[i:] + samples[:i]) for i in range(len(samples)))
                return total / len(samples) if node.op == "mean" else total
            case (("partial" | "total"), (f, *before, by)):
                inner = type(node)(node.op, (f, *before)) if before else f
                ends = [self.moved(samples, by, h, node.op == "total") for h in (STEP, -STEP)]
                return (of(inner, ends[0]) - of(inner, ends[1])) / (2 * STEP)
            case "mixing", (x,):
                return self.entry("mixing", x.value, samples)
            case "jacobian", _:
                return mp.det(self.slopes(samples[0]))
            case "loglik", _:
                return sum(map(self.loglik, samples)) / len(samples)
            case "score", (source, u):
                ends = [self.log_density(source.value, of(u) + h) for h in (STEP, -STEP)]
                return (ends[1] - ends[0]) / (2 * STEP)
        result = (OPERATIONS.get(node.op) or getattr(mp, node.op))(*map(of, node.args))
        if isinstance(result, mp.mpc) or not mp.isfinite(result):
            raise ArithmeticError(node.op)
        return result

    def log_density(self, source, u):
        """Stands for an arbitrary one."""
        return mp.sin(u * (2 + list(self.model.sources).index(source))) - u**2 / 3

    def loglik(self, sample):
        densities = sum(self.log_density(s, sample[s]) for s in self.model.sources)
        return densities - mp.log(abs(mp.det(self.slopes(sample))))

    def mixed(self, sample):
        return mp.matrix([self.entry("mixing", x, [sample]) for x in self.model.observations])

    def slopes(self, sample):
        columns = [
            self.mixed(sample | {s: sample[s] + STEP}) - self.mixed(sample | {s: sample[s] - STEP})
            for s in self.model.sources
        ]
        return mp.matrix([list(column / (2 * STEP)) for column in columns]).T

    def moved(self, samples, by, step, follow):
        name = by.value
        while name not in samples[0]:
            name = self.model.entries.reading("define", name).node.value
        moved = [sample | {name: sample[name] + step} for sample in samples]
        for sample in moved if follow and self.model.sources else ():
            for _ in range(2):
                miss = self.mixed(sample) - mp.matrix([sample[x] for x in self.model.observations])
                change = mp.lu_solve(self.slopes(sample), miss)
                sample |= {s: sample[s] - change[i] for i, s in enumerate(self.model.sources)}
        return moved

    def random_point(self, random, samples=2):
        def draw(names):
            values = {}
            for name in names:
                low, high = self.model.domain.intervals[name].bounds
                low = min(high, 3) - 6 if low == -mp.inf else low
                values[name] = random.uniform(low, low + 6 if high == mp.inf else high)
            return values

        while True:
            shared = draw(self.model.parameters)
            point = [shared | draw([*self.model.sources, *self.model.data]) for _ in range(samples)]
            if all(map(self.inside, point)):
                return point
