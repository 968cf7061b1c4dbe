"""Gives each printed name its meaning: a variable, a definition, a constant or a function."""

import re
from dataclasses import replace
from itertools import takewhile

from derivs.document.notation.names import base_of
from derivs.document.notation.tree import Tree, applied, is_lagged, number, offset_of, shifted, tree
from derivs.document.resolve.context import Context
from derivs.document.resolve.dependence import Rate
from derivs.document.resolve.inlining import Bindings, Inlining
from derivs.document.skips import Evidence, Missing, NoClaim, Skip

# A letter's usual meaning, by its number of arguments, and the words that confirm it.
_USUAL = {
    ("Gamma", 1): ("gamma", ("",)),
    **dict.fromkeys([("B", 2), ("beta", 2)], ("beta", ("beta",))),
    ("Phi", 1): ("Phi", ("normal", "gaussian", "probit")),
    ("phi", 1): ("phi", ("normal", "gaussian", "probit")),
    ("sigma", 1): ("sigmoid", ("sigmoid", "logistic")),
    **dict.fromkeys([("psi", 1), ("Psi", 1), ("psi_0", 1)], ("digamma", ("digamma",))),
    **dict.fromkeys([("psi_1", 1), ("psi_up1", 1)], ("trigamma", ("trigamma", "polygamma"))),
}
TIME = Tree("name", text="t")
_DENSITY = re.compile(r"density|\bp\.?d\.?f|\bc\.?d\.?f")
_REMAINDERS = ("O", "o", "O_p", "o_p", "O_P", "o_P", "O_cal")


class Naming(Inlining):
    def __init__(self, context: Context) -> None:
        super().__init__(context)
        self.has_transposes = False
        # The arguments with which each arbitrary function was first printed.
        self._arguments: dict[str, list[Tree]] = {}
        # The indices of the sums that are being resolved.
        self.summed: list[str] = []
        self._picked: set[Tree] = set()

    def fresh(self, name: Tree) -> Tree:
        """A variable that looks like this name, for `at` to give a value to."""
        self.draft.bound.add(key := f"{name.text}_arg")
        return replace(name, text=key, args=())

    def named(self, name: Tree, args: list[Tree] | None, bindings: Bindings) -> Tree:
        """A name, with the arguments printed after it, if any."""
        is_bare = args is None or name in bindings
        if is_bare and (bound := self._bound(name, bindings)) is not None:
            return bound
        name = self._subscripted(name, bindings)
        if name in self._picked:
            return _as_index(name)
        labelled = _with_labels(name)
        around = self.context.around
        if is_lagged(name) and any(map(around.text.is_recurrence, around.definitions(name.text))):
            # One step of a recurrence takes the term before as given.
            return replace(name, text=f"{name.text}_prev", args=name.args[0].args[:1])
        if args and (name.text, len(args)) in _USUAL and self._is_integral(name):
            return self.function(name, [self.resolve(arg, bindings) for arg in args])
        if args and name.text.lower() == "relu" and not self._is_defined(name):
            return applied("max", self.resolve(args[0], bindings), number(0))
        if (
            name.text in ("delta", "Delta", "I")
            and len(name.args) == 2
            and self._is_kronecker(name)
        ):
            return applied("delta", *name.args)
        if found := self.definition(labelled, args or []):
            return self.defined(found, labelled, args or [], bindings)
        stem, _, label = labelled.text.rpartition("_")
        found = self.definition(Tree("name", text=stem), args or []) if label.isdigit() else None
        if found and len(found.name.args) == len(labelled.args) + 1:
            entry = replace(labelled, text=stem, args=(number(label), *labelled.args))
            return self.defined(found, entry, args or [], bindings)
        if labelled.text == self.draft.unknown:
            return labelled
        if dependent := self._dependent(labelled, args, bindings):
            return dependent
        if args is None:
            return self._undefined(labelled)
        # The parameter of `p_theta(x)` is an argument too.
        label = labelled.text.partition("_")[2]
        args = [*args, *(v for v in self.variables[:1] if v.text == label and v not in args)]
        return self.function(labelled, [self.resolve(arg, bindings) for arg in args])

    def _subscripted(self, name: Tree, bindings: Bindings) -> Tree:
        key, subscripts = name.text, list[Tree]()
        for subscript in name.args:
            if subscript.op != "picked":
                terms, step = offset_of(self.resolve(subscript, bindings))
                whole = tree("add", *terms) if terms[1:] else terms[0] if terms else None
                subscripts.append(shifted(whole, step) if whole else number(step))
                continue
            inner = self._subscripted(subscript.args[0], bindings)
            if inner.free_indices.isdisjoint(self.summed):
                self._picked.add(inner)
                subscripts.append(_as_index(inner))
            else:
                if base_of(key) in map(base_of, self.context.variables):
                    raise Skip("a sum runs over a subscript's own index")
                key += f"_of_{inner.text}"
                subscripts += inner.args
        return replace(name, text=key, args=(*subscripts,))

    def _dependent(self, name: Tree, args: list[Tree] | None, bindings: Bindings) -> Tree | None:
        """A name that moves, though nothing says how, as an arbitrary function."""
        context, key = self.context, name.text
        if key in context.moving and (stem := undotted(key)) != key:
            times = [TIME] * (1 + ("_ddot" in key))
            return self.resolve(tree("derivative", replace(name, text=stem), *times, text="d"), {})
        rates = context.dependence.arguments(key) if key not in self.held_keys else []
        given = [rate.variable for rate in rates]
        is_printed = given == context.dependence.printed.get(key)
        is_call = args and (is_printed or any(arg.op != "name" for arg in args))
        if not rates or key in self.open or is_call:
            return None
        # `V_{ij}` may be a function of `z_{ij}` alone, and `y_j` one of the whole of `x`.
        shared = 0 if is_printed else min(map(_shared, rates))
        given = given if is_printed else [replace(x, args=name.args[:shared]) for x in given]
        self.open.append(key)
        values = [self.resolve(variable, bindings) for variable in given]
        self.open.pop()
        return self._arbitrary(replace(name, args=name.args[shared:]), values)

    def _is_defined(self, name: Tree) -> bool:
        return any(not each.is_reversed for each in self.context.around.definitions(name.text))

    def _is_integral(self, name: Tree) -> bool:
        """As when a document recalls what Γ or Φ is."""
        return any(r"\int" in d.body.texts for d in self.context.around.definitions(name.text)[:1])

    def _is_kronecker(self, name: Tree) -> bool:
        found = self.context.around.text.definitions.get(name.text, ())
        said = [" ".join(each.body.texts) for each in found]
        is_said = any(re.match(r"1$|.*cases\} 1 ", text) for text in said)
        return is_said or (name.text != "Delta" and not said and name.text not in self.operands)

    def _bound(self, name: Tree, bindings: Bindings) -> Tree | None:
        if name in bindings:
            return bindings[name]
        indices = self._subscripted(name, bindings).args
        whole = bindings.get(Tree("name", text=name.text))
        if whole is not None and whole.op != "index":
            if whole.op in ("name", "defined"):
                is_bold = whole.is_bold or name.is_bold
                return _with_labels(replace(whole, args=whole.args + indices, is_bold=is_bold))
            return tree("entry", whole, *indices)
        stem, _, label = name.text.rpartition("_")
        if label.isdigit() and (whole := bindings.get(Tree("name", text=stem))) is not None:
            if whole.op != "name":
                raise Skip(f"`{stem}` is given a value, but `{name.text}` is not")
            return replace(whole, text=f"{whole.text}_{label}", args=whole.args + indices)
        return None

    def _undefined(self, name: Tree) -> Tree:
        key, by = name.text, self.context.variables
        if key in self._arguments:
            return self.function(name, self._arguments[key])
        if key in by:
            return name
        if key in self.operands and not name.args and key not in self.context.dependence.rates:
            variables = [self.resolve(v, {}) for v in dict.fromkeys(self.variables)]
            if not variables or any(v.op != "name" or v.args for v in variables):
                raise Missing(f"`{key}` is never defined")
            return self.function(name, variables)
        if key == "e" and not name.args:
            is_usual = not (name.is_bold or self.has_transposes)
            if is_usual != self.context.choices.either("e", ""):
                return applied("exp", number(1))
        is_pi = key == "pi" and not name.args
        if is_pi and not self.context.choices.either("pi", "`pi` is read as a variable"):
            return Tree("literal", text="pi")
        if key == "i":
            self.context.doubt("`i` may be the imaginary unit")
        if key.endswith("_bar") and not name.args:
            known = [*self.draft.sides, *(d.body for d in self.draft.definitions.values())]
            for part in self.draft.parts(*known):
                if part.op == "name" and f"{part.text}_bar" == key and len(part.args) == 1:
                    self.context.choices.notes[f"`{key}` is read as a mean"] = None
                    sample = Tree("index", text="i")
                    return tree("mean", replace(part, args=(sample,)), text="i")
        return name

    def function(self, name: Tree, args: list[Tree], primes: str = "") -> Tree:
        """A call of something that the document does not define."""
        key, context = name.text, self.context
        if key in _REMAINDERS:
            raise NoClaim("it is an approximation")
        if usual := _USUAL.get((key, len(args))):
            note = f"`{key}` is read as an arbitrary function"
            if not context.choices.either(f"meaning of {key}", note):
                context.choices.notes[f"`{key}` is read as the function `{usual[0]}`"] = None
                is_said = any(word in context.around.prose for word in usual[1])
                context.doubt(
                    f"`{key}` is never defined", Evidence.REPAIR if is_said else Evidence.SLIP
                )
                return applied(usual[0] + primes, *args)
        if key in context.variables and key not in self.operands:
            # As in the derivative by x(t).
            return name
        integral = key[0].upper() + key[1:]
        is_paired = key[0] in "fg" and integral in context.dependence.reach(context.names)
        if is_paired and not args[1:] and _DENSITY.search(context.around.text.prose):
            context.choices.notes[f"`{key}` is read as the derivative of `{integral}`"] = None
            context.doubt(f"`{key}` is never defined", Evidence.SLIP)
            free = self.fresh(Tree("name", text=key))
            whole = self.named(replace(name, text=integral), [free], {})
            return tree("at", tree("derivative", whole, *[free] * (1 + len(primes))), free, *args)
        self._arguments.setdefault(key, args)
        is_entrywise = len(args) == 1 and not (name.args or name.is_bold or key in self.operands)
        is_primed = bool(primes) or key in context.primed
        return self._arbitrary(name, args, primes if is_primed or is_entrywise else None)

    def _arbitrary(self, name: Tree, args: list[Tree], primes: str | None = None) -> Tree:
        """With primes, even none, it is a function of one number, and acts on each entry."""
        if self.draft.arbitrary.setdefault(name.text, len(args)) != len(args):
            raise Missing(f"`{name.text}` is never defined")
        self.context.doubt(f"`{name.text}` is never defined")
        if primes is None or name.args or name.is_bold:
            return tree("unknown", name, *args)
        return applied(name.text + primes, *args)


def undotted(key: str) -> str:
    return re.sub("_d?dot", "", key)


def _shared(rate: Rate) -> int:
    """How many subscripts a name and its variable start with alike."""
    pairs = zip(rate.name.args, rate.variable.args, strict=False)
    return len([*takewhile(lambda pair: pair[0] == pair[1], pairs)])


def _as_index(name: Tree) -> Tree:
    return Tree("index", text="_".join([name.text, *sorted(name.free_indices)]))


def _with_labels(name: Tree) -> Tree:
    """A subscript that has become a number is a part of the name."""
    if name.op != "name":
        return name
    labels = [index.text for index in name.args if index.op == "number"]
    indices = tuple(index for index in name.args if index.op != "number")
    return replace(name, text="_".join([name.text, *labels]), args=indices)
