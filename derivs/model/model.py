"""The `Model`, with its variables, formulas and derivatives."""

from collections.abc import Mapping
from functools import cached_property
from itertools import pairwise
from typing import Any

from derivs.display import Displayed
from derivs.errors import InputError, at
from derivs.formula import builtins
from derivs.formula.arrays.axes import shape, shape_text
from derivs.formula.domain import Domain
from derivs.formula.functions import equal
from derivs.formula.graph import Node, all_of, names, plain, symbol
from derivs.formula.scope import Reading, Scope
from derivs.formula.variables import assign, sums_over_samples
from derivs.model.calculus.expansion import Calculus
from derivs.model.declared import Declared
from derivs.model.entries import Entries, read
from derivs.model.laws.validation import validate_laws
from derivs.model.noise import read_noise
from derivs.model.notation import in_sympy
from derivs.model.simplify.compact import compact
from derivs.model.validation import validate, validate_equations


class Model(Declared, Displayed):
    """A likelihood model, from the keys of a model file. A formula is text, LaTeX or SymPy.

    >>> model = Model(sources={"s": "real"}, parameters={"a": "(0, oo)"}, mixing={"x": "a*s"})
    >>> model.total("s", "a")
    -s/a
    """

    def __init__(self, **keys: Any) -> None:
        super().__init__(keys)
        keys = self.keys
        self.calculus = Calculus(self)

        for name in self.entries.definitions_in_order():
            if name not in self.entries.arguments:
                self.calculus.entry("define", name)
        independent = [*self.parameters, *self.data]
        self.mixing = {
            x: self._per_sample("mixing", x, [*self.sources, *independent])
            for x in self.observations
        }
        self.inverse: dict[str, Node] = {}
        for source in keys["inverse"]:
            known = [*self.observations, *self.inverse, *independent]
            self.inverse[source] = self._per_sample("inverse", source, known)
        self.densities = {
            s: self._per_sample("densities", s, [s, *independent]) for s in keys["densities"]
        }
        if keys["loglik"] is not None:
            self._per_sample("loglik", "", [*independent, *self.unknowns])
        self.domain = Domain(
            self.sources | self.data | self.parameters | self.unknowns,
            tuple(self.read_assumption(i, text) for i, text in enumerate(keys["assume"], 1)),
            self.per_sample,
            self.forms,
            self.ranges,
            keys["samples"] or Domain.sample_count,
            equations=tuple(map(self.comparable, self.calculus.residuals)),
            unknowns=tuple(self.unknowns),
        )
        if self.unknowns:
            validate_equations(self.domain)
        if keys["laws"]:
            validate_laws(self.calculus.random_variables, self.domain)
        if self.sources:
            validate(self.domain, self.mixing, plain(self.calculus.jacobian), self.inverse)
        self.noise = read_noise(self)

    def partial(self, formula: Any, *variables: Any) -> Any:
        """The derivative with everything else held fixed, as a SymPy expression."""
        return self._to_sympy("partial", formula, variables)

    def total(self, formula: Any, *variables: Any) -> Any:
        """The derivative while sources and unknowns follow, as a SymPy expression."""
        return self._to_sympy("total", formula, variables)

    def read(self, formula: Any) -> Reading:
        """A formula, condition or equation as written, in this model's names."""
        return read(formula, self.scope, self.manuscript)

    def read_value(self, formula: Any) -> Node:
        """A formula as written; an equation or a condition is refused."""
        return builtins.as_value(self.read(formula).node)

    def expand(self, formula: Any) -> Node:
        """A formula in the variables alone, with its derivatives carried out and recorded."""
        return self.calculus.on_domain(self.calculus.expand(self.read(formula).node))

    def meaning(self, name: str) -> Node:
        return self.calculus.expand(symbol(name))

    def shape_of(self, name: str) -> tuple[Node, ...]:
        """A variable's shape, for one sample if it has samples."""
        if name not in self._shapes:
            self._shapes[name] = shape(self.calculus.variable(name))
        return self._shapes[name]

    @cached_property
    def _shapes(self) -> dict[str, tuple[Node, ...]]:
        return {}

    def comparable(self, formula: Any) -> Node:
        """Like `expand`, with each observation replaced by its mixing formula."""
        mixing = {x: self.calculus.entry("mixing", x) for x in self.observations}
        return assign(self.expand(formula), mixing)

    def with_noise(self, noise: Mapping[str, str] | None) -> "Model":
        """The same model, with this table in place of its [noise]. None changes nothing."""
        if noise is None:
            return self
        noisy = Model(**self.keys | {"noise": noise})
        noisy.name, noisy.place = self.name, self.place
        return noisy

    def require_explicit(self, task: str) -> None:
        """For what would take the unknowns for free variables."""
        if self.unknowns:
            remedy = "Declare them under [parameters], and remove [equations]."
            raise InputError(f"derivs cannot {task} a model with unknowns", remedy, self.place)

    def __repr__(self) -> str:
        tables = {"sources": self.sources, "data": self.data, "parameters": self.parameters}
        parts = [f"{key}: {', '.join(table)}" for key, table in tables.items() if table]
        return f"<Model {self.title or self.name!r} ({'; '.join(parts)})>"

    def __reduce__(self) -> tuple[Any, ...]:
        return _restore, (self.keys,), {"name": self.name, "place": self.place}

    def _to_sympy(self, kind: str, formula: Any, variables: tuple[Any, ...]) -> Any:
        from derivs.formula.sympy_bridge import to_sympy

        node = builtins.apply(kind, [self.read_value(f) for f in (formula, *variables)], Scope())
        if self.domain.has_arrays(expanded := self.expand(node)):
            return in_sympy(self.calculus, expanded)
        return to_sympy(compact(expanded, self.domain))

    def _per_sample(self, table: str, name: str, allowed: list[str]) -> Node:
        node = self.calculus.entry(table, name)
        with at(Entries.place(table, name)):
            if table in ("loglik", "densities") and shape(node):
                raise InputError(
                    f"it has the shape {shape_text(shape(node))}, and must be one number",
                    "Sum its entries, as in `sum(f[j], j)`.",
                )
            if self.per_sample and sums_over_samples(node):
                raise InputError(
                    "it holds a sum over the samples", "Give the formula for one sample."
                )
            if stray := [other for other in names(plain(node)) if other not in allowed]:
                raise InputError(f"it depends on `{stray[0]}`", f"Use only {', '.join(allowed)}.")
        return plain(node)

    def read_assumption(self, index: int, text: Any) -> Node:
        with at(f"assume, item {index}"):
            written = self.read(text).node
            if written.op == "equation" and self.scope.has_arrays:
                written = all_of(equal(*pair) for pair in pairwise(written.args))
            node = self.comparable(self.calculus.assumption(builtins.as_condition(written)))
            if sums_over_samples(node) and not self.scope.has_arrays:
                raise InputError(
                    "it holds a sum over the samples", "Give the condition for one sample."
                )
            return plain(node)


def _restore(keys: dict[str, Any]) -> Model:
    return Model(**keys)
