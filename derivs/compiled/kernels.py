"""Compiles a model's formulas to functions that run as machine code.

A bundled model's routines are read from its files in `derivs_kernels`, by running those on tracers.
"""

from __future__ import annotations

import inspect
from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from functools import cached_property, lru_cache, partial
from importlib import import_module
from typing import Any

import numpy as np

from derivs.compiled.accuracy.alarms import Mending, flagged
from derivs.compiled.accuracy.audit import Audit
from derivs.compiled.accuracy.survey import survey
from derivs.compiled.array_kernels import ArrayKernel
from derivs.emit.python import identifiers, module_name
from derivs.errors import InputError, at, did_you_mean
from derivs.formula.builtins import CONSTANTS
from derivs.formula.graph import Node, build, contains, names, together
from derivs.formula.operations import SUMS
from derivs.formula.read.tracing import trace
from derivs.formula.variables import as_written
from derivs.lower.catalogue import Routines, fingerprint, own_names, routine_names
from derivs.lower.derivation import Derivation
from derivs.lower.finishing import beside_sinh, spelt_out, tidied
from derivs.lower.likelihood import bends_of_each_sample, through_predictors
from derivs.lower.routine import Routine, flat, jointly
from derivs.lower.stable.rewriting import Stable
from derivs.model.file import ModelLike, bundled_names, load
from derivs.model.model import Model
from derivs.native.arguments import in_order, real_array
from derivs.native.kernel import Kernel
from derivs.native.program import Machine


@dataclass(frozen=True)
class Graphs:
    """A routine's arguments, by the model's names, and its outputs as graphs."""

    arguments: tuple[str, ...]
    outputs: Any
    # The same, before constants were rounded and functions were spelt out.
    unrounded: Any

    @property
    def audit(self) -> Audit:
        return Audit([*flat(self.outputs)], [*flat(self.unrounded)])


def kernel(
    model: ModelLike, formula: Any, *, cpu: str | None = None, threads: int | None = None
) -> ModelKernel | ArrayKernel | Mending | Solving:
    """Compile a formula, the name of an entry of [kernels], or a list of them in one pass.

    >>> kernel(Model(data={"x": "real"}), "partial(x^3, x)")(x=2.0)
    12.0

    `cpu` is "avx512", "avx2", "sse2" or "neon"; by default it is this machine's.
    """
    model = load(model)
    given = _kernel(model, formula, cpu, threads)
    if model.unknowns.keys().isdisjoint(given.names):
        return given
    return Solving(given, model, formula, Machine(cpu, threads))


def _kernel(
    model: Model, formula: Any, cpu: str | None, threads: int | None
) -> ModelKernel | ArrayKernel | Mending:
    with at(model.place):
        found = pieces(model).routine(formula)
    if isinstance(found, Routine):
        return ArrayKernel(found, model, Machine(cpu, threads))
    thorough = partial(_thorough_formulas, model, formula)
    compile_ = partial(ModelKernel, model=model, cpu=cpu, threads=threads)
    return checked(found, model, compile_, thorough)


def checked(
    graphs: Graphs,
    model: Model,
    compile_: Callable[[Graphs], Kernel],
    thorough: Callable[[], Graphs] | None = None,
) -> Any:
    """The kernel, with a running error bound if the graphs lose digits anywhere in the domain."""
    audit = graphs.audit
    if not (harm := survey(audit, model.domain.intervals)):
        return compile_(graphs)
    outputs = flagged(audit, harm, Stable(model.domain.intervals).declared)
    again = partial(checked, model=model, compile_=compile_)
    alarmed = compile_(replace(graphs, outputs=outputs))
    return Mending(alarmed, audit, thorough, again, isinstance(graphs.outputs, Node))


def _thorough_formulas(model: Model, formula: Any) -> Graphs:
    return pieces(model, thorough=True).formulas(formula)


def fuse(
    each: Iterable[Callable[..., Any]] = (), summed: Iterable[Callable[..., Any]] = ()
) -> Kernel:
    """One pass over several generated functions: the values of `each`, then the other sums."""
    values, totals = ([_trace(function, {}) for function in group] for group in (each, summed))
    outputs = [node for graphs in values for node in flat(graphs.outputs)]
    outputs += [build("sum", node) for graphs in totals for node in flat(graphs.outputs)]
    return Kernel(outputs, list(dict.fromkeys(a for t in values + totals for a in t.arguments)))


class Solving:
    """A kernel that holds unknowns. A call by names that gives none of them solves for them."""

    def __init__(self, given: Any, model: Model, formula: Any, machine: Machine) -> None:
        self._given, self._model, self._formula, self._machine = given, model, formula, machine
        self.names = given.names

    def __call__(self, /, *values: Any, **named: Any) -> Any:
        if values or not self._model.unknowns.keys().isdisjoint(named):
            return self._given(*values, **named)
        return self._solving(**named)

    def __repr__(self) -> str:
        return repr(self._given)

    @cached_property
    def _solving(self) -> ArrayKernel:
        with at(self._model.place):
            routine = pieces(self._model).solving(self._formula)
        # In ball arithmetic, a search would take seconds for each sample.
        return ArrayKernel(routine, self._model, self._machine, is_checked=False)


class ModelKernel(Kernel):
    """Call it with numbers or arrays, by name or in the order of `names`.

    Any variable of the model may be given: one that is not needed still shapes the result.
    """

    def __init__(self, graphs: Graphs, model: Model, cpu: str | None, threads: int | None) -> None:
        super().__init__(graphs.outputs, graphs.arguments, cpu, threads)
        roots = list(flat(graphs.outputs))
        self._outputs, self._options = graphs.outputs, (cpu, threads)
        self._known = frozenset({*model.variables, *graphs.arguments})
        self._needed = frozenset(names(*roots))
        has_sums = contains(together(flat(graphs.unrounded)), *SUMS)
        self._scalars = tuple(model.parameters) if has_sums else ()
        self._samples = self._known - model.parameters.keys() if has_sums else frozenset()
        self._by_names: dict[tuple[str, ...], Kernel] = {}

    def __repr__(self) -> str:
        return f"<kernel of {', '.join(self.names) or 'no arguments'}>"

    def _general(self, /, *values: Any, **named: Any) -> Any:
        if self._scalars:
            self._check_scalars(dict(zip(self.names, values, strict=False)) | named)
        if values or named.keys() == set(self.names):
            return super()._general(*values, **named)
        return (self._by_names.get(given := tuple(named)) or self._for(given))(*named.values())

    def _for(self, given: tuple[str, ...]) -> Kernel:
        lacks_samples = self._samples and self._samples.isdisjoint(given)
        if lacks_samples or not self._needed <= set(given) <= self._known:
            spare = [name for name in given if name in self._known and name not in self.names]
            wanted = [a for a in self.names if a in self._needed or a in given or lacks_samples]
            # This raises, naming what is missing or unknown.
            in_order([*wanted, *spare], (), dict.fromkeys(given))
        self._by_names[given] = Kernel(self._outputs, given, *self._options)
        return self._by_names[given]

    def _check_scalars(self, given: dict[str, Any]) -> None:
        for name in self._scalars:
            x = given.get(name, 0.0)
            if type(x) is not float and np.ndim(real_array(name, x)):
                raise InputError(
                    f"the parameter `{name}` is an array, in a formula with a sum over the samples",
                    "Give one number, or declare it under [data].",
                )


class Pieces:
    """A model's routines as graphs, each made when it is first needed.

    Those of the likelihood are for one sample, in the sources, and leave undeclared densities out.
    `thorough` ones keep their digits in more places, and run more slowly.
    """

    def __init__(self, model: Model, thorough: bool) -> None:
        self.model, self.thorough = model, thorough
        self._own: dict[str, Graphs] = {}
        self._of_arrays: dict[str, Routine] = {}
        self._routines = Routines(model, self.thorough)

    def own(self, which: str) -> Graphs:
        """One of the routines that come with the model."""
        if which not in self._own:
            name = own_names(self.model).get(which, which)
            self._own[which] = self._saved(name) or _direct(
                Routines(self.model, self.thorough).own(which)
            )
        return self._own[which]

    def of_arrays(self, which: str) -> Routine:
        """Likewise, for a model whose likelihood has arrays."""
        if which not in self._of_arrays:
            self._of_arrays[which] = _for_machine(self._routines.own(which))
        return self._of_arrays[which]

    def formulas(self, formula: Any) -> Graphs:
        """Those of `routine`, for formulas of scalars."""
        if isinstance(found := self.routine(formula), Routine):
            raise InputError("this needs a formula of scalars", "Write out its entries.")
        return found

    def routine(self, formula: Any) -> Graphs | Routine:
        """For a formula, or a list of them. A name in [kernels] stands for its entry."""
        model = self.model
        if isinstance(formula, list | tuple):
            return _ready(Routines(model, self.thorough).formulas("kernel", self._text(formula)))
        if (name := self._entry(formula)) is not None:
            return self._saved(name) or _ready(Routines(model, self.thorough).entry(name))
        for name, entry in model.kernels.items():
            if isinstance(formula, str) and entry == formula and (saved := self._saved(name)):
                return saved
        return _ready(Routines(model, self.thorough).formulas("kernel", formula))

    def solving(self, formula: Any) -> Routine:
        """Likewise, with the unknowns solved for."""
        return _for_machine(self._routines.solving(self._text(formula)))

    @cached_property
    def inverse(self) -> dict[str, Node]:
        found = self.own("inverse").outputs if self.model.inverse else ()
        return dict(zip(self.model.sources, found, strict=False))

    @cached_property
    def hessian_factors(self) -> Graphs | None:
        routine = through_predictors(Derivation(self.model))
        return _direct(routine) if routine else None

    @property
    def mixing(self) -> list[Node]:
        return list(self.own("mixing").outputs) if self.model.sources else []

    @property
    def jacobian_matrix(self) -> list[list[Node]]:
        return list(map(list, self.own("mixing_jacobian").outputs)) if self.model.sources else []

    @property
    def rates(self) -> dict[str, list[Node]]:
        rows = self.own("source_rates").outputs if self.model.sources else ()
        return dict(zip(self.model.sources, map(list, rows), strict=True))

    @property
    def loglik(self) -> Node:
        return next(flat(self.own("sample_loglik_and_gradient").outputs))

    @property
    def gradient(self) -> list[Node]:
        return list(self.own("sample_loglik_and_gradient").outputs[1])

    @cached_property
    def hessian(self) -> list[list[Node]]:
        return list(map(list, _direct(bends_of_each_sample(Derivation(self.model))).outputs))

    def _text(self, formula: Any) -> Any:
        if isinstance(formula, list | tuple):
            return [*map(self._text, formula)]
        return self.model.kernels.get(self._entry(formula), formula)

    def _entry(self, formula: Any) -> Any:
        """The entry of [kernels] that is meant. A declared name keeps its meaning."""
        is_name = isinstance(formula, str) and formula not in self.model.scope.roles
        if is_name and formula in self.model.kernels:
            return formula
        if (
            is_name
            and formula.isidentifier()
            and (hint := did_you_mean(formula, self.model.kernels))
            and formula not in CONSTANTS
        ):
            raise InputError(f"there is no kernel `{formula}`", hint.strip())
        return None

    def _saved(self, name: str) -> Graphs | None:
        model = self.model
        if model.name not in bundled_names():
            return None
        try:
            module = import_module(f"derivs_kernels.{module_name(model.name)}")
        except ModuleNotFoundError:
            return None
        if fingerprint(model) != module.FINGERPRINT:
            return None
        spellings = identifiers(model.variables)
        function = getattr(module, identifiers(routine_names(model))[name])
        return _trace(function, {b: a for a, b in spellings.items()})


def _ready(routine: Routine) -> Graphs | Routine:
    return _direct(routine) if routine.shapes is None else _for_machine(routine)


def _for_machine(routine: Routine) -> Routine:
    outputs = jointly(lambda root: tidied(spelt_out(root)), routine.outputs)
    return replace(routine, outputs=outputs, unrounded=routine.outputs)


def _direct(routine: Routine) -> Graphs:
    outputs = jointly(
        lambda root: tidied(as_written(spelt_out(beside_sinh(root)))), routine.outputs
    )
    return Graphs(routine.arguments, outputs, routine.outputs)


@lru_cache(maxsize=32)
def pieces(model: Model, thorough: bool = False) -> Pieces:
    return Pieces(model, thorough)


def _trace(function: Callable[..., Any], renamed: dict[str, str]) -> Graphs:
    arguments = tuple(renamed.get(name, name) for name in inspect.signature(function).parameters)
    outputs = jointly(tidied, trace(function, arguments))
    return Graphs(arguments, outputs, outputs)
