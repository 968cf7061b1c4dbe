"""A link of a chain with every name accounted for, but not yet its shape.

Its trees have two more operations. `defined` is one of `definitions`, and `formal` is an argument
inside one. `unknown` is an arbitrary function: its name, with the subscripts of its value, and then
its arguments. `given` is a value, and then what must be zero for it to be right. A `name` is now a
free variable, or that of such a function.
"""

from dataclasses import dataclass, field

from derivs.document.notation.tree import Tree
from derivs.document.skips import Skip
from derivs.document.text.facts import Definition


@dataclass(frozen=True)
class Defined:
    body: Tree
    indices: tuple[Tree, ...] = ()
    formals: tuple[str, ...] = ()


@dataclass
class Draft:
    # The side with the derivative, and the side that claims to be its value.
    sides: list[Tree] = field(default_factory=list)
    conditions: list[Tree] = field(default_factory=list)
    # Each after those that it uses.
    definitions: dict[str, Defined] = field(default_factory=dict)
    # Functions that the document never defines, with their number of arguments.
    arbitrary: dict[str, int] = field(default_factory=dict)
    # The variables that `at` gives a value to, and that so are not the document's.
    bound: set[str] = field(default_factory=set)
    # Why the likeliest definition of some name could not be used.
    unread: Skip | None = None
    # Whether an arbitrary function stands in for something that the document defines.
    is_schematic: bool = False
    # Whether the expectations are left out, since the sides agree without them.
    is_pathwise: bool = False
    # A variable that follows the others, so as to keep an equation true.
    unknown: str = ""
    equation: Tree | None = None
    # Names that are differentiated nearby though nothing defines them, and where.
    dependents: dict[str, str] = field(default_factory=dict)
    used: list[Definition] = field(default_factory=list)

    # The variables that only the answer has.
    strays: list[str] = field(default_factory=list)
    # For what is differentiated by a variable that it does not hold, a sentence that says so.
    constants: list[str] = field(default_factory=list)

    @property
    def formulas(self) -> list[Tree]:
        return [*self.sides, *self.conditions, *filter(None, [self.equation])]

    def parts(self, *roots: Tree) -> list[Tree]:
        """Every part of these formulas, and of the definitions that they reach."""
        found = [part for root in roots for part in root.walk()]
        reached: set[str] = set()
        for part in found:
            if part.op in ("defined", "apply") and part.text.rstrip("'") not in reached:
                reached.add(name := part.text.rstrip("'"))
                found += self.definitions[name].body.walk() if name in self.definitions else ()
        return found

    def variables(self, *roots: Tree) -> set[str]:
        return {part.text for part in self.parts(*roots) if part.op == "name"}
