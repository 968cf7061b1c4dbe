"""A model in, its routines out: each formula made stable, differentiated, guarded and regrouped."""

import hashlib
from collections.abc import Callable, Iterable, Sequence
from functools import cached_property, partial
from typing import Any

from derivs.emit import gradients
from derivs.emit.finishing import factored, shortened, with_supplied
from derivs.emit.guards import Guards
from derivs.emit.regrouping import DATA, Kinds, regroup
from derivs.emit.routine import Library, Nested, Routine, flat, mapped, together
from derivs.emit.stable import Stable
from derivs.errors import InputError, at
from derivs.formula.floats import exact
from derivs.formula.functions import absolute, equal, log
from derivs.formula.graph import (
    SUMS,
    UNDEFINED,
    ZERO,
    Node,
    add_all,
    all_of,
    build,
    contains,
    is_integer,
    names,
    plain,
    postorder,
    substitute,
    symbol,
    terms,
    where,
)
from derivs.formula.text_printer import to_text
from derivs.model.calculus import Calculus
from derivs.model.differentiation import gradient
from derivs.model.model import Model

LIKELIHOODS = ("loglik", "loglik_and_gradient", "loglik_and_hessian")
_RESULTS = ("value", "gradient", "hessian")
# The inverse of each of these is defined beyond its range.
_NOT_ONTO = (
    "sqrt",
    "asin",
    "acos",
    "atan",
    "atan2",
    "acosh",
    "hypot",
    "abs",
    "where",
    "max",
    "min",
)


def fingerprint(model: Model) -> str:
    """The same for two models only if their routines are."""
    keys = {key: value for key, value in model.keys.items() if key not in ("claims", "manuscript")}
    return hashlib.sha256(repr(keys).encode()).hexdigest()[:16]


def routine_names(model: Model) -> dict[str, str]:
    """The name of each routine that comes with the model. It yields to an entry of [kernels]."""
    own = ["inverse"] * bool(model.inverse)
    if model.sources:
        own += ["mixing", "mixing_jacobian", *["source_rates"] * bool(model.parameters)]
    if model.sources or model.keys["loglik"] is not None:
        own += [*LIKELIHOODS, "sample_loglik_and_gradient"] if model.parameters else ["loglik"]
    given = {}
    for name in own:
        given[name] = name
        while given[name] in model.kernels:
            given[name] += "_"
    return given


def library(model: Model, routines: Iterable[Routine] | None = None) -> Library:
    """By default, with every routine of the model."""
    own = routine_names(model)
    if routines is None:
        derivation = Derivation(model)
        routines = [*map(derivation.entry, model.kernels), *map(derivation.own, own)]
    routines = tuple(routines)
    known = dict.fromkeys([*model.kernels, *own.values(), *(r.name for r in routines)])
    return Library(
        model.name, model.title, model.variables, tuple(known), routines, fingerprint(model)
    )


class Derivation:
    def __init__(self, model: Model) -> None:
        self.model = model
        self.stable = Stable(model.domain.intervals)
        self.guards = Guards(lambda node: self.stable(exact(node)), model.per_sample)
        self.calculus = Calculus(model, prepare=lambda node: self.stable(exact(plain(node))))

    def entry(self, name: str) -> Routine:
        """The routine for an entry of [kernels]."""
        with at(f"[kernels] {name}"):
            return self.formulas(name, self.model.kernels[name])

    def formulas(self, name: str, formulas: Any) -> Routine:
        """The routine for one formula, or for a list of them."""
        several = isinstance(formulas, list | tuple)
        read = tuple(map(self.model.read_value, formulas if several else [formulas]))
        if not read:
            raise InputError("there is no formula", "Give at least one.")
        written = tuple(map(self.model.calculus.expand, read))
        values = tuple(
            self._guarded(self._shortest(self.calculus.expand(formula)), expanded)
            for formula, expanded in zip(read, written, strict=True)
        )
        about = ["; ".join(map(to_text, read)), *self._definitions(read)]
        return self._routine(name, about, values if several else values[0], names(*written))

    def own(self, which: str) -> Routine:
        """One of the routines that come with the model."""
        makers: dict[str, Callable[[str], Routine]] = {
            **{"inverse": self._inverse, "mixing": self._mixing, "source_rates": self._rates},
            **{"mixing_jacobian": self._jacobian, "sample_loglik_and_gradient": self._sample},
            **{name: partial(self._likelihood, order=i) for i, name in enumerate(LIKELIHOODS)},
        }
        return makers[which](routine_names(self.model).get(which, which))

    def moved(self, sources: Iterable[str]) -> list[str]:
        """Those of the sources that follow some parameter."""
        calculus, parameters = self.calculus, self.model.parameters
        return [
            source
            for source in sources
            if any(calculus.prepare(calculus.rates(p)[source]) is not ZERO for p in parameters)
        ]

    def _shortest(self, expanded: Node) -> Node:
        value = self.calculus.prepare(expanded)
        # The implicit function theorem leaves common factors behind.
        worth_it = self.model.sources and contains(expanded, "derivative")
        return shortened(value, self.stable, self.model.domain) if worth_it else value

    def _guarded(self, value: Node, written: Node) -> Node:
        summed = contains(written, *SUMS)
        if (
            summed
            and not contains(value, *SUMS)
            and not Kinds(self.model.per_sample)(written) & DATA
        ):
            # It is still one number for all the samples.
            value = build("mean", value)
        return self.guards.applied(value, self.guards.needs(written), summed)

    def _each(self, written: Nested) -> Nested:
        return mapped(lambda node: self._guarded(self.calculus.prepare(node), node), written)

    def _definitions(self, read: Sequence[Node]) -> list[str]:
        """The text of each definition that the formulas use, directly or not."""
        entries, found, queue = self.model.entries, {}, list(read)
        for formula in queue:
            for node in postorder(formula):
                name = node.value[0] if node.op == "call" else node.value
                if (
                    node.op in ("symbol", "call")
                    and name in entries.tables["define"].keys() - found.keys()
                ):
                    with entries.opened("define", name) as reading:
                        queue.append(reading.node)
                    head = f"({', '.join(entries.arguments[name])})" if node.op == "call" else ""
                    found[name] = f"{name}{head} = {to_text(reading.node)}"
        return [f"where {'; '.join(found.values())}"] if found else []

    def _described(self, heading: str, table: str) -> list[str]:
        entries, read = self.model.entries, {}
        for name in entries.tables[table]:
            with entries.opened(table, name) as reading:
                read[name] = reading.node
        lines = [
            f"{name}{': ' if table == 'densities' else ' = '}" * bool(name) + to_text(node)
            for name, node in read.items()
        ]
        return [heading, *lines, *self._definitions(list(read.values()))]

    @property
    def _independent(self) -> list[str]:
        return [*self.model.data, *self.model.parameters]

    @cached_property
    def _sources(self) -> dict[Node, Node]:
        """Each source in the observations."""
        sources: dict[Node, Node] = {}
        for name in self.model.inverse:
            sources[symbol(name)] = substitute(self.model.calculus.entry("inverse", name), sources)
        return sources

    def _inverse(self, name: str) -> Routine:
        model = self.model
        about = self._described(f"The sources ({', '.join(model.sources)}).", "inverse")
        values = self._each(tuple(self._sources[symbol(source)] for source in model.sources))
        return self._routine(name, about, values, [*model.observations, *self._independent])

    def _mixing(self, name: str) -> Routine:
        model = self.model
        about = self._described(f"The observations ({', '.join(model.observations)}).", "mixing")
        values = self._each(tuple(model.calculus.entry("mixing", x) for x in model.observations))
        return self._routine(name, about, values, [*model.sources, *self._independent])

    def _jacobian(self, name: str) -> Routine:
        about = ["partial(observation, source), with a row for each observation."]
        matrix = self.calculus.jacobian_matrix, self.model.calculus.jacobian_matrix
        return self._matrix(name, about, *matrix)

    def _rates(self, name: str) -> Routine:
        model = self.model
        about = ["total(source, parameter), with a row for each source."]
        rates = [
            [[calculus.rates(p)[s] for p in model.parameters] for s in model.sources]
            for calculus in (self.calculus, model.calculus)
        ]
        return self._matrix(name, about, *rates)

    def _matrix(
        self, name: str, about: list[str], stable: gradients.Matrix, written: gradients.Matrix
    ) -> Routine:
        values = tuple(
            tuple(self._guarded(self.calculus.prepare(a), b) for a, b in zip(*rows, strict=True))
            for rows in zip(stable, written, strict=True)
        )
        return self._routine(name, about, values, [*self.model.sources, *self._independent])

    def _term(self, calculus: Calculus, arbitrary: Iterable[str]) -> Node:
        """One sample's log-likelihood, with the `arbitrary` densities beside the declared ones."""
        if not self.model.sources:
            return calculus.sample_loglik
        sources = [s for s in self.model.sources if s in {*self.model.densities, *arbitrary}]
        return add_all(map(calculus.log_density, sources)) - log(absolute(calculus.jacobian))

    def _about_likelihood(self, what: str, order: int) -> list[str]:
        by = ", ".join(self.model.parameters)
        heading = (
            what
            + ("", f" and its gradient by {by}", f", its gradient and its Hessian by {by}")[order]
        )
        if self.model.sources:
            return self._described(
                f"{heading}. It is the sources' log-densities less log|jacobian()|.", "densities"
            )
        return self._described(f"{heading}.", "loglik")

    def _total(self, stable: Stable) -> gradients.Gradient:
        if not self.model.sources:
            return gradient
        mixing = [
            self.calculus.prepare(self.calculus.entry("mixing", x)) for x in self.model.observations
        ]
        return gradients.implicit(mixing, list(self.model.sources), stable)

    def _sample(self, name: str) -> Routine:
        term = self.calculus.prepare(self._term(self.calculus, ()))
        by, parameters = self._total(self.stable), list(self.model.parameters)
        slopes = by(term, parameters)

        value = self._guarded(term, self._term(self.model.calculus, ()))
        about = self._about_likelihood("Each sample's log-likelihood", 1)
        about += ["Undeclared densities are left out."] * (
            len(self.model.densities) < len(self.model.sources)
        )
        outputs = _with_derivatives(value, slopes, [], 1, self.stable, equal(value, value))
        arguments = [*self.model.sources, *self._independent]
        return self._routine(name, about, outputs, arguments, _RESULTS[:2])

    def _likelihood(self, name: str, order: int) -> Routine:
        model, parameters = self.model, list(self.model.parameters)
        stable = Stable(model.domain.intervals, summed=model.per_sample)
        guards, kind = (
            Guards(lambda node: stable(exact(node)), model.per_sample),
            Kinds(model.per_sample),
        )
        arbitrary = self.moved(s for s in model.sources if s not in model.densities)
        term, written = (
            substitute(self._term(calculus, arbitrary), self._sources)
            for calculus in (self.calculus, model.calculus)
        )
        term = stable(exact(plain(term)))
        needs = [*guards.needs(written), *guards.relaxed(self._support(stable))]
        value = guards.applied(build("mean", term), needs, summed=True)
        grouped = regroup(term, kind, stable.declared, summing=True)
        value = substitute(value, {build("mean", term): build("mean", grouped)})
        slopes: list[Node] = []
        bends: gradients.Matrix = []
        if order and model.sources and not model.inverse:
            by = self._total(stable)
            each = by(term, parameters)
            slopes = [build("mean", slope) for slope in each]
            rows = gradients.hessian(each, parameters, by, stable) if order == 2 else []
            bends = [[build("mean", entry) for entry in row] for row in rows]
        elif order:
            slopes, bends = gradients.of_mean(grouped, parameters, kind, stable, order == 2)
        outputs = _with_derivatives(value, slopes, bends, order, stable, equal(value - value, 0))
        columns = model.observations if model.inverse else model.sources
        about = self._about_likelihood("The mean log-likelihood", order)
        results = _RESULTS[: order + 1] if order else ()
        return self._routine(name, about, outputs, [*columns, *self._independent], results)

    def _support(self, stable: Stable) -> Node:
        """What must hold for the parameters to explain a sample."""
        model = self.model
        support = [
            condition
            for name, interval in (model.parameters | model.sources).items()
            for condition in interval.conditions(symbol(name))
        ]
        support += [a for a in model.domain.assumptions if not set(names(a)) <= model.data.keys()]
        support = [substitute(condition, self._sources) for condition in support]
        for x, mixing in model.mixing.items():
            if model.inverse and _may_miss_values(mixing, model.sources.keys()):
                again = substitute(mixing, self._sources)
                if (gap := stable(exact(plain(again)) - symbol(x))) is not ZERO:
                    size = add_all(absolute(part) for _, part in terms(stable(exact(plain(again)))))
                    support.append(absolute(gap) <= (1 + size) / 10**6)
        return plain(all_of(support))

    def _routine(
        self,
        name: str,
        about: list[str],
        outputs: Nested,
        variables: Iterable[str],
        results: tuple[str, ...] = (),
    ) -> Routine:
        model = self.model
        outputs, supplied, varying = with_supplied(outputs, model)
        per_sample = model.per_sample | varying
        summing = any(node.op in SUMS for node in postorder(*flat(outputs)))
        kind, declared = Kinds(per_sample), self.stable.declared
        outputs = together(lambda root: factored(regroup(root, kind, declared, summing)), outputs)
        wanted = {*variables, *names(*flat(outputs))}
        if summing and not wanted & per_sample:
            if not model.per_sample:
                raise InputError("there are no samples to sum over", "Declare a name under [data].")
            wanted.add(next(name for name in model.variables if name in per_sample))
        arguments = (*(name for name in model.variables if name in wanted), *supplied)
        return Routine(name, tuple(about), arguments, per_sample, outputs, results, supplied)


def _with_derivatives(
    value: Node,
    slopes: list[Node],
    bends: gradients.Matrix,
    order: int,
    stable: Stable,
    exists: Node,
) -> Nested:
    if not order:
        return value
    derivatives = (tuple(slopes), tuple(map(tuple, bends)))[:order]
    return (
        value,
        *(mapped(lambda d: where(exists, stable(d), UNDEFINED), part) for part in derivatives),
    )


def _may_miss_values(mixing: Node, sources: Iterable[str]) -> bool:
    return any(
        node.op in _NOT_ONTO or (node.op == "pow" and not is_integer(node.args[1]))
        for node in postorder(mixing)
        if node.args and set(sources) & set(names(node))
    )
