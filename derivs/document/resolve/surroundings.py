"""The document as seen from one statement: which definitions and declarations are in force."""

import re
from functools import cache, cached_property

from derivs.document.notation import names
from derivs.document.text.facts import Declaration, Definition, Text
from derivs.document.text.passages import Passage, has_derivative, prose_of

# How many formulas away a "where ..." can stand, and a condition or a special value.
NEARBY = 8
# How many displays or sections away a definition is still surely in force.
CLOSE = 4

# Where something stands, from the likeliest to be in force to what cannot be.
EXPLAINING, BEFORE, AFTER, EARLIER_SECTION, LATER_SECTION = range(5)

_WHERE = re.compile(r"\W*(where|with|here|in which)\b", re.IGNORECASE)


class Surroundings:
    """What all the readings of a statement share."""

    def __init__(self, text: Text, passage: Passage) -> None:
        self.text, self.passage = text, passage
        self.definitions, self.is_sure = cache(self._definitions), cache(self._is_sure)
        self.declarations = cache(self._declarations)
        self.closure = cache(self._closure)

    def confirm(self, used: list[Definition]) -> None:
        """These definitions have given a proof."""
        for definition in used:
            self.text.confirmed[definition].append(self.passage)
        self.definitions.cache_clear()
        self.is_sure.cache_clear()

    @cached_property
    def section(self) -> list[Passage]:
        return self.text.sections[self.passage.section]

    @cached_property
    def prose(self) -> str:
        """That of its section and the two before."""
        near = (p for k in range(3) for p in self.text.sections.get(self.passage.section - k, ()))
        return prose_of(near)

    def is_near(self, other: Passage) -> bool:
        where = self.order(other)[0]
        is_before = where == BEFORE and self.passage.formula - other.formula <= NEARBY
        return is_before or where == EXPLAINING

    def _is_sure(self, found: Definition) -> bool:
        """Whether no other can be meant: it is close by, or was just used, or has no rival."""
        here = self.passage
        uses = [p for p in self.text.confirmed[found] if p.position <= here.position]
        for place in (found.passage, *uses[-1:]):
            where = self.order(place)[0]
            between = self.text.passages[place.position : here.position] * (where == BEFORE)
            displays = {p.formula for p in between if p.is_displayed}
            if where == EXPLAINING or (where == BEFORE and len(displays) <= CLOSE):
                return True
        rivals = self.text.definitions[found.name.text]
        sections = {each.passage.section for each in rivals if not self.text.is_weak(each)}
        formulas = {each.passage.formula for each in rivals if not self.text.is_weak(each)}
        is_recent = here.section - found.passage.section <= CLOSE or bool(uses)
        return is_recent and (len(formulas) == 1 or (len(sections) == 1 and len(formulas) <= CLOSE))

    def is_certain(self, found: Definition) -> bool:
        """Whether it stands in the last few formulas, or has given a proof, or is the only one."""
        rivals = {each.passage.formula for each in self.text.definitions[found.name.text]}
        is_just_before = self.is_near(found.passage) and not any(
            p.is_displayed
            and found.passage.formula < p.formula < self.passage.formula
            and has_derivative(p.chain.tokens)
            for p in self.section
        )
        return is_just_before or len(rivals) == 1 or bool(self.text.confirmed[found])

    def value(self, key: str) -> Definition | None:
        """The number that the section last gave to a variable."""
        found = (d for d in self.text.definitions.get(key, ()) if not (d.signature or d.inverses))
        found = (d for d in found if self.order(d.passage)[0] in (EXPLAINING, BEFORE))
        numbers = [d for d in found if self.text.keys(d.body) <= {"pi"} and not d.name.args]
        return min(numbers, key=lambda each: self.order(each.passage), default=None)

    @cached_property
    def recent(self) -> list[Definition]:
        """What the section and the one before have defined so far, the latest first."""
        here, everything = self.passage, self.text.definitions.values()
        found = (d for own in everything for d in own if d.passage.position < here.position)
        found = (
            d for d in found if here.section - d.passage.section <= 1 and not self.text.is_weak(d)
        )
        return sorted(found, key=lambda each: -each.passage.position)

    @cached_property
    def transposed(self) -> set[str]:
        """The names that are transposed nearby, and so are no scalars."""
        near = (p for p in self.section if abs(p.formula - self.passage.formula) <= NEARBY)
        sides = (side for p in near for side in p.chain.sides if "^" in side.texts)
        found = (
            m for side in sides for m, _ in names.mentions(side.loose_items, self.text.letters)
        )
        return {m.name.text for m in found if names.is_transpose(m.above) and m.name.text != "e"}

    def order(self, other: Passage) -> tuple[int, int]:
        distance = self.passage.position - other.position
        if self._explains(other):
            return EXPLAINING, abs(distance)
        if other.section == self.passage.section:
            return BEFORE if distance > 0 else AFTER, abs(distance)
        return EARLIER_SECTION if distance > 0 else LATER_SECTION, abs(distance)

    def _explains(self, other: Passage) -> bool:
        """Whether it stands in the statement's own display, or in a "where" that follows it."""
        here = self.passage
        if other.formula == here.formula:
            return other.position <= here.position or other.chain in here.chain.remarks
        if not (0 < other.formula - here.formula <= NEARBY and _WHERE.match(here.after)):
            return False
        between = self.text.passages[here.position + 1 : other.position + 1]
        return not any("." in p.before for p in between if p.formula > here.formula + 1)

    def _definitions(self, key: str, with_kin: bool = False) -> list[Definition]:
        r"""The likeliest first. Kin are functions of the same letter: `h` and `h_\theta`."""
        own, found = self.passage.chain.sides, []
        kin = self.text.kin(key) if with_kin else []
        for each in (*(self.text.definitions.get(key) or self.text.layered(key)), *kin):
            keys, order = self.text.keys(each.body), self.order(each.passage)
            is_own = each.body in own and each.passage.position >= self.passage.position
            is_own |= each.passage is self.passage and each not in self.text.definitions.get(
                key, ()
            )
            is_update = key in keys and not (each.signature or self.text.is_recurrence(each))
            is_far = order[0] == LATER_SECTION or not (keys or self.is_near(each.passage))
            if not (is_own or is_update or is_far or self._is_circular(each)):
                # A definition that gave a proof is as good as restated there.
                uses = [p for p in self.text.confirmed[each] if p.position <= self.passage.position]
                order = min([order, *map(self.order, uses[-1:])])
                found.append(((self.text.is_weak(each), *order), each))
        return [each for _, each in sorted(found, key=lambda pair: pair[0])]

    def _is_circular(self, found: Definition) -> bool:
        """As `a = g(z)` is, taken for a definition of `g`, if nothing else defines `a`."""
        head = self.text.head(found.body) if found.is_reversed and found.signature else None
        others = self.text.definitions.get(head[0].text, ()) if head else ()
        return bool(head) and all(found.name.text in self.text.keys(each.body) for each in others)

    def _closure(self, definition: Definition, backwards: bool = True) -> frozenset[str]:
        """The names that a definition rests on, by the likeliest definition of each.

        Without `backwards`, `s = d` is no definition of `d`.
        """
        found = sorted(self.text.keys(definition.body))
        for key in found:
            for inner in (d for d in self.definitions(key)[:1] if backwards or not d.is_reversed):
                listed = [item for entry in inner.signature for item in entry]
                formals = {m.name.text for m, _ in names.mentions(listed, self.text.letters)}
                hidden = formals if key in self.text.called(definition.body) else set()
                found += sorted(self.text.keys(inner.body) - {*found} - hidden)
        return frozenset(found)

    def _declarations(self, key: str) -> list[Declaration]:
        found = sorted(self.text.declarations.get(key, ()), key=lambda d: self.order(d.passage))
        return [each for each in found if self.order(each.passage)[0] != LATER_SECTION]
