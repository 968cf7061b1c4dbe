"""Builds the routines of a model with arrays: its kernels, and its likelihood's derivatives."""

from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import cached_property
from typing import Any

from derivs.errors import InputError
from derivs.formula.arrays.axes import entrywise, opened
from derivs.formula.functions import absolute, equal
from derivs.formula.graph import (
    ONE,
    SAMPLE,
    SAMPLES,
    UNDEFINED,
    ZERO,
    Node,
    all_of,
    build,
    names,
    plain,
    where,
)
from derivs.formula.laws.notation import MOMENTS
from derivs.formula.variables import assign
from derivs.lower import descriptions
from derivs.lower.arrays.branches import with_missing_entries, with_safe_branches
from derivs.lower.arrays.lowering import Lowering
from derivs.lower.arrays.quadrature import with_quadrature
from derivs.lower.arrays.roots import solution
from derivs.lower.arrays.stability import Stability, requires
from derivs.lower.derivation import computable
from derivs.lower.likelihood import may_miss_values
from derivs.lower.routine import (
    MINUS_INFINITY,
    RESULTS,
    Label,
    Nested,
    Routine,
    flat,
    jointly,
    mapped,
)
from derivs.lower.tensors.contraction import contracted
from derivs.lower.tensors.differentiation import Derivatives
from derivs.lower.tensors.finishing import finished
from derivs.lower.tensors.sizes import origins, sizes_in
from derivs.lower.tensors.sources import (
    in_order,
    joins_samples,
    parts,
    shape_of,
    stored,
    tensor,
)
from derivs.model.calculus.expander import Bindings
from derivs.model.calculus.expansion import Calculus
from derivs.model.model import Model


class _Computing(Calculus):
    """A calculus that differentiates the stable forms."""

    def __init__(self, model: Model, stability: Stability) -> None:
        super().__init__(model)
        self.stability, self._whole, self.indexing = stability, model, model.calculus.indexing

    def _expand_one(self, node: Node, args: list[Node], bindings: Bindings) -> Node:
        if node.op not in (*MOMENTS, "integral_over"):
            return super()._expand_one(node, args, bindings)
        # Closed forms are found for integrands as written, not for their stable forms.
        return computable(with_quadrature(self._whole.calculus.expand(node, bindings)), self._whole)

    def _chain_rule(self, f: Node, rates: Mapping[str, Node]) -> Node:
        return self.stability.derivative(f, rates)


class ArrayDerivation:
    def __init__(self, model: Model) -> None:
        self.model = model
        self.stability = Stability(model.domain.intervals)
        self.calculus = _Computing(model, self.stability)
        self.lowering = Lowering(model)
        parameters = [*map(self.lowering.variable, model.parameters)]
        self.derivatives = Derivatives(parameters, self.stability.leaves)

    def formulas(self, name: str, formulas: Any, solves: bool = False) -> Routine:
        """For one formula, or for a list of them. It takes the unknowns, unless it `solves`."""
        model, several = self.model, isinstance(formulas, list | tuple)
        read = [model.read_value(formula) for formula in (formulas if several else [formulas])]
        expanded = [self.calculus.expand(formula) for formula in read]
        if solves:
            expanded = [assign(formula, solution(model).values) for formula in expanded]
        values = tuple(map(self._result, expanded))
        about = descriptions.of_formulas(model, read)
        return self._routine(name, about, values if several else values[0], names(*expanded))

    def unknowns(self, name: str) -> Routine:
        return self.formulas(name, [*self.model.unknowns], solves=True)

    def failure(self, name: str) -> Routine:
        """At valid parameters: 1 if there are several solutions, and -1 if the search failed."""
        _, *conditions = solution(self.model)
        several, lost = (
            contracted(self.lowering(self.stability(where(x, 1, 0))), [SAMPLE]) for x in conditions
        )
        found = where(several > 0, 1, where(lost > 0, -1, 0))
        found = where(self._is_allowed([SAMPLE], self.model.unknowns), found, 0)
        return self._routine(name, [], found, self._arguments, RESULTS[:1])

    def inverse(self, name: str) -> Routine:
        model = self.model
        about = [
            f"The sources ({', '.join(model.sources)}).",
            *descriptions.of_table(model, "inverse"),
        ]
        values = tuple(self._result(self._sources[source]) for source in model.sources)
        return self._routine(name, about, values, self._arguments)

    def mixing(self, name: str) -> Routine:
        model = self.model
        heading = f"The observations ({', '.join(model.observations)})."
        values = tuple(map(self._result, model.mixing.values()))
        variables = [*model.sources, *model.data, *model.parameters]
        return self._routine(
            name, [heading, *descriptions.of_table(model, "mixing")], values, variables
        )

    def of_all_samples(self, name: str, order: int) -> Routine:
        """The mean log-likelihood and its derivatives up to `order`."""
        total = contracted(self._term, [SAMPLE]) / SAMPLES
        is_finite = self._is_allowed([SAMPLE]) & build("is_finite", total)
        outputs: list[Nested] = [where(is_finite, total, MINUS_INFINITY)]
        if order:
            outputs.append(_only_if(is_finite, tuple(self.derivatives.gradient(total))))
        if order == 2:
            outputs.append(_only_if(is_finite, self._hessian(total)))
        about = descriptions.of_likelihood(self.model, "The mean log-likelihood", order, [])
        whole = tuple(outputs) if order else outputs[0]
        routine = self._routine(name, about, whole, self._arguments, RESULTS[: order + 1])
        return replace(routine, is_mean=not joins_samples(self._term, self._is_allowed([])))

    def of_each_sample(self, name: str) -> Routine:
        is_finite = self._is_allowed([]) & build("is_finite", self._term)
        value = tensor(where(is_finite, self._term, MINUS_INFINITY), [SAMPLE])
        scores = _only_if(is_finite, tuple(self.derivatives.scores(self._term, [SAMPLE])))
        about = descriptions.of_likelihood(self.model, "Each sample's log-likelihood", 1, [])
        return self._routine(name, about, (value, scores), self._arguments, RESULTS[:2])

    @cached_property
    def labels(self) -> dict[Node, Label]:
        """For the arrays that the model defines, where a routine computes them as written."""
        found, entries = {}, self.model.entries
        for name in (x for x in entries.tables["define"] if x not in entries.arguments):
            whole = plain(self.model.calculus.entry("define", name))
            axes, body = opened(whole)
            # A definition that nothing here uses need not be one that can be compiled.
            with suppress(InputError):
                read = stored(self.lowering(self.stability(body)))
                if read.indices == (*whole.free, *axes) and read.args:
                    node = finished(read.args[0] if read.op == "view" else read)
                    is_entrywise = node.op == "tensor" and not parts(node).summed
                    found[node.args[0] if is_entrywise else node] = Label(name, is_own=True)
        return found

    def _result(self, expanded: Node) -> Node:
        """Its axes are the samples, the free indices by name, and then its own."""
        axes, body = opened(with_missing_entries(expanded, self.model))
        free = sorted(expanded.free, key=lambda i: (i is not SAMPLE, str(i.value[0])))
        definite = all_of(self._definite(names(expanded)))
        return tensor(self.lowering(self.stability(body) * requires(definite)), [*free, *axes])

    @cached_property
    def _arguments(self) -> list[str]:
        return [*self.model.observations, *self.model.data, *self.model.parameters]

    @cached_property
    def _sources(self) -> dict[str, Node]:
        """And the unknowns, in the observations and the parameters."""
        sources = dict(solution(self.model).values)
        for name, formula in self.model.inverse.items():
            sources[name] = assign(formula, sources)
        return sources

    @cached_property
    def _term(self) -> Node:
        """One sample's log-likelihood, in the observations."""
        model = self.model
        if model.sources and not model.inverse:
            raise InputError(
                "the likelihood of a mixing of arrays needs its inverse", "Give it an [inverse]."
            )
        term = assign(plain(self.calculus.sample_loglik), self._sources)
        stable = self.stability.weighted(with_missing_entries(term, model), model.parameters)
        return self.lowering(with_safe_branches(stable))

    def _is_allowed(self, over: Sequence[Node], apart_from: Iterable[str] = ()) -> Node:
        """That parameters and sources are in the domain, for all entries and these indices."""
        model, conditions = self.model, self._definite(self.model.parameters)
        for name, interval in (model.parameters | model.sources).items():
            conditions += interval.conditions(opened(model.calculus.variable(name))[1])
        conditions += [a for a in model.domain.assumptions if not {*names(a)} <= model.data.keys()]
        for x, mixing in model.mixing.items():
            # x = √s has the inverse s = x², which also answers for a negative x.
            if may_miss_values(mixing, model.sources):
                conditions.append(entrywise(_is_close, mixing, model.calculus.variable(x)))
        tests = []
        for condition in (x for x in conditions if {*apart_from}.isdisjoint(names(x))):
            test = opened(assign(condition, self._sources))[1]
            failures = self.lowering(self.stability(where(test, 0, 1)))
            summed = in_order(failures, (i for i in failures.free if i is not SAMPLE or i in over))
            is_plain = not summed and failures.op == "where" and failures.args[1:] == (ZERO, ONE)
            tests.append(failures.args[0] if is_plain else equal(contracted(failures, summed), 0))
        return all_of(tests)

    def _definite(self, variables: Iterable[str]) -> list[Node]:
        model = self.model
        wanted = (name for name in variables if model.domain.form(name).is_definite)
        return [build("definite", model.calculus.variable(x)) > 0 for x in dict.fromkeys(wanted)]

    def _hessian(self, total: Node) -> Nested:
        upper, count = self.derivatives.hessian(total), len(self.model.parameters)

        def block(a: int, b: int) -> Node:
            if a <= b or upper[b, a].op != "tensor":
                return upper[min(a, b), max(a, b)]
            body, axes, _, _ = parts(upper[b, a])
            first = len(self.model.shape_of([*self.model.parameters][b]))
            return tensor(body, axes[first:] + axes[:first])

        return tuple(tuple(block(a, b) for b in range(count)) for a in range(count))

    def _routine(
        self,
        name: str,
        about: Sequence[str],
        outputs: Nested,
        variables: Iterable[str],
        results: tuple[str, ...] = (),
    ) -> Routine:
        model, outputs = self.model, jointly(finished, outputs)
        wanted = {*variables}
        shapes = {x: shape_of(self.lowering.variable(x)) for x in model.variables}
        # A size that no argument fixes is given by a further variable, or else as a number.
        for size in sizes_in(flat(outputs)):
            holders = [x for x in model.variables if size in sizes_in(shapes[x])]
            wanted.update(holders[:1] if wanted.isdisjoint(holders) else ())
        own = {x: shapes[x] for x in model.variables if x in wanted}
        numbers: list[Node] = []
        for size in sizes_in([*flat(outputs), *(size for shape in own.values() for size in shape)]):
            if size not in (origin.size for origin in origins(own, numbers)):
                numbers.append(size)
        if SAMPLES in numbers:
            raise InputError("there are no samples to sum over", "Declare a name under [data].")
        arguments = (*own, *(size.value for size in numbers))
        return Routine(
            name, tuple(about), arguments, model.per_sample, outputs, results, shapes=own
        )


def _is_close(a: Node, b: Node) -> Node:
    return absolute(a - b) <= (1 + absolute(b)) / 10**6


def _only_if(exists: Node, derivatives: Nested) -> Nested:
    """`exists` may have the samples' index, which is then each tensor's first axis."""

    def masked(node: Node) -> Node:
        body, axes, _, _ = parts(node)
        return tensor(where(exists, body, UNDEFINED), axes)

    return mapped(masked, derivatives)
