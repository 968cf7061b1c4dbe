"""Reads [noise]: the law of what is measured, given the exact observations."""

import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass

from derivs.errors import InputError, LimitError, at, did_you_mean
from derivs.formula.balls import to_float
from derivs.formula.builtins import as_value
from derivs.formula.domain import Interval
from derivs.formula.functions import exp
from derivs.formula.graph import ONE, ZERO, Node, names, plain, symbol
from derivs.formula.laws import frequencies
from derivs.formula.laws.table import LAWS
from derivs.formula.variables import as_written, sums_over_samples
from derivs.model.declared import Declared

MAX_NOISY_SOURCES = 5

# The smooth laws whose draws can lie around the exact value, each with the centre of its draws.
_SMOOTH: dict[str, Callable[..., Node]] = {
    "normal": lambda mean, sd: mean,
    "logistic": lambda centre, scale: centre,
    "student": lambda df, centre, scale: centre,
    "lognormal": lambda mu, sigma: exp(mu),
    "gamma": lambda shape, scale: shape * scale,
    "poisson": lambda mean: mean,
}
_USAGE = {name: str(LAWS[name]) for name in _SMOOTH} | {frequencies.NAME: "frequencies(shots)"}
_CALL = re.compile(r"\s*(\w+)\s*\((.*)\)\s*", re.DOTALL)


@dataclass(frozen=True)
class Measurement:
    """In the `arguments`, an observation's name stands for its exact value."""

    observations: tuple[str, ...]
    law: str
    arguments: tuple[Node, ...]

    @property
    def place(self) -> str:
        return f"[noise] {', '.join(self.observations)}"

    @property
    def is_of_shares(self) -> bool:
        return self.law == frequencies.NAME

    @property
    def ranges(self) -> dict[str, Interval]:
        """Those of the law's arguments, by name."""
        if self.is_of_shares:
            return {"shots": Interval(ONE, includes_low=True)}
        return dict(LAWS[self.law].parameters)

    @property
    def support(self) -> Interval:
        """Where each measured value lies."""
        if self.is_of_shares:
            return Interval(ZERO, ONE, True, True)
        return LAWS[self.law].support(*self.arguments)

    @property
    def centres(self) -> list[Node]:
        """What would be measured with no noise."""
        if self.is_of_shares:
            return [*map(symbol, self.observations)]
        return [_SMOOTH[self.law](*self.arguments)]

    def log_density(self, measured: Sequence[Node]) -> Node:
        if self.is_of_shares:
            return frequencies.log_probability(measured, self.centres, *self.arguments)
        return LAWS[self.law].log_density(*measured, *self.arguments)

    def out_of_range(self, argument: str, value: float) -> InputError:
        interval = self.ranges[argument]
        fault = "not positive" if value <= 0 else f"outside {interval}"
        cause = f"the `{argument}` of the noise is {value:g}, which is {fault}"
        return InputError(cause, f"It is {_USAGE[self.law]}, with `{argument}` in {interval}.")


def read_noise(model: Declared) -> tuple[Measurement, ...]:
    if not (table := model.keys["noise"]):
        return ()
    with at("[noise]"):
        if not model.sources:
            raise InputError("the model has no [mixing]", "Write the noise into `loglik`.")
        if model.forms:
            raise InputError("it needs a mixing of scalars", "Give each entry a name.")
        if len(model.sources) > MAX_NOISY_SOURCES:
            cause = f"there are {len(model.sources)} sources, and the most is {MAX_NOISY_SOURCES}"
            raise LimitError(cause, "Split the model.")
    found = []
    for key, text in table.items():
        with at(f"[noise] {key}"):
            found.append(_measurement(model, tuple(x.strip() for x in key.split(",")), text))
    listed = [x for measurement in found for x in measurement.observations]
    for name in model.observations:
        if listed.count(name) != 1:
            cause = f"`{name}` has {'two laws' if name in listed else 'no law'}"
            remedy = "Give each observation one, with a small level if it is nearly exact."
            raise InputError(cause, remedy, "[noise]")
    return tuple(found)


def _measurement(model: Declared, observations: tuple[str, ...], text: object) -> Measurement:
    for name in observations:
        if name not in model.observations:
            remedy = f"The observations are {', '.join(model.observations)}."
            hint = did_you_mean(name, model.observations)
            raise InputError(f"`{name}` is not an observation", hint + remedy)
    call = _CALL.fullmatch(str(text))
    if not call or call[1] not in _USAGE or (parts := _split(call[2])) is None:
        hint = did_you_mean(call[1], _USAGE) if call and call[1] not in _USAGE else ""
        remedy = f"{hint}The laws are {', '.join(_USAGE.values())}."
        raise InputError(f"{text!r:.60} is not a law of noise", remedy)
    law, row = call[1], LAWS.get(call[1])
    if row and observations[1:]:
        raise InputError(f"`{law}` is the law of one observation", "Give each an entry of its own.")
    if not (row.fewest <= len(parts) <= len(row.parameters) if row else len(parts) == 1):
        raise InputError(f"`{law}` has the wrong number of arguments", f"It is {_USAGE[law]}.")
    arguments = [_argument(model, part) for part in parts]
    if row and observations[0] not in names(*arguments):
        name = observations[0]
        remedy = f"Centre it there, as in normal({name}, 0.01)."
        raise InputError(f"the law does not depend on the exact `{name}`", remedy)
    found = Measurement(observations, law, tuple(row.completed(arguments) if row else arguments))
    _check_levels(model, found)
    return found


def _split(text: str) -> list[str] | None:
    """At the commas outside any bracket. None if a bracket closes that was not opened."""
    parts, depth = [""], 0
    for character in text:
        if (depth := depth + (character in "([") - (character in ")]")) < 0:
            return None
        if character == "," and not depth:
            parts.append("")
        else:
            parts[-1] += character
    return parts


def _argument(model: Declared, text: str) -> Node:
    node = plain(as_value(model.expand(text)))
    if sums_over_samples(node):
        raise InputError("it holds a sum over the samples", "Give the law for one sample.")
    allowed = [*model.observations, *model.data, *model.parameters]
    if stray := [name for name in names(node) if name not in allowed]:
        raise InputError(f"it depends on `{stray[0]}`", f"Use only {', '.join(allowed)}.")
    return as_written(node)


def _check_levels(model: Declared, measurement: Measurement) -> None:
    """Those that are numbers or parameters. Columns are checked with the data."""
    pairs = zip(measurement.ranges.items(), measurement.arguments, strict=True)
    for (name, interval), argument in pairs:
        low, high = interval.bounds
        if not names(argument):
            value = to_float(argument)
            if not (low < value < high or (value == low and interval.includes_low)):
                raise measurement.out_of_range(name, value)
        own = model.parameters.get(argument.value) if argument.op == "symbol" else None
        if own and own.bounds[0] < 0 <= low:
            cause = f"the level `{argument.value}` may be negative, and must be positive"
            raise InputError(cause, 'Declare it as "(0, oo)".')
