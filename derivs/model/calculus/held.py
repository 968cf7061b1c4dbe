"""`partial(U, T, fixed(P))`: the derivative along which P stays, while a variable gives way."""

import copy
from collections.abc import Iterable, Sequence
from functools import partial

from derivs.errors import InputError
from derivs.formula.arrays.axes import opened, shape
from derivs.formula.degrees import degrees
from derivs.formula.graph import Node, names, plain
from derivs.formula.write.text import to_text
from derivs.model.calculus.derivatives import Derivatives
from derivs.model.calculus.expander import Bindings, refuse_through_sums
from derivs.model.calculus.unknowns import refuse_one_for_all
from derivs.model.declared import Declared


class Held(Derivatives):
    # Whether a variable that the formula holds is taken for a constant, where it may be one.
    _keeps_held = False

    def __init__(self, model: Declared) -> None:
        super().__init__(model)
        # The variables among which one was chosen to give way, in any formula so far.
        self.choices: dict[str, None] = {}

    def read_otherwise(self, root: Node) -> tuple[Node, list[str]]:
        """Expanded with the other choice of what gives way, and the variables to choose among."""
        inner = copy.copy(self)
        inner._keeps_held, inner._entries, inner.choices = True, {}, {}
        return inner.on_domain(inner.expand(root)), [*inner.choices]

    def _with_fixed(self, node: Node, bindings: Bindings) -> Node:
        """What it is taken by and what is fixed are coordinates: each moves with the rest still."""
        if len(node.args) < 2 or node.args[0].op != "partial":
            remedy = "Write it last in a partial derivative, as in `partial(U, T, fixed(P))`."
            raise InputError("`fixed` has no meaning here", remedy)
        if self.model.sources:
            remedy = "Use `partial` to hold the sources, and `total` to hold the observations."
            raise InputError("`fixed` does not work with a mixing", remedy)
        derivative, *fixed = node.args
        written, *by = derivative.args
        if bindings.keys() & set(names(*by, *fixed)) - set(self.model.variables):
            raise InputError(
                "`fixed` does not work with a function's own arguments", "Use declared variables."
            )
        f = self.expand(written, bindings)
        coordinates = {q: self.expand(q, bindings) for q in (*by, *fixed)}
        if len(set(coordinates.values())) < len({*by}) + len({*fixed}):
            raise InputError(
                "one quantity is listed twice, or both moves and is fixed", "List each once."
            )
        for q, value in coordinates.items():
            if not names(value):
                raise InputError(f"`{to_text(q)}` is a constant", "Name a quantity that can move.")
        own = {q: x for q, value in coordinates.items() if (x := self._as_variable(value))}
        formulas = [value for q, value in coordinates.items() if q not in own]
        moving = self._giving_way(f, formulas, [*own.values()])
        if self.holds_unknowns(f, *coordinates.values()):
            refuse_one_for_all(self.residuals, f, *formulas)
            formulas += self.residuals

        def along(q: Node, body: Node, target: Node) -> Node:
            given = {own[q]: self._unit(target)} if q in own else {}
            for name in (*given, *moving):
                variable = self.variable(name)
                for root in (body, *formulas):
                    refuse_through_sums(root, self.model.per_sample, variable)
            rates = self._keeping(formulas, moving, given, coordinates[q]) if moving else {}
            return self._differentiate(body, given | rates)

        for q in by:
            if q not in own and shape(coordinates[q]):
                cause = f"cannot differentiate by `{to_text(q)}`, which is an array of formulas"
                raise InputError(cause, "Take one of its entries.")
            f = self._on_axes(f, coordinates[q], partial(along, q))
        return f

    def _as_variable(self, value: Node) -> str:
        one = opened(value)[1]
        return str(one.value) if one.op == "symbol" and value is self.variable(one.value) else ""

    def _giving_way(self, f: Node, formulas: Sequence[Node], own: Sequence[str]) -> list[str]:
        """A variable for each formula and equation. Of several, those that `f` holds."""
        model = self.model
        follows = self.holds_unknowns(f, *formulas, *map(self.variable, own))
        unknowns = [x for x in model.unknowns if follows and x not in own]
        # An unknown that is a coordinate leaves its equation to some other variable.
        freed = sum(x in model.unknowns for x in own)
        tied = [*formulas, *(self.residuals if freed or self.holds_unknowns(*formulas) else ())]
        whole = [x for x, interval in (model.data | model.parameters).items() if interval.is_whole]
        others = [
            x
            for x in dict.fromkeys(names(*map(plain, tied)))
            if x not in (*own, *model.unknowns, *whole)
        ]
        wanted = len(formulas) + freed
        if len(others) < wanted:
            raise InputError("no variable is left to give way", "Hold fewer quantities fixed.")
        if len(others) == wanted or not wanted:
            return unknowns + others[:wanted]
        held = [x for x in others if x in names(plain(f))]
        # It may be a constant that `f` holds: an equation's, or a coefficient like R in 3*R*T/2.
        is_doubtful = self.holds_unknowns(*tied) or any(_is_coefficient(x, f) for x in held)
        if len(held) == wanted and self._as_variable(f):
            return unknowns + held
        if len(held) != wanted or is_doubtful or wanted > 1:
            raise doubt(others)
        self.choices.update(dict.fromkeys(others))
        return unknowns + ([x for x in others if x not in held][:1] if self._keeps_held else held)


def doubt(candidates: Iterable[str]) -> InputError:
    return InputError(
        f"any of {', '.join(f'`{x}`' for x in candidates)} could give way",
        "Add those that stay to `fixed(...)`, or to the printed subscript.",
    )


def _is_coefficient(name: str, f: Node) -> bool:
    return degrees(lambda node: node.op == "symbol" and node.value == name)(plain(f)) == 1
