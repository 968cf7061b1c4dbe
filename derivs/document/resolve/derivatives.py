"""Resolves derivative signs, primes and gradients: of what each is, by what, and what is held."""

import re
from dataclasses import replace

from derivs.document.notation.names import base_of, unmarked
from derivs.document.notation.tree import Tree, at, tree
from derivs.document.resolve.inlining import Bindings
from derivs.document.resolve.ranges import Ranges
from derivs.document.skips import Evidence, Missing


class Derivatives(Ranges):
    def derivative(
        self, operand: Tree, variables: list[Tree], bindings: Bindings, sign: str = "d"
    ) -> Tree:
        if found := self._by_intermediate(operand, variables, bindings, sign):
            return found
        f = self.resolve(self._as_function(operand, variables), bindings)
        reached = {p.text for p in self.draft.parts(f) if p.op in ("name", "defined")}
        by = [self._components(self.resolve(v, bindings), reached) for v in variables]
        unknown, held = self.draft.unknown, self.draft.variables(f)
        if unknown in held - self.draft.variables(*by) and (sign or held == {unknown}):
            return tree("derivative", f, *by, text="total")
        for v in by:
            moved = {p.text for p in self.draft.parts(v) if p.op in ("name", "defined")}
            moved |= {re.sub(r"_\d$", "", x) for x in moved}
            if not {x.lower() for x in reached} & {x.lower() for x in moved}:
                what = operand.args[0] if operand.op == "call" else operand
                how = f"how `{what.text}` depends" if what.op == "name" else "what depends"
                why = f"the document does not say {how} on `{max(moved, default=0)}`"
                self.context.doubt(why)
                self.draft.constants += [why] * (what.op == "name" or not self.draft.sides)
        return tree("derivative", f, *by)

    def _by_intermediate(
        self, operand: Tree, variables: list[Tree], bindings: Bindings, sign: str
    ) -> Tree | None:
        """A name that moves stands as a variable, while a derivative is by it or holds it."""
        *earlier, by = variables
        whole = by.args[0] if by.op == "transpose" else by
        if whole.op != "name" or Tree("name", text=whole.text) in bindings or whole in bindings:
            return None
        dependence, key = self.context.dependence, _bare(operand).text
        held = [whole]
        if not sign and dependence.has_both_signs(key, whole.text):
            held += [rate.variable for rate in dependence.rates[key]]
        values = {name.text: (name, self.resolve(name, bindings)) for name in held}
        moving = {x: pair for x, pair in values.items() if pair[1].op not in ("name", "formal")}
        if not moving:
            return None
        freed = {Tree("name", text=x): self.fresh(name) for x, (name, _) in moving.items()}
        inner = tree("derivative", operand, *earlier, text=sign) if earlier else operand
        f = self.resolve(inner, {**bindings, **freed})
        if self.draft.variables(f).isdisjoint(free.text for free in freed.values()):
            return None
        value = values[whole.text][1]
        # The model can itself hold a definition, unless it is a variable in other units.
        is_plain = value.op == "defined" and len(moving) == 1 and not (bindings or earlier)
        if is_plain and len(self.draft.variables(value)) > 1 and not self.draft.arbitrary:
            return None
        slope = tree("derivative", f, self.resolve(by, {**bindings, **freed}))
        points = (_whole(*pair) for pair in moving.values())
        return at(slope, zip(freed.values(), points, strict=True))

    def held(self, part: Tree, bindings: Bindings) -> Tree:
        """What is held has become a variable, so the derivative holds it if it depends on it."""
        found = self.resolve(part.args[0], bindings)
        for name in part.args[1:]:
            if name.text not in self.draft.variables(found) and not self.draft.unknown:
                self.context.doubt(
                    f"the document does not say what moves when `{name.text}` is held"
                )
        return found

    def at_arguments(self, part: Tree, bindings: Bindings) -> Tree:
        """As `f_x(2, 1)`, where the definition of `f` says which argument is `x`."""
        (call, *variables), sign = part.args, part.text
        name, *args = call.args
        found = self.definition(name, args)
        usual = [Tree("name", text=key) for key in "xyz"[: len(args)]]
        formals = self.context.signature(found) if found else usual
        if len(formals) != len(args) or not all(v.op == "name" and v in formals for v in variables):
            if all(v.keys <= call.keys for v in variables):
                return self.derivative(call, variables, bindings, sign)
            raise Missing("a derivative is taken at a point that does not name its variable")
        free = {formal: self.fresh(formal) for formal in formals}
        f = self.named(name, [*free.values()], bindings)
        slope = tree("derivative", f, *(free[variable] for variable in variables))
        return at(slope, zip(free.values(), (self.resolve(x, bindings) for x in args), strict=True))

    def _as_function(self, operand: Tree, variables: list[Tree]) -> Tree:
        """Given `h(x)`, the derivative of `h` by `b` may be that of `h(b)`."""
        found = self.definition(operand, []) if operand.op == "name" else None
        is_free = not any(self.context.around.definitions(x) for v in variables for x in v.keys)
        is_single = found and len(found.signature) == len({*variables}) == 1
        if found and is_single and is_free and not self._moves(found):
            self.context.doubt(f"`{operand.text}` is defined in another variable", Evidence.SLIP)
            return tree("call", operand, variables[0]) if variables[0].op == "name" else operand
        return operand

    def _components(self, variable: Tree, reached: set[str]) -> Tree:
        """A vector `x` that the formula knows only as `x_1` and `x_2`."""
        if variable.op != "name" or variable.args or variable.text in reached:
            return variable
        key, split = unmarked(variable.text), (x.rpartition("_") for x in reached)
        found = sorted(int(n) for stem, _, n in split if stem == key and n.isdigit())
        parts = [Tree("name", text=f"{key}_{n}") for n in found]
        return tree("vector", *parts) if parts[1:] else variable

    def unnamed(self, part: Tree, operand: Tree, bindings: Bindings) -> Tree:
        """A prime or a gradient, by the arguments of its function or else the usual variables."""
        order, called = int(part.text), operand
        while called.op == "neg" or (
            called.text in ("log", "ln") and called.args[0] not in self.variables
        ):
            called = called.args[0]
        if called.op == "call" and not called.text:
            name, *args = called.args
            is_plain = all(arg.op == "name" for arg in args)
            if not is_plain and called is operand and part.op == "gradient":
                return self._at_point(name, args, order, False, bindings)
            variables = args if is_plain else self.variables[:1]
        else:
            found = self.definition(called, []) if called.op == "name" else None
            variables = self.context.signature(found) if found else []
            variables = variables or [*dict.fromkeys(self.variables)]
        if not variables or any(variable.has("prime", "gradient") for variable in variables):
            raise Missing("a prime or a gradient does not say what it is by")
        if len(variables) > 1 and part.op == "prime":
            self.context.doubt("a prime does not say what it is by", Evidence.SLIP)
        options = [variables[0] if part.op == "prime" else _together(variables), *variables]
        topic = f"variables of {called.args[0].text if called.op == 'call' else called.text}"
        by = self.context.choices.pick(topic, options[: 1 + len(variables) * (len(variables) > 1)])
        return self.derivative(operand, [by] * order, bindings)

    def primed_call(self, name: Tree, args: list[Tree], primes: str, bindings: Bindings) -> Tree:
        if not self.definition(name, args):
            is_moving = name.text == self.draft.unknown or name.is_bold or name.args
            if args[0].op == "name" and (is_moving or args[1:]):
                return self.derivative(tree("call", name, *args), args[:1] * len(primes), bindings)
            if len(args) > 1:
                raise Missing(f"`{name.text}` is never defined")
            return self.function(name, [self.resolve(args[0], bindings)], primes)
        note = f"The prime of `{name.text}` is read as its gradient"
        if args[1:] and self.context.choices.either("prime", note):
            by = [_together(args)] * len(primes)
            return self.derivative(tree("call", name, *args), by, bindings)
        plain = self.named(name, args, bindings)
        is_function = plain.op == "apply" and plain.text in self.draft.definitions
        if is_function and plain.args == (self.resolve(args[0], bindings),):
            return replace(plain, text=plain.text + primes)
        if self.resolve(args[0], bindings).op == "name":
            return self.derivative(tree("call", name, *args), args[:1] * len(primes), bindings)
        return self._at_point(name, args, len(primes), True, bindings)

    def _at_point(
        self, name: Tree, args: list[Tree], order: int, by_first: bool, bindings: Bindings
    ) -> Tree:
        """The derivative of a function by its own arguments, taken at these."""
        moving = args[:1] if by_first else args
        stem = base_of(name.text).lower()
        free = [self.fresh(replace(x, op="name", text=f"{stem}{k}")) for k, x in enumerate(moving)]
        f = self.named(name, [*free, *args[len(moving) :]], bindings)
        slope = tree("derivative", f, *[_together(free)] * order)
        values = (self.resolve(arg, bindings) for arg in moving)
        return at(slope, zip(free, values, strict=True))


def _bare(part: Tree) -> Tree:
    while part.op in ("transpose", "call"):
        part = part.args[0]
    return part


def _whole(name: Tree, value: Tree) -> Tree:
    """The array of which a name with subscripts has this value as its entry."""
    if value.op == "defined":
        return replace(value, args=())
    for index in reversed(name.args):
        value = tree("array", value, text=index.text) if index.op == "index" else value
    return value


def _together(variables: list[Tree]) -> Tree:
    return variables[0] if len(variables) == 1 else tree("vector", *variables)
