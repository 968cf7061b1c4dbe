"""What an undefined name is a function of, as the derivative signs around it show."""

from collections import defaultdict
from collections.abc import Iterable
from typing import NamedTuple

from derivs.document.notation.tree import Tree
from derivs.document.resolve.surroundings import Surroundings


class Rate(NamedTuple):
    """That `name` is differentiated by `variable`. The sign is "d", or empty for a curly one."""

    name: Tree
    variable: Tree
    sign: str


class Dependence:
    """In `dL/dw = dL/dz dz/dw`, `L` is a function of `z` alone, since `z` leads on to `w`."""

    def __init__(self, around: Surroundings) -> None:
        self.around = around
        # Whether the link is read as a general rule, which no definition bears on.
        self.is_general = False
        self.rates: dict[str, list[Rate]] = defaultdict(list)
        # The arguments that a name is printed with, if they are plain names.
        self.printed: dict[str, list[Tree]] = {}

    def add(self, rate: Rate) -> None:
        # The `dx/dy` after a `dy/dx` is that of the inverse function.
        if rate.name.text not in self.reach([rate.variable.text]):
            self.rates[rate.name.text].append(rate)

    def reach(self, keys: Iterable[str]) -> set[str]:
        """These names, and all that they rest on by their rates and likeliest definitions."""
        found = [*dict.fromkeys(keys)]
        for key in found:
            own = [] if self.is_general else self.around.definitions(key)[:1]
            defined = (x for each in own for x in self.around.closure(each))
            moved = (rate.variable.text for rate in self.rates.get(key, ()))
            found += sorted({*defined, *moved} - {*found})
        return {*found}

    def arguments(self, key: str) -> list[Rate]:
        """One rate for each argument. One reaches another only where `d` differs from `∂`."""
        rates = {rate.variable.text: rate for rate in self.rates.get(key, ())[::-1]}
        printed = self.printed.get(key, [])
        if printed and rates.keys() <= self.reach(arg.text for arg in printed):
            return [Rate(Tree("name", text=key), arg, "") for arg in printed]
        return [
            rate
            for by, rate in reversed(rates.items())
            if self.has_both_signs(key, by)
            or by.lower() not in {x.lower() for x in self.reach(rates.keys() - {by})}
            or rates.keys() <= self.reach([by])
        ]

    def has_both_signs(self, key: str, by: str) -> bool:
        return len({r.sign for r in self.rates.get(key, ()) if r.variable.text == by}) > 1
