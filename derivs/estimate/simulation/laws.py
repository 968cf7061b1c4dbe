"""A law as text in, such as "1.8*beta(2, 6) - 0.7"; a function that draws from it out."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.random import Generator

from derivs.compiled.shapes import lengths_of
from derivs.data.tables import Array
from derivs.errors import InputError
from derivs.estimate.prepare.entries import Entries
from derivs.formula.arrays.axes import entry, entrywise, shape, shape_text
from derivs.formula.balls import to_float
from derivs.formula.builtins import as_value
from derivs.formula.graph import Node, contains, names, number, plain, rewrite, symbol, together
from derivs.formula.laws.table import LAWS
from derivs.formula.laws.vectors import VECTOR_LAWS, VectorLaw
from derivs.formula.read.text import read_text
from derivs.model.laws.densities import fitted
from derivs.native.kernel import Kernel


def evaluate(node: Node, values: Mapping[str, Any]) -> Any:
    if node.op == "symbol":
        return values[node.value]
    used = names(node)
    return Kernel(node, used)(*(values[name] for name in used)) if used else to_float(node)


@dataclass(frozen=True)
class Recipe:
    formula: Node
    # The symbol that stands for each draw, its law and its arguments, innermost first.
    draws: list[tuple[str, str, list[Node]]]

    @property
    def needs(self) -> list[str]:
        """The model's variables that it uses."""
        used = names(self.formula, *(a for _, _, arguments in self.draws for a in arguments))
        return [name for name in used if name not in [own for own, _, _ in self.draws]]

    def draw(self, rng: Generator, known: Mapping[str, Any], size: int) -> Array:
        values = dict(known)
        for name, law, arguments in self.draws:
            given = [evaluate(argument, values) for argument in arguments]
            try:
                values[name] = LAWS[law].draw(rng, *given, size).astype(float)
            except (ValueError, OverflowError) as error:
                remedy = f"It is {LAWS[law]}."
                raise InputError(f"`{law}` cannot take these values ({error})", remedy) from None
        return np.broadcast_to(evaluate(self.formula, values), size)


@dataclass(frozen=True)
class VectorRecipe:
    law: VectorLaw
    # The entries of each argument, row by row.
    arguments: list[list[Node]]

    @property
    def needs(self) -> list[str]:
        return names(*(node for argument in self.arguments for node in argument))

    def draw(self, rng: Generator, known: Mapping[str, Any], size: int) -> Array:
        given = [
            np.stack(np.broadcast_arrays(*(evaluate(node, known) for node in argument)), -1)
            for argument in self.arguments
        ]
        try:
            return _VECTOR_DRAWS[self.law.name](rng, (size, len(self.arguments[0])), *given)
        except ValueError as error:
            cause = f"`{self.law.name}` cannot take these values ({error})"
            raise InputError(cause, f"It is {self.law}.") from None


def _normal(rng: Generator, size: tuple[int, int], mean: Array, covariance: Array) -> Array:
    matrix = covariance.reshape(*covariance.shape[:-1], size[1], size[1])
    if not np.allclose(matrix, matrix.mT):
        raise ValueError("the covariance is not symmetric")
    return mean + (np.linalg.cholesky(matrix) @ rng.standard_normal((*size, 1)))[..., 0]


def _dirichlet(rng: Generator, size: tuple[int, int], alpha: Array) -> Array:
    if np.any(alpha <= 0):
        raise ValueError("an entry is not positive")
    # In logarithms, since a gamma draw with a small shape underflows.
    logs = np.log(rng.gamma(alpha + 1, size=size)) - rng.exponential(size=size) / alpha
    return np.exp(logs - np.logaddexp.reduce(logs, 1, keepdims=True))


def _categorical(rng: Generator, size: tuple[int, int], p: Array) -> Array:
    if not np.allclose(p.sum(-1), 1):
        raise ValueError("the chances do not sum to 1")
    return rng.multinomial(1, p, size[0]).astype(float)


_VECTOR_DRAWS: dict[str, Callable[..., Array]] = {
    "multivariate_normal": _normal,
    "dirichlet": _dirichlet,
    "categorical": _categorical,
}


def read_law(text: str, entries: Entries, variable: str) -> Sequence[Recipe | VectorRecipe]:
    """One recipe for a law of vectors. With other laws, each entry has draws of its own."""
    model, whole = entries.model, entries.model.calculus.variable(variable)
    written = as_value(read_text(text, replace(model.scope, draws=True)).node)
    draws: list[tuple[str, str, list[Node]]] = []

    def expand(node: Node) -> Node:
        return plain(model.expand(node))

    if written.op == "law" and (law := VECTOR_LAWS.get(written.value[0])):
        if contains(together(written.args), "law"):
            raise InputError(f"the arguments of `{law.name}` hold a draw", "Make that a column.")
        arguments = fitted(law, [*map(expand, written.args)], whole)
        return [VectorRecipe(law, [each_entry(entries, argument) for argument in arguments])]

    def name_draw(node: Node) -> Node:
        if node.op != "law":
            return node
        if (law := node.value[0]) not in LAWS:
            raise InputError(f"`{law}` is the law of a vector", "Let it stand alone.")
        draws.append(
            (name := f"#{len(draws)}", law, LAWS[law].completed([*map(expand, node.args)]))
        )
        return symbol(name)

    def spread(node: Node) -> list[Node]:
        if shape(node) not in ((), shape(whole)):
            cause = f"it has a part that is {shape_text(shape(node))}"
            raise InputError(cause, f"Make each a number or {shape_text(shape(whole))}.")
        return each_entry(entries, entrywise(lambda x, _: x, node, whole))

    formulas = spread(expand(rewrite(written, name_draw)))
    each = [(name, law, [*map(spread, arguments)]) for name, law, arguments in draws]
    return [
        Recipe(formula, [(name, law, [x[k] for x in given]) for name, law, given in each])
        for k, formula in enumerate(formulas)
    ]


def each_entry(entries: Entries, node: Node) -> list[Node]:
    """An expanded formula's entries, row by row, in the entries of the variables."""
    if not entries.model.forms:
        return [node]
    places = np.ndindex(lengths_of(shape(node), entries.sizes))
    return [entries.written_out(entry(node, [number(k + 1) for k in at])) for at in places]
