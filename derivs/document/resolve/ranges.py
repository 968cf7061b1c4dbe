"""Resolves sums and limits, which bind an index or a variable."""

from dataclasses import replace

from derivs.document.notation.tree import (
    INFINITY,
    Tree,
    factors,
    number,
    offset_of,
    product,
    shifted,
    tree,
)
from derivs.document.resolve.inlining import Bindings
from derivs.document.resolve.naming import Naming
from derivs.document.skips import Skip

MAX_WRITTEN_OUT = 12
# How many terms to either side of `t` an infinite sum can hold the entry `x_t` in.
MAX_LAG = 2


class Ranges(Naming):
    def reduction(self, part: Tree, bindings: Bindings) -> Tree:
        body, *limits = part.args
        index, value = Tree("index", text=part.text), Tree("name", text=part.text)
        if INFINITY in limits:
            return self._window(part, bindings)
        limits = [_end(end, bindings) for end in limits]
        if limits and all(end.op == "number" and end.text.isdigit() for end in limits):
            steps = range(int(limits[0].text), int(limits[1].text) + 1)
            if not 0 < len(steps[: MAX_WRITTEN_OUT + 1]) <= MAX_WRITTEN_OUT:
                self.context.doubt(f"a sum to {limits[1].text} is read as one of any length")
                limits[1] = Tree("name", text=f"size_{limits[1].text}")
            else:
                each = ({**bindings, index: number(k), value: number(k)} for k in steps)
                terms = [self.resolve(body, inner) for inner in each]
                op = {"sum": "add", "prod": "mul", "array": "vector"}[part.op]
                return tree(op, *terms) if terms[1:] else terms[0]
        taken = {i for f, given in bindings.items() if f != index for i in given.free_indices}
        own = Tree("index", text=part.text + "2" * (part.text in taken))
        inner = {**bindings, index: own}
        if value in body.walk() and part.text not in {end.text for end in limits}:
            inner[value] = own
        self.summed.append(own.text)
        term = self.resolve(body, inner)
        self.summed.pop()
        if any("_prev" in key for key in self.draft.variables(term)):
            raise Skip("a sum runs over a recurrence")
        is_constant = len(self.draft.variables(term)) < 2 and body.op != "each"
        if own.text not in term.free_indices and not is_constant:
            self.context.doubt(f"a sum over `{part.text}` does not use it")
        return Tree(part.op, (term, *limits), own.text)

    def each(self, part: Tree, bindings: Bindings) -> Tree:
        body, *elements = part.args
        index = self.resolve(Tree("index", text=part.text), bindings)
        return self.resolve(body, {**bindings, **{x: replace(x, args=(index,)) for x in elements}})

    def _window(self, part: Tree, bindings: Bindings) -> Tree:
        """The terms of an infinite sum that matter to its derivative by one `x_t`."""
        body, lower, _ = part.args
        letters = {i for variable in self.variables for i in variable.free_indices}
        subscripts = [i for name in body.walk() if name.op == "name" for i in name.args]
        lags = [abs(int(n.text)) for i in subscripts for n in i.walk() if n.op == "number"]
        if (
            part.op != "sum"
            or self.draft.sides
            or len(letters) != 1
            or max(lags, default=0) > MAX_LAG
        ):
            raise Skip("a sum is infinite")
        now, index = Tree("index", text=letters.pop()), Tree("index", text=part.text)
        is_ahead = any(i.free_indices == {now.text, index.text} != {now.text} for i in subscripts)
        is_from_now = is_ahead or lower.text == now.text
        lead = max((offset_of(i)[1] for v in self.variables for i in v.args), default=0)
        steps = range(0 if is_from_now else lead - MAX_LAG, lead + MAX_LAG + 1)
        values = (number(k) if is_ahead else shifted(now, k) for k in steps)
        value = Tree("name", text=part.text)
        self.context.choices.notes["Of an infinite sum, only the terms that move are kept"] = None
        return tree("add", *(self.resolve(body, {**bindings, index: k, value: k}) for k in values))

    def limit(self, part: Tree, bindings: Bindings) -> Tree:
        body, variable, point = part.args
        free = self.fresh(variable)
        inside = self.resolve(body, {**bindings, variable: free})
        if any(p.op in ("cases", "bars", "limit") for p in self.draft.parts(inside)):
            raise Skip("a limit is taken of something that may jump")
        return self._approached(inside, free, self.resolve(point, bindings))

    def _approached(self, part: Tree, free: Tree, point: Tree) -> Tree:
        """By L'Hôpital's rule where a denominator vanishes. The prover must confirm the zeros."""
        if part.op in ("add", "neg"):
            return part.map(lambda term: self._approached(term, free, point))
        above, below = factors(part)
        order = sum(self._vanishing(factor, free, point) for factor in below)
        if not order:
            return tree("at", part, free, point)

        def slope(of: list[Tree], times: int) -> Tree:
            whole = product(of or [number(1)])
            return tree(
                "at", tree("derivative", whole, *[free] * times) if times else whole, free, point
            )

        zeros = (slope(side, k) for side in (above, below) for k in range(order))
        return tree("given", tree("div", slope(above, order), slope(below, order)), *zeros)

    def _vanishing(self, factor: Tree, free: Tree, point: Tree) -> int:
        """The order of its zero, to judge by its looks."""
        if factor.op == "pow" and factor.args[1].text in ("2", "3", "4"):
            return int(factor.args[1].text) * self._vanishing(factor.args[0], free, point)
        if factor.op == "add" and free.text in factor.keys and len(factor.args) == 2:
            return factor.args[1].op == "neg" and not self.context.choices.either("limit", "")
        return factor == free and point == number(0)


def _end(end: Tree, bindings: Bindings) -> Tree:
    """A limit's names are sizes, whatever value the document gives them."""
    if end.op == "name" and not end.args:
        return bindings.get(Tree("index", text=end.text), end)
    if end.op not in ("number", "add", "neg"):
        raise Skip("the limits of a sum are not read")
    return end.map(lambda part: _end(part, bindings))
