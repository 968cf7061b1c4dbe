"""Lists the routines that `derivs generate` writes for a model."""

import hashlib
from collections.abc import Callable
from dataclasses import replace
from functools import cached_property, partial
from typing import Any

from derivs.errors import InputError, at
from derivs.formula.arrays.axes import has_arrays
from derivs.formula.graph import Node, contains, plain
from derivs.lower import likelihood
from derivs.lower.arrays.derivation import ArrayDerivation
from derivs.lower.arrays.roots import solution
from derivs.lower.derivation import Derivation
from derivs.lower.naming import Namer
from derivs.lower.routine import Library, Routine
from derivs.model.model import Model

# By the order of derivative.
LIKELIHOODS = ("loglik", "loglik_and_gradient", "loglik_and_hessian")
_MAKERS: dict[str, Callable[[Derivation, str], Routine]] = {
    "inverse": Derivation.inverse,
    "mixing": Derivation.mixing,
    "mixing_jacobian": Derivation.mixing_jacobian,
    "source_rates": Derivation.source_rates,
    **{name: partial(likelihood.of_all_samples, order=i) for i, name in enumerate(LIKELIHOODS)},
    "sample_loglik_and_gradient": likelihood.of_each_sample,
}
_ARRAY_MAKERS: dict[str, Callable[[ArrayDerivation, str], Routine]] = {
    "inverse": ArrayDerivation.inverse,
    "mixing": ArrayDerivation.mixing,
    "unknowns": ArrayDerivation.unknowns,
    "failure": ArrayDerivation.failure,
    **{
        name: partial(ArrayDerivation.of_all_samples, order=i) for i, name in enumerate(LIKELIHOODS)
    },
    "sample_loglik_and_gradient": ArrayDerivation.of_each_sample,
}


class Routines:
    """Makes each routine from scalar graphs where that is possible, and else from tensors."""

    def __init__(self, model: Model, thorough: bool = True) -> None:
        self.model, self.thorough = model, thorough

    @cached_property
    def _of_scalars(self) -> Derivation:
        return Derivation(self.model, self.thorough)

    @cached_property
    def _of_arrays(self) -> ArrayDerivation:
        return ArrayDerivation(self.model)

    @cached_property
    def _namer(self) -> Namer:
        return Namer(self.model)

    def entry(self, name: str) -> Routine:
        """The routine for an entry of [kernels]."""
        with at(f"[kernels] {name}"):
            return self.formulas(name, self.model.kernels[name])

    def formulas(self, name: str, formulas: Any) -> Routine:
        """The routine for one formula, or for a list of them."""
        model, each = self.model, formulas if isinstance(formulas, list | tuple) else [formulas]
        if not each:
            raise InputError("there is no formula", "Give at least one.")
        is_array = _needs_tensors(*map(model.expand, each))
        return (self._of_arrays if is_array else self._of_scalars).formulas(name, formulas)

    def solving(self, formulas: Any) -> Routine:
        """Like `formulas`, but it solves for the unknowns."""
        return self._of_arrays.formulas("kernel", formulas, solves=True)

    def labelled(self, routine: Routine) -> Routine:
        is_scalar = routine.shapes is None
        return replace(
            routine, labels=self._namer(routine) if is_scalar else self._of_arrays.labels
        )

    def own(self, which: str) -> Routine:
        """One of those that come with the model."""
        name = own_names(self.model).get(which, which)
        if has_array_likelihood(self.model):
            return _ARRAY_MAKERS[which](self._of_arrays, name)
        return _MAKERS[which](self._of_scalars, name)


def _needs_tensors(*expanded: Node) -> bool:
    return has_arrays(*expanded) or any(contains(plain(root), "integral") for root in expanded)


def has_array_likelihood(model: Model) -> bool:
    """Or one with an integral or an unknown, which become a sum and a recurrence."""
    formulas = [*model.mixing.values(), *model.inverse.values(), *model.densities.values()]
    if not model.sources and model.entries.tables["loglik"]:
        formulas.append(model.calculus.sample_loglik)
    has_shapes = any(map(model.shape_of, model.variables))
    return has_shapes or bool(model.unknowns) or _needs_tensors(*formulas)


def _has_whole_likelihood(model: Model) -> bool:
    """Whether tensors can hold it: every source and unknown has a formula, and every density."""
    try:
        solution(model)
    except InputError:
        return False
    return model.sources.keys() == model.inverse.keys() == model.densities.keys()


def own_names(model: Model) -> dict[str, str]:
    """The name of each routine that comes with the model. It yields to an entry of [kernels]."""
    own = ["inverse"] * bool(model.inverse)
    if model.sources:
        own += ["mixing", "mixing_jacobian", *["source_rates"] * bool(model.parameters)]
    if model.per_sample and (model.sources or model.entries.tables["loglik"]):
        own += [*LIKELIHOODS, "sample_loglik_and_gradient"] if model.parameters else ["loglik"]
    if has_array_likelihood(model):
        is_known = _has_whole_likelihood(model)
        own = [x for x in own if x in _ARRAY_MAKERS and (is_known or "loglik" not in x)]
        own = ["unknowns"] * (is_known and bool(model.unknowns)) + own
    given = {}
    for name in own:
        given[name] = name
        while given[name] in model.kernels:
            given[name] += "_"
    return given


def routine_names(model: Model) -> tuple[str, ...]:
    return (*model.kernels, *own_names(model).values())


def library(model: Model) -> Library:
    """Every routine of the model, with names for its parts."""
    make = Routines(model)
    routines = [*map(make.entry, model.kernels), *map(make.own, own_names(model))]
    named = tuple(map(make.labelled, routines))
    return Library(model.name, model.title, model.variables, named, fingerprint(model))


def fingerprint(model: Model) -> str:
    """Tells whether saved source was made from this model's text."""
    ignored = ("claims", "manuscript", "noise")
    keys = {key: value for key, value in model.keys.items() if value and key not in ignored}
    return hashlib.sha256(repr(keys).encode()).hexdigest()[:16]
