"""One reading of one link: what its brackets mean, and what casts doubt on it."""

from collections.abc import Sequence, Set
from functools import lru_cache

from derivs.document.notation import grammar, names
from derivs.document.notation.choices import Choices
from derivs.document.notation.operators import RESPELLED
from derivs.document.notation.tree import Tree
from derivs.document.resolve.dependence import Dependence
from derivs.document.resolve.surroundings import Surroundings
from derivs.document.skips import Evidence
from derivs.document.text.chains import Side
from derivs.document.text.facts import Definition
from derivs.formula.read.latex.tokens import Item, is_sum
from derivs.formula.read.latex.vocabulary import LETTER_NAMES

# Before a bracket, these letters are functions to most readers.
_FUNCTION_LETTERS = {"f", "g", "h", "F", "G", "ell"}
_SPECIAL_LETTERS = {"Gamma", "Phi", "phi", "sigma", "psi", "Psi", "O", "o", "O_p", "o_p", "O_cal"}


class Context:
    """It answers the parser's questions."""

    def __init__(self, around: Surroundings, sides: Sequence[Side], choices: Choices) -> None:
        self.around, self.choices = around, choices
        self.letters: Set[str] = around.text.letters
        self.primes_transpose = around.text.primes_transpose
        # The variables of differentiation, once they are known.
        self.variables: set[str] = set()
        # What depends on them, though no definition says how.
        self.moving: set[str] = set()
        self.dependence = Dependence(around)
        self.doubts: dict[str, Evidence] = {}
        self.names: set[str] = set()
        self._values: set[str] = set()
        self.primed: set[str] = set()
        # The derivative that the first side is only a name for, if any.
        self.named = around.text.derivative_named(sides[0], around.passage)
        self.subject_names = around.text.keys(sides[0])
        for side in sides:
            self._survey(side)

    def _survey(self, side: Side) -> None:
        for found, bracket in names.mentions(side.items, self.letters):
            self.names.add(found.name.text)
            if not bracket:
                self._values.add(found.name.text)
            elif found.primes and not self.primes_transpose:
                self.primed.add(found.name.text)

    def parse(self, side: Side) -> Tree:
        self._survey(side)
        if any(token.typed == RESPELLED for token in side.tokens):
            self.doubt("a script, a dot or a `D` may be no derivative", Evidence.SLIP)
        return grammar.parse(side.items, self, f"the side at {id(side)}")

    @classmethod
    def glance(cls, around: Surroundings, side: Side) -> Tree:
        """A parse that casts no doubt and leaves nothing to choose."""
        return grammar.parse(side.items, cls(around, [side], Choices()), "")

    def signature(self, definition: Definition) -> list[Tree]:
        return _signature(self.around, definition)

    def doubt(self, why: str, unless: Evidence = Evidence.CERTAINTY) -> None:
        """This reading may prove the statement, but refutes it only on such evidence."""
        self.doubts[why] = unless

    def is_defined(self, key: str) -> bool:
        return bool(self.around.definitions(key))

    def is_value(self, key: str) -> bool:
        return key in self._values

    def is_call(self, name: Tree, bracket: Item, is_primed: bool) -> bool:
        """Whether the bracket after a name holds its arguments, or is a factor."""
        key, given = name.text, names.entries(bracket)
        defined = self.around.definitions(key, True)
        has_signature = any(len(each.signature) == 1 for each in defined[:2])
        if len(given) != 1:
            return bool(given)
        inner = names.mentions(given[0], self.letters)
        if any(found.name.text == key and not after for found, after in inner):
            return False
        if has_signature and not (key in self.variables and self.is_value(key)):
            return True
        if is_primed and not (name.is_bold or self.primes_transpose):
            return True
        if key in self.primed:
            return True
        if bracket.text == "(" and key not in self.variables and not self.is_value(key):
            has_signature = any(each.signature for each in defined[:1])
            if has_signature and not is_sum(given[0]):
                return True
        is_lone = names.whole_name(given[0], self.letters) is not None
        if is_lone and (bracket.text == "(" or not self.is_value(key)):
            likely = bracket.text == "(" or not self.is_defined(given[0][0].word)
        elif defined or key in self.variables or self.is_value(key):
            likely = False
        else:
            base = names.base_of(key)
            is_word = len(base) > 1 and base not in LETTER_NAMES
            is_usual = key in _SPECIAL_LETTERS
            likely = is_word or is_usual or base in _FUNCTION_LETTERS or bracket.text == "["
            likely = likely and (bracket.text == "(" or is_word or is_usual)
        if not is_lone and not likely and key not in _FUNCTION_LETTERS:
            return False
        note = f"The bracket after `{key}` is read as {'a factor' if likely else 'its argument'}"
        return likely != self.choices.either(f"bracket after {key}", note)


@lru_cache(maxsize=1024)
def _signature(around: Surroundings, definition: Definition) -> list[Tree]:
    """Only looking at one casts no doubt, and leaves nothing to choose."""
    apart = Context(around, [definition.body], Choices()) if definition.signature else None
    return [grammar.parse_argument(entry, apart) for entry in definition.signature if apart]
