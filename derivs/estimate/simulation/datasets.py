"""Simulates seeded data from a model."""

from collections.abc import Callable, Mapping
from functools import partial
from graphlib import CycleError, TopologicalSorter
from numbers import Integral
from typing import Any, NamedTuple

import numpy as np
from numpy.random import Generator

from derivs.compiled.coordinates import Box
from derivs.data.tables import Array, Table, read_columns
from derivs.errors import InputError, LimitError, at, did_you_mean
from derivs.estimate.prepare.entries import Entries, entries_for
from derivs.estimate.prepare.layout import Layout
from derivs.estimate.simulation.laws import each_entry, evaluate, read_law
from derivs.estimate.simulation.measuring import measure
from derivs.estimate.simulation.sampling import draw_continuous, draw_discrete
from derivs.formula.domain import Interval
from derivs.formula.graph import Node, all_of, names, plain, postorder, symbol, where
from derivs.formula.write.text import to_text
from derivs.model.file import ModelLike, load
from derivs.model.model import Model

MAX_ROWS = 100_000_000
_ATTEMPTS = 2000
_BLOCK = 512  # rows, when each has a density of its own


class _Variable(NamedTuple):
    needs: list[str]
    # From the generator, the values drawn so far and the indices of the rows to fill.
    draw: Callable[[Generator, dict[str, Any], np.ndarray], Array]


def simulate(
    model: ModelLike,
    rows: int,
    params: Mapping[str, Any] | None = None,
    laws: Mapping[str, Any] | None = None,
    *,
    seed: int = 0,
    sources: bool = False,
    noise: Mapping[str, str] | None = None,
    sizes: Mapping[str, Any] | None = None,
) -> dict[str, Array]:
    """Draw the columns that `fit` needs, and the true sources too if asked.

    `laws` has an entry for each data column, and each source, with no declared law or density: text
    such as "normal(a + b*x, 0.5)", a frozen SciPy distribution, or an array to use as it is.
    The law "continuous" or "discrete" draws a column from the model's `loglik`.
    A row that falls outside the domain or breaks an assumption is drawn again.
    The observations get the model's [noise], or the `noise` given in its place.
    An array has its rows along the first axis. `sizes` gives those that no array among the
    `params` or the `laws` fixes.

    >>> model = Model(sources={"s": "real"}, parameters={"a": "(0, oo)"}, mixing={"x": "a*s"})
    >>> simulate(model, 100, {"a": 2}, {"s": "uniform(-1, 1)"})["x"].shape
    (100,)
    """
    model = load(model).with_noise(noise)
    model.require_explicit("simulate")
    for name, number, least in (("rows", rows, 1), ("seed", seed, 0)):
        if not isinstance(number, Integral) or number < least:
            raise InputError(f"`{name}` is {number!r}", f"Give a whole number from {least} up.")
    if rows > MAX_ROWS:
        raise LimitError(f"there are more than {MAX_ROWS:,} rows", "Simulate them in parts.")
    if model.forms and model.sources:
        raise InputError("derivs cannot simulate a mixing with arrays", "Name each entry.")
    if symmetric := [x for x in model.data if model.domain.form(x).is_symmetric]:
        cause = f"derivs cannot draw the symmetric matrix `{symmetric[0]}`"
        raise InputError(cause, "Draw a real one, and define this from it.")
    laws = _with_declared(model, laws or {})
    given = {x: np.asarray(law) for x, law in laws.items() if x in model.forms and np.ndim(law)}
    entries = entries_for(model, Table(given), sizes, params)
    values = Layout(entries, {}, None).read(params, "params")
    if missing := [x for x in model.parameters if not values.keys() >= {*entries.names(x)}]:
        raise InputError(f"no value is given for {', '.join(missing)}", "Set every parameter.")
    with np.errstate(all="ignore"):
        variables = _variables(entries, laws, rows)
        drawn = _draw_rows(entries, variables, values, rows, rng := np.random.default_rng(seed))
        observed = {
            x: evaluate(g, values | drawn) + np.zeros(rows) for x, g in model.mixing.items()
        }
    for name, column in observed.items():
        if not np.isfinite(column).all():
            cause = f"the mixing of `{name}` is undefined for some of the sources drawn"
            raise InputError(cause, "Narrow their laws or their domains.")
    observed |= measure(model.noise, values | drawn | observed, rng)
    return observed | {name: drawn[name] for name in (*model.data, *(sources * [*model.sources]))}


def _with_declared(model: Model, laws: Mapping[str, Any]) -> dict[str, Any]:
    return {name: law for name, law in model.keys["laws"].items() if name in model.data} | {**laws}


def _variables(entries: Entries, laws: Mapping[str, Any], rows: int) -> dict[str, _Variable]:
    """How to draw each source and data column, in an order that works."""
    model = entries.model
    wanted = [*model.data, *model.sources]
    if not wanted:
        raise InputError("the model has nothing to draw", "Declare [sources] or [data].")
    for name in laws:
        if name not in wanted:
            remedy = f"{did_you_mean(str(name), wanted)}Laws are for {', '.join(wanted)}."
            raise InputError(f"`{name}` is neither a source nor a data column", remedy)
    if missing := [name for name in wanted if name not in laws and name not in model.densities]:
        remedy = f"Give each a law, such as {missing[0]}=uniform(0, 1)."
        if not model.sources:
            remedy += " The law `continuous` or `discrete` draws the response from `loglik`."
        raise InputError(f"no law is given for {', '.join(missing)}", remedy)
    variables = {}
    for name in wanted:
        with at(f"the law of `{name}`"):
            variables[name] = _variable(entries, name, laws.get(name, "continuous"), rows)
            if stray := [x for x in variables[name].needs if x in model.observations]:
                raise InputError(f"it uses the observation `{stray[0]}`", "Use the sources.")
    whole = {x: name for name in variables for x in entries.names(name)}
    needs = {name: [whole[x] for x in v.needs if x in whole] for name, v in variables.items()}
    try:
        return {name: variables[name] for name in TopologicalSorter(needs).static_order()}
    except CycleError as error:
        cycle = ", ".join(error.args[1][1:])
        raise InputError(f"the laws of {cycle} form a cycle", "Give one a plain law.") from None


def _variable(entries: Entries, name: str, law: Any, rows: int) -> _Variable:
    if hasattr(law, "rvs"):
        # A law of numbers draws each entry, and one of vectors all at once.
        each = entries.shapes[name] if hasattr(law, "ppf") else ()
        return _Variable([], lambda rng, _, at: law.rvs(size=(len(at), *each), random_state=rng))
    if np.ndim(law):
        is_array = bool(entries.shapes[name])
        column = np.asarray(law) if is_array else read_columns({name: law}, [name]).columns[name]
        if len(column) != rows:
            raise InputError(f"it has {len(column)} values for {rows} rows", "Give one a row.")
        return _Variable([], lambda _, __, index: column[index])
    if (text := str(law).strip()) in ("continuous", "discrete"):
        return _from_density(entries, name, text == "discrete")
    parts = read_law(text, entries, name)
    return _Variable(
        [x for part in parts for x in part.needs],
        lambda rng, known, at: np.column_stack([part.draw(rng, known, len(at)) for part in parts]),
    )


def _from_density(entries: Entries, name: str, is_discrete: bool) -> _Variable:
    model = entries.model
    if entries.shapes[name]:
        raise InputError("an array cannot be drawn from `loglik`", "Give it a named law.")
    if model.sources and name not in model.densities:
        raise InputError("it has no declared density", "Give a law such as uniform(0, 1).")
    formula = model.densities.get(name) if model.sources else None
    density = plain(model.calculus.sample_loglik) if formula is None else formula
    [density] = each_entry(entries, density)
    needs = [other for other in names(density) if other != name]
    varying = [other for other in needs if other not in entries.parameters]
    differences = _differences(density, name)
    interval = model.domain.intervals[name]
    if interval.is_whole and not is_discrete:
        raise InputError(f"it is declared {interval}, which is not continuous", "Use `discrete`.")

    def quantiles(known: dict[str, Any], levels: Array) -> tuple[Array, Array]:
        def value(node: Node, points: Array) -> Array:
            return evaluate(node, known | {name: points}) + np.zeros(points.shape)

        log_density, *parts = (partial(value, node) for node in (density, *differences))
        count = len(levels) if varying else 1
        if is_discrete:
            return draw_discrete(log_density, parts, interval.whole_ends, count, levels)
        return draw_continuous(log_density, parts, Box.of([interval]), count, levels)

    def draw(rng: Generator, known: dict[str, Any], index: np.ndarray) -> Array:
        levels, parts = 1 - rng.random(len(index)), []
        size = _BLOCK if varying else len(index)
        for start in range(0, len(index), size):
            rows = slice(start, start + size)
            block = known | {other: known[other][rows, None] for other in varying}
            drawn, mass = quantiles(block, levels[rows])
            if not start and formula is None:
                _require_constant_mass(
                    entries.parameters, block, mass, lambda k: quantiles(k, levels[:size])[1]
                )
            parts.append(drawn)
        return np.concatenate(parts)

    return _Variable(needs, draw)


def _differences(density: Node, name: str) -> list[Node]:
    """The sums and comparisons inside a density that can place a component of `name`."""
    return [
        node if node.op in ("add", "sub") else node.args[0] - node.args[1]
        for node in postorder(density)[:-1]
        if node.op in ("add", "sub", "lt", "le", "eq", "ne") and name in names(node)
    ]


def _require_constant_mass(
    parameters: Mapping[str, Interval],
    known: dict[str, Any],
    mass: Array,
    mass_at: Callable[[dict[str, Any]], Array],
) -> None:
    """A `loglik` whose mass moves with the parameters is not the density of the response."""
    box = Box.of(parameters.values())
    free = box.free(np.array([known[name] for name in parameters]))
    moved = box.point(free * (1 - 0.1 / np.arange(1, len(free) + 1)) + 0.05 * (box.ends > 0))
    other = mass_at(known | dict(zip(parameters, moved, strict=True)))
    if np.abs(other - mass).max() > 0.005:
        raise InputError(
            "`loglik` is not its density, as its total mass changes with the parameters",
            "Put back any terms that were left out, or give a law such as normal(a + b*x, 1).",
        )


def _draw_rows(
    entries: Entries,
    variables: dict[str, _Variable],
    values: dict[str, float],
    rows: int,
    rng: Generator,
) -> dict[str, Array]:
    model = entries.model
    rules: dict[str, Node] = {
        f"`{name}` inside {interval}": all_of(ends)
        for name, interval in (model.data | model.sources).items()
        if (ends := [c for x in entries.names(name) for c in interval.conditions(symbol(x))])
    }
    # A law that mostly misses its interval is a slip; an assumption may well be rarely met.
    least = dict.fromkeys(rules, 0.5)
    for rule in filter(names, model.domain.assumptions):
        rules[f"`{to_text(rule)}`"] = all_of(entries.instances(rule)) if model.forms else rule
    columns = {name: np.empty((rows, *entries.shapes[name])) for name in variables}
    pending = np.arange(rows)
    for attempt in range(_ATTEMPTS):
        known: dict[str, Any] = dict(values)
        for name, variable in variables.items():
            with at(f"the law of `{name}`"):
                drawn = np.reshape(variable.draw(rng, known, pending), (len(pending), -1))
                if drawn.shape[1] != len(own := entries.names(name)):
                    cause = f"it gives {drawn.shape[1]} values for each row"
                    raise InputError(cause, f"Give {len(own)}.")
                known |= zip(own, drawn.T.astype(float, "C"), strict=True)
                each = np.column_stack([known[x] for x in own])
                columns[name][pending] = each.reshape(-1, *entries.shapes[name])
                if not np.isfinite(drawn).all():
                    raise InputError("it gives values that are not finite", "Check its formula.")
                if name in model.domain.whole_names and np.any(drawn % 1):
                    raise InputError("it gives values that are not whole", "Use a law of counts.")
        good = np.ones(len(pending), bool)
        for text, rule in rules.items():
            holds = evaluate(where(rule, 1, 0), known) == 1
            is_hopeless = not np.any(holds) and (np.ndim(holds) == 0 or attempt == _ATTEMPTS - 1)
            is_rare = not attempt and np.mean(holds) < least.get(text, 0.01) - 0.3 / rows**0.5
            if is_hopeless or is_rare:
                cause = f"{np.mean(holds):.0%} of the rows drawn have {text}"
                raise InputError(cause, "Change the values or the laws.")
            good &= holds
        if not len(pending := pending[~good]):
            return columns
    raise InputError("some rows never fall in the domain", "Change the values or the laws.")
