"""Matching a printed name, such as `\\hat{\\beta}_{1}`, with a declared one, such as `beta1_hat`."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import lru_cache

from derivs.errors import InputError
from derivs.formula.latex.vocabulary import LETTER_NAMES, UPRIGHT, plain_letter
from derivs.formula.scope import Scope


@dataclass(frozen=True)
class Head:
    """A printed name without its scripts."""

    base: str
    font: str = ""
    marks: tuple[str, ...] = ()

    @property
    def face(self) -> tuple[str, str]:
        return self.base, "" if self.font in UPRIGHT else self.font

    def spelled(self, parts: Sequence[str]) -> str:
        return "_".join(filter(None, [self.base, *self.marks, "".join(parts)]))


class Names:
    """The declared names, and how one formula has printed them so far."""

    def __init__(self, scope: Scope) -> None:
        self.by_key = _by_key((*scope.roles, *scope.functions))
        self.longest = max(map(len, self.by_key), default=0)
        self.faces: dict[str, tuple[object, ...]] = {}
        self.arguments: dict[str, list[str]] = {}

    def find(self, head: Head, parts: Sequence[str] = ()) -> str | None:
        for words in _spellings(head, parts):
            key = "".join(words).replace("_", "")
            found = self.by_key.get(key, [])
            # `x_i` is not the letter `xi`.
            if key in LETTER_NAMES and len(words) > 1:
                found = [name for name in found if "_" in name.strip("_")]
            elif key in LETTER_NAMES:
                found = [name for name in found if "_" not in name.strip("_")]
            exact = [name for name in found if name in ("_".join(words), head.spelled(parts))]
            if len(exact or found) > 1:
                cause = f"this matches both `{found[0]}` and `{found[1]}`"
                raise InputError(cause, "Rename one of them.")
            if found:
                return (exact or found)[0]
        return None

    def record(self, name: str, *face: object) -> None:
        r"""An author who prints both `L` and `\mathcal{L}`, or `x` and `x_i`, means two things."""
        if self.faces.setdefault(name, face) != face:
            raise InputError(
                f"`{name}` is printed in two ways, which may be two quantities",
                "Print it one way, or declare the other under a name of its own.",
            )


@lru_cache(maxsize=8)
def _by_key(names: tuple[str, ...]) -> dict[str, list[str]]:
    table: dict[str, list[str]] = {}
    for name in names:
        key = "".join(plain_letter(c).removeprefix("\\") for c in name if c != "_")
        table.setdefault(key, []).append(name)
    return table


def _spellings(head: Head, parts: Sequence[str]) -> Iterator[list[str]]:
    """The ways to declare a printed name, from the most exact."""
    bases = [head.base]
    if head.base.startswith("var") and head.base[3:] in LETTER_NAMES:
        bases.append(head.base[3:])
    if head.base == "lambda":
        bases.append("lamda")
    font = head.face[1]
    for base in bases:
        for marks in ([*head.marks, font], head.marks) if font else (head.marks,):
            yield [base, *marks, *parts]
            if marks:
                yield [base, *parts, *marks]
                yield [*marks, base, *parts]
