"""Chooses the definition of each name in one reading, or leaves the name a variable."""

from dataclasses import replace
from functools import lru_cache
from itertools import islice

from derivs.document.notation.names import base_of
from derivs.document.notation.tree import Tree
from derivs.document.resolve.context import Context
from derivs.document.resolve.draft import Draft
from derivs.document.resolve.surroundings import AFTER, Surroundings
from derivs.document.skips import Evidence, Skip
from derivs.document.text.facts import Definition
from derivs.document.text.passages import has_derivative

MAX_CANDIDATES = 6
MAX_ALIASES = 3

# A definition that follows within so many formulas belongs to the statement.
_NEXT_FORMULAS = 2
_PROBABILITIES = ("p", "P", "Pr", "q")


class Choosing:
    def __init__(self, context: Context) -> None:
        self.context, self.draft = context, Draft()
        # The names that a derivative acts on directly, and the variables of differentiation.
        self.operands: set[str] = set()
        self.variables: list[Tree] = []
        # Of the former, those that the link mentions just once.
        self.lone_operands: set[str] = set()
        self.held_keys: set[str] = set()
        # The names whose definitions are being put in, and that so stand for variables.
        self.open: list[str] = []
        self._chosen: dict[tuple[str, str], Definition | None] = {}

    def definition(self, name: Tree, args: list[Tree]) -> Definition | None:
        """The definition in force. One that the derivative has no need of is left out at first."""
        key = name.text
        # `p(x)` and `p(y | x)` are different functions.
        event = base_of(min(args[0].keys, default="")) if args and key in _PROBABILITIES else ""
        if self.context.dependence.is_general:
            self.draft.is_schematic |= bool(self.context.around.definitions(key))
            return None
        if key in self.open:
            if self.open[-1] != key:
                self.context.doubt(f"the definition of `{key}` goes round in a circle")
            return None
        if (key, event) not in self._chosen:
            self._chosen[key, event] = self._choose(
                key, self._candidates(name, args, event), name, args
            )
        return self._chosen[key, event]

    def hold(self, key: str) -> None:
        """Make a name a variable, whatever defines it."""
        self._chosen[key, ""] = None
        self.operands.discard(key)
        self.held_keys.add(key)

    def is_explicit(self, key: str) -> bool:
        is_used = not self.context.dependence.is_general
        return is_used and any(map(self._moves, self.context.around.definitions(key, True)[:1]))

    def _candidates(self, name: Tree, args: list[Tree], event: str) -> list[Definition]:
        around, key = self.context.around, name.text
        is_function = bool(args) or (key in self.operands and key not in self.context.variables)
        found = around.definitions(key, is_function)
        if (named := self.context.named) and named.name.text == key:
            unless = Evidence.SLIP if around.is_near(named.passage) else Evidence.INNER_SLIP
            self.context.doubt(f"`{key}` may no longer be that derivative", unless)
            return [named]

        def fits(each: Definition) -> bool:
            keys = around.text.keys(each.body)
            if not (keys - {key}).isdisjoint(self.open) or (
                key in keys and not (args or each.name.args)
            ):
                return False
            # A sum over the samples is not its own term.
            if len(name.args) > len(each.name.args) and r"\sum" in each.body.texts[:12]:
                return False
            first = self.context.signature(each)[:1] if event else []
            return not first or event.lower() in {base_of(x).lower() for x in first[0].keys}

        found = [*filter(fits, found[: 3 * MAX_CANDIDATES])]
        found = [each for each in found if not each.is_implied] or found
        found.sort(key=lambda each: not _takes(self.context.signature(each), args))
        if event:
            given = {x for arg in args for x in arg.keys}
            listed = {d: {x for f in self.context.signature(d) for x in f.keys} for d in found}
            found.sort(key=lambda each: listed[each] != given)
        if key in self.operands:
            found = sorted(found, key=lambda each: not self._moves(each))
        found = sorted(found, key=self._has_lost_variable) or self._aliases(key)
        readable = [*islice((x for x in found if not _fault(around, x)), MAX_CANDIDATES)]
        if found and (fault := _fault(around, found[0])) and self._moves(found[0]):
            is_restated = readable and readable[0].passage is found[0].passage
            self.draft.unread = self.draft.unread or fault
            self.context.doubt(fault.cause, Evidence.SLIP if is_restated else Evidence.CERTAINTY)
        return readable

    def _aliases(self, key: str) -> list[Definition]:
        """What may be meant by an undefined name, where only its derivative is printed."""
        around, letter = self.context.around, _letter(key)
        if key not in self.lone_operands:
            return []
        found = [d for d in around.recent if self._moves(d) and not has_derivative(d.body.tokens)]
        found = [d for d in found if d.name.text not in (*self.context.names, *self.open)]
        found = [d for d in found if key not in around.closure(d)]
        found.sort(key=lambda each: _letter(each.name.text) != letter)
        latest = [*{d.passage: d for d in found[::-1]}.values()][::-1][:MAX_ALIASES]
        # A small `l` is the logarithm of a capital one.
        return [
            replace(d, inverses=(*d.inverses, "log"))
            if key[0] != "L" == d.name.text[0] and letter == "l"
            else d
            for d in sorted(latest, key=found.index)
        ]

    def _has_lost_variable(self, found: Definition) -> bool:
        """As `f(x, z) = b x^2` has, which is a step on the way and not what `df/dz` is of."""
        listed = {key for formal in self.context.signature(found) for key in formal.keys}
        is_listed = found.name.text in self.operands and listed >= self.context.variables
        return is_listed and len(listed) > 1 and not self._moves(found)

    def _moves(self, found: Definition) -> bool:
        """Whether it depends on a variable of differentiation other than itself."""
        by = (self.context.variables | self.context.moving) - {found.name.text}
        return not {*map(base_of, by)}.isdisjoint(map(base_of, self.context.around.closure(found)))

    def _choose(
        self, key: str, found: list[Definition], name: Tree, args: list[Tree]
    ) -> Definition | None:
        if not found:
            return None
        context, around, by = self.context, self.context.around, self.context.variables
        is_stray = bool(self.draft.sides) and key not in self.draft.variables(*self.draft.sides)
        # Beside data `y_i`, the line `y = mx + b` is more likely a model than a definition.
        is_model = len(name.args) > len(found[0].name.args) and key in ("y", "Y")
        is_weak = is_model or around.text.is_weak(found[0]) or not around.is_sure(found[0])
        is_later = around.order(found[0].passage)[0] == AFTER
        is_needed = key in self.operands or (self._moves(found[0]) and not (is_weak or is_later))
        if found[0].is_solution and not (key in self.operands or is_stray):
            return None
        if key in by and not (is_needed or self._is_unreached(key) or self._is_used(found[0])):
            return None
        options: list[Definition | None]
        is_next = found[0].passage.formula <= around.passage.formula + _NEXT_FORMULAS
        if is_later and args and not (key in self.operands and is_next):
            options = [None, found[0]]
        elif (
            is_needed
            or (key not in by and (args or is_stray))
            or (key in by and self._is_unreached(key))
        ):
            options = [*found, None]
        elif key in by or self._moves(found[0]):
            options = [None, *found]
        else:
            options = [found[0] if context.choices.either("definitions", "") else None]
        chosen = context.choices.pick(f"definition of {key}", options)
        if chosen is not options[0] and (not chosen or chosen.passage is not found[0].passage):
            context.doubt(f"`{key}` has another definition at {found[0].passage.origin}")
        if chosen:
            self._doubt(key, chosen)
        elif found[0].name.text == key and options[0] and key in context.dependence.rates:
            self.draft.is_schematic = True
        return chosen

    def _is_used(self, found: Definition) -> bool:
        """Whether it brings in a name that the link has and nothing else accounts for."""
        context = self.context
        new = context.around.closure(found) & context.names - context.subject_names
        return not new <= context.dependence.reach(self.operands - {found.name.text})

    def _is_unreached(self, key: str) -> bool:
        """As `x` is in `dy/dx`, where both are given by `t`."""
        around = self.context.around
        own = [d for x in self.operands for d in around.definitions(x, True)[:1]]
        needs = {x for found in own for x in around.closure(found, False)}
        shared = any(not needs.isdisjoint(around.closure(d)) for d in around.definitions(key)[:1])
        return shared and key not in needs

    def _doubt(self, key: str, chosen: Definition) -> None:
        around, other, place = self.context.around, chosen.name.text, chosen.passage
        doubt, may_not = self.context.doubt, f"`{key}` is never defined, and may not be `{other}`"
        if base_of(other).replace("ell", "l") != base_of(key).replace("ell", "l"):
            doubt(may_not, Evidence.SLIP if _letter(key) == _letter(other) else Evidence.INNER_SLIP)
        elif other.partition("_")[2] != key.partition("_")[2]:
            # A label must be a parameter, as in `h_theta(x)`. That of `f_y(x, y)` is a derivative.
            listed = {x for formal in self.context.signature(chosen) for x in formal.keys}
            parameters = {*map(base_of, around.closure(chosen))} - listed
            if not {*max(key, other, key=len).split("_")[1:]} <= parameters:
                doubt(may_not, Evidence.SLIP if key in self.lone_operands else Evidence.CERTAINTY)
        if chosen.body.is_mended:
            doubt(f"a bracket at {place.origin} is unmatched", Evidence.SLIP)
        is_inner = not self.draft.sides and self.open and key not in self.operands
        if is_inner and has_derivative(chosen.body.tokens):
            doubt(f"`{key}` may be held fixed", Evidence.INNER_SLIP)
        is_far = place.formula > around.passage.formula + _NEXT_FORMULAS
        if around.order(place)[0] == AFTER and is_far:
            doubt(f"`{key}` is defined only later, at {place.origin}", Evidence.INNER_SLIP)
        elif around.text.is_weak(chosen) or not around.is_sure(chosen):
            unless = (
                Evidence.INNER_SLIP if chosen.is_solution or chosen.is_reversed else Evidence.SLIP
            )
            doubt(
                f"the equation at {place.origin} may not be the definition of `{key}` here", unless
            )
        elif not around.is_certain(chosen):
            doubt(f"another definition of `{key}` may be meant", Evidence.SLIP)
        elif not (key in self.lone_operands and around.text.confirmed[chosen]):
            doubt(f"no slip explains that, so `{key}` may mean something else", Evidence.REPAIR)


@lru_cache(maxsize=256)
def _fault(around: Surroundings, found: Definition) -> Skip | None:
    try:
        Context.glance(around, found.body)
    except Skip as error:
        where = f"the definition of `{found.name.text}` at {found.passage.origin}"
        return type(error)(f"in {where}, {error.cause}")
    return None


def _takes(formals: list[Tree], args: list[Tree]) -> bool:
    """Whether these arguments can be put in. `g(a_i) = z_i` says nothing of `g` elsewhere."""
    if not args or formals == args or all(arg.op == "name" and not arg.args for arg in args):
        return True
    return len(formals) == len(args) and all(x.op == "name" and not x.args for x in formals)


def _letter(key: str) -> str:
    return base_of(key).lower().replace("ell", "l")
