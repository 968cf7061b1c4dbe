"""Screens candidate repairs cheaply, by their values at a few points.

Values are kept by node, so a candidate costs only what it changes. A sum counts as that of n equal
samples, and an arbitrary function as one fixed function. Nothing here is a proof.
"""

import math
import operator
import time
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from fractions import Fraction
from functools import partial
from typing import Any

from flint import arb

from derivs.errors import InputError
from derivs.formula.arrays.axes import has_arrays
from derivs.formula.balls import Missing, evaluate, holds, working_precision
from derivs.formula.floats import simple_constant
from derivs.formula.functions import exp
from derivs.formula.graph import ONE, Node, multiply_all, names, number, rewrite, symbol
from derivs.formula.memo import Memo
from derivs.formula.operations import COMPARISONS, CONDITIONS, LAW_OPERATIONS, SUMS
from derivs.formula.points import sample_points
from derivs.model.model import Model
from derivs.prove.implicit.newton import Newton
from derivs.prove.instances import Instance
from derivs.prove.signals import OutOfTime

POINTS = 28
_GLANCE = 10
_SPARE_POINTS = 4
_COUNT = symbol("#n")
_NUDGE = Fraction(1, 2**60)
_TOLERANCE = 1e-9
_ARITHMETIC = {op: getattr(operator, op) for op in ("add", "sub", "mul", "neg")}
_ARITHMETIC["div"] = operator.truediv
_TAKEN_WHOLE = ("partial", "total", "fixed", "mixing", *LAW_OPERATIONS)

Vector = list[float]


class Screen:
    """`witness` is the last of the points."""

    def __init__(self, model: Model, witness: Mapping[str, Any]) -> None:
        self.model, self.precision = model, 192
        # In processor time, so that a busy machine finds the same repairs.
        self.deadline = math.inf
        self.points = self._choose_points(witness)
        # The prover has the last word, so a few points will do. The witness tells most.
        self._glance = range(len(self.points))[::-1][:_GLANCE]
        self._forget()
        self._templates: dict[Node, Node | None] = {}
        self._bases: dict[tuple[Any, ...], list[tuple[Vector, Vector]]] = {}

    def _choose_points(self, witness: Mapping[str, Any]) -> list[Mapping[str, Any]]:
        model = self.model
        points: list[Mapping[str, Any]] = [*sample_points(model.domain, POINTS, seed=1)]
        for point in points[:1]:
            # A neighbour tells a failure on a region from one at a single point.
            found = {**point, **witness}
            real = [x for x in found if x not in model.domain.whole_names]
            near = (
                found | {x: found[x] + way * i * _NUDGE for i, x in enumerate(real, 1)}
                for way in (1, -1)
            )
            points += [*[p for p in near if holds(model.domain.condition, p)][:1], found]
        points = [{**p, _COUNT.value: Fraction(2 + i * i % 13)} for i, p in enumerate(points)]
        return [*self._on_equations(points)] if model.unknowns else points

    def check_time(self) -> None:
        if time.process_time() > self.deadline:
            raise OutOfTime

    def _on_equations(self, points: Sequence[Mapping[str, Any]]) -> list[dict[str, Any]]:
        domain = self.model.domain
        if has_arrays(*domain.equations):
            return []
        instance = Instance(domain)
        equations = (instance.formula(rewrite(g, _as_equal_samples)) for g in domain.equations)
        newton = Newton(
            replace(instance.domain, equations=tuple(equations), unknowns=domain.unknowns)
        )
        starts = (p for p in points if all(isinstance(p[x], Fraction) for x in domain.unknowns))
        return [point for point in map(newton.solved, starts) if point]

    def sharpen(self, a: Node, b: Node) -> None:
        """Raise the precision until it tells a from b."""
        while self.agree(a, b) and self.precision < 3000:
            self.precision *= 4
            self._forget()

    def agree(self, a: Node, b: Node) -> bool:
        self.check_time()
        compared = False
        for outcome in self._compare(a, b, self._glance):
            if outcome is False:
                return False
            compared |= outcome is True
        return compared

    def differ(self, a: Node, b: Node) -> bool:
        return False in self._compare(a, b, self._glance)

    def exists_throughout(self, node: Node) -> bool:
        return all(self.value(node, i) is not Missing.UNDEFINED for i in self._glance)

    def agreements(self, a: Node, b: Node) -> list[bool | None]:
        """For each point; None where neither is defined, or the balls cannot tell."""
        return list(self._compare(a, b, range(len(self.points))))

    def is_constant(self, node: Node) -> bool:
        first = self.value(node, 0) if self.points else None
        values = (self.value(node, i) for i in self._glance)
        return isinstance(first, arb) and all(
            isinstance(x, arb) and first.overlaps(x) for x in values
        )

    def truths(self, condition: Node) -> list[bool]:
        return [self.value(condition, i) is True for i in range(len(self.points))]

    def _compare(self, a: Node, b: Node, indices: range) -> Iterator[bool | None]:
        for i in indices:
            x, y = self.value(a, i), self.value(b, i)
            if isinstance(x, arb) and isinstance(y, arb):
                yield x.overlaps(y)
            else:
                yield None if x is y or x is Missing.UNKNOWN or y is Missing.UNKNOWN else False

    def value(self, root: Node, index: int) -> Any:
        memo = self._values[index]
        if root in memo.known:
            return memo.known[root]
        with working_precision(self.precision):
            return memo(root)

    def _forget(self) -> None:
        self._values = [Memo(partial(self._operate, point=p), _inputs) for p in self.points]

    def _operate(self, node: Node, inputs: list[Any], point: Mapping[str, Any]) -> Any:
        if node.op == "where":
            return inputs[0] if isinstance(inputs[0], Missing) else inputs[1 if inputs[0] else 2]
        if node.op in CONDITIONS - COMPARISONS:
            true = [x is True for x in inputs]
            return {"and": all(true), "or": any(true), "not": not any(true)}.get(
                node.op, node.op == "true"
            )
        if missing := [x for x in inputs if isinstance(x, Missing)]:
            return missing[0]
        if node.op in _ARITHMETIC and any(a.args for a in node.args):
            ball = _ARITHMETIC[node.op](*inputs)
            if ball.is_finite():
                return ball
        args, given = list(node.args), dict(point)
        for i, ball in enumerate(inputs):
            # Numbers and variables stay exact, so that a point on a seam is known to be on it.
            exact = args[i].op == "number" or (args[i].op == "symbol" and args[i].value in point)
            if not exact and (node.op, i) != ("score", 0):
                args[i] = symbol(f"#{i}")
                given[args[i].value] = ball
        template = self._template(Node(node.op, tuple(args), node.value, node.indices))
        if template is None:
            return Missing.UNDEFINED
        # The variable of an integral has no value outside it.
        if not given.keys() >= set(names(template)):
            return Missing.UNKNOWN
        if node.op in COMPARISONS:
            truth = holds(template, given, self.precision)
            return Missing.UNKNOWN if truth is None else truth
        return evaluate(template, given, self.precision)

    def _template(self, node: Node) -> Node | None:
        if node not in self._templates:
            self._templates[node] = None
            with suppress(InputError):
                formula = rewrite(self.model.comparable(node), _as_equal_samples)
                self._templates[node] = Instance(self.model.domain).formula(formula)
        return self._templates[node]

    def monomial(self, target: Node, atoms: tuple[Node, ...]) -> Node | None:
        """A simple constant times powers of the atoms that seems to equal `target`."""
        self.check_time()
        logs: dict[int, float] = {}
        for i in range(len(self.points)):
            if len(logs) < len(atoms) + _SPARE_POINTS and (x := self._log(target, i)) is not None:
                logs[i] = x
        if not logs:
            return None
        # log|target| must be a combination of the atoms' logarithms and a constant.
        rest, powers = _centred(list(logs.values())), [0.0] * len(atoms)
        size = 1 + math.hypot(*rest)
        for direction, recipe in self._basis(atoms, tuple(logs)):
            share = _dot(rest, direction)
            rest, powers = _minus(rest, share, direction), _minus(powers, -share, recipe)
        exponents = [Fraction(power).limit_denominator(12) for power in powers]
        if math.hypot(*rest) > _TOLERANCE * size or math.dist(powers, exponents) > 1e-4:
            return None
        pairs = list(zip(atoms, exponents, strict=True))
        above = multiply_all(_power(atom, power) for atom, power in pairs if power > 0)
        below = multiply_all(_power(atom, -power) for atom, power in pairs if power < 0)
        left_over = self.value(target * below / above, next(iter(logs)))
        if not isinstance(left_over, arb) or not 1e-300 < abs(float(left_over)) < 1e300:
            return None
        constant = simple_constant(float(left_over))
        return None if constant is None else constant * above / below

    def _log(self, node: Node, index: int) -> float | None:
        ball = self.value(node, index)
        if not isinstance(ball, arb) or ball.rel_accuracy_bits() < 53 or ball.is_zero():
            return None
        return x if math.isfinite(x := float(abs(ball).log())) else None

    def _basis(self, atoms: Sequence[Node], at: tuple[int, ...]) -> list[tuple[Vector, Vector]]:
        """Orthonormal directions, each with its recipe in the atoms. Earlier atoms come first."""
        if (atoms, at) not in self._bases:
            basis: list[tuple[Vector, Vector]] = []
            for k, atom in enumerate(atoms):
                logs = [x for i in at if (x := self._log(atom, i)) is not None]
                if len(logs) < len(at) or len(basis) + 3 > len(at):
                    continue
                rest, recipe = _centred(logs), [float(j == k) for j in range(len(atoms))]
                for direction, other in basis:
                    share = _dot(rest, direction)
                    rest, recipe = _minus(rest, share, direction), _minus(recipe, share, other)
                if (length := math.hypot(*rest)) > 1e-7 * (1 + math.hypot(*logs)):
                    basis.append(([x / length for x in rest], [x / length for x in recipe]))
            self._bases[atoms, at] = basis
        return self._bases[atoms, at]


def _inputs(node: Node) -> tuple[Node, ...]:
    return () if node.op in _TAKEN_WHOLE else node.args


def _as_equal_samples(node: Node) -> Node:
    return node.args[0] * (_COUNT if node.op == "sum" else ONE) if node.op in SUMS else node


def _power(atom: Node, power: Fraction) -> Node:
    return exp(power * atom.args[0]) if atom.op == "exp" else atom ** number(power)


def _centred(vector: Vector) -> Vector:
    mean = math.fsum(vector) / len(vector)
    return [x - mean for x in vector]


def _dot(a: Vector, b: Vector) -> float:
    return math.fsum(x * y for x, y in zip(a, b, strict=True))


def _minus(a: Vector, times: float, b: Vector) -> Vector:
    return [x - times * y for x, y in zip(a, b, strict=True)]
