"""Matrix algebra on text with shapes. Sizes are unknowns, which products and sums make equal."""

from dataclasses import dataclass, replace

from derivs.document.notation.tree import Tree
from derivs.document.skips import Skip

SUM, PRODUCT, POWER, ATOM = range(4)

# What it costs a reading to need each liberty. Names cost about 1 for each unexpected axis.
_BROADCAST = _TRAILING_SCALAR = 1.5
_UNMARKED_INNER = 1.0
_LOOSE = 2.0


class Misfit(Skip):
    """The shapes that were tried do not fit."""

    # The smallest part that cannot be written, whatever the rest is.
    part: Tree | None = None


class SizeMisfit(Misfit):
    """Two sizes differ, for which any part of the formula may be to blame."""


@dataclass(frozen=True)
class Value:
    """A formula in a model's text. As in NumPy a vector has one axis, whether or not it lies."""

    text: str
    shape: tuple[int, ...] = ()
    is_row: bool = False
    level: int = ATOM

    def at(self, level: int) -> str:
        return self.text if self.level >= level else f"({self.text})"

    @property
    def kind(self) -> str:
        vector = "row" if self.is_row else "column"
        return {0: "scalar", 1: vector, 2: "matrix"}.get(len(self.shape), "array")


class Algebra:
    def __init__(self) -> None:
        self._parents: list[int] = []
        self._labels: dict[int, str] = {}
        self._sizes: dict[str, int] = {}
        self.cost = 0.0
        # Whether a product or a sum had to be read against the rules of matrix algebra.
        self.is_loose = False

    def size(self, label: str = "") -> int:
        if label not in self._sizes:
            self._parents.append(new := len(self._parents))
            if not label:
                return new
            self._sizes[label], self._labels[new] = new, label
        return self._sizes[label]

    def root(self, size: int) -> int:
        while self._parents[size] != size:
            size = self._parents[size]
        return size

    def label(self, size: int) -> str:
        return self._labels.get(self.root(size), "")

    def equate(self, a: int, b: int) -> None:
        a, b = sorted((self.root(a), self.root(b)), key=self._labels.__contains__)
        if a != b and a in self._labels:
            raise SizeMisfit(f"one axis runs to both {self._labels[a]} and {self._labels[b]}")
        self._parents[a] = b

    def loosely(self) -> None:
        self.cost, self.is_loose = self.cost + _LOOSE, True

    def alike(self, values: list[Value]) -> Value:
        """The one whose shape they all have, but for scalars, which act on each entry."""
        widest = max(values, key=lambda value: len(value.shape))
        for value in values:
            if value.shape and len(value.shape) != len(widest.shape):
                raise Misfit(f"a {value.kind} is combined with a {widest.kind}")
            if value.shape and value.is_row != widest.is_row:
                self.loosely()
            for a, b in zip(value.shape, widest.shape, strict=False):
                self.equate(a, b)
        return widest

    def add(self, terms: list[Value]) -> Value:
        widest = self.alike(terms)
        spread = [t for t in terms if not t.shape and not t.text.lstrip("-").isdigit()]
        if widest.shape and spread:
            self.cost += _BROADCAST
            self.is_loose |= len(widest.shape) > 1
        text = terms[0].text
        for term in terms[1:]:
            text += f" - {term.text[1:]}" if term.text[0] == "-" else f" + {term.text}"
        return replace(widest, text=text, level=SUM)

    def entrywise(self, sign: str, a: Value, b: Value) -> Value:
        text = f"{a.at(PRODUCT)}{sign}{b.at(POWER)}"
        return replace(self.alike([a, b]), text=text, level=PRODUCT)

    def transpose(self, value: Value) -> Value:
        if len(value.shape) == 2:
            return Value(f"{value.at(ATOM)}.T", value.shape[::-1])
        if not value.shape:
            self.cost += 2 * _LOOSE
        return replace(value, is_row=bool(value.shape) and not value.is_row)

    def product(self, factors: list[Value], has_dot: bool) -> Value:
        """From the left, once each run from a row to a column has become a scalar."""
        done: list[Value] = []
        for factor in factors:
            arrays = [at for at, value in enumerate(done) if value.kind not in ("scalar", "matrix")]
            if factor.kind == "column" and arrays and done[arrays[-1]].is_row:
                done[arrays[-1] :] = [self._fold([*done[arrays[-1] :], factor], has_dot)]
            else:
                done.append(factor)
        return self._fold(done, has_dot)

    def cross(self, factors: list[Value]) -> Value:
        """Of the two columns among them. Authors use the sign for other products too."""
        u, v = (factor for factor in factors if factor.kind == "column")
        if self.is_entrywise():
            return self.product(factors, has_dot=True)
        for vector in (u, v):
            self.equate(vector.shape[0], self.size("3"))
        a, b, pairs = u.at(ATOM), v.at(ATOM), ((2, 3), (3, 1), (1, 2))
        entries = ", ".join(f"{a}[{i}]*{b}[{j}] - {a}[{j}]*{b}[{i}]" for i, j in pairs)
        others = [factor for factor in factors if factor is not u and factor is not v]
        self.is_loose = True
        return self.product([*others, Value(f"[{entries}]", u.shape)], has_dot=False)

    def _fold(self, factors: list[Value], has_dot: bool) -> Value:
        result = factors[0]
        for factor in factors[1:]:
            result = self._times(result, factor, has_dot)
        return result

    def _times(self, a: Value, b: Value, has_dot: bool) -> Value:
        kinds = a.kind, b.kind
        if "scalar" in kinds:
            is_name = b.text.partition("[")[0].isidentifier() and b.level == ATOM
            self.cost += _TRAILING_SCALAR * bool(a.shape and (is_name or a.is_row))
            return self.entrywise("*", a, b)
        if "array" in kinds:
            raise Misfit("a product has an array of three axes")
        if kinds == ("column", "row"):
            return Value(f"outer({a.text}, {b.text})", a.shape + b.shape)
        if kinds in (("column", "column"), ("row", "row")):
            self.cost += _UNMARKED_INNER * (not has_dot)
            if self.is_entrywise():
                self.loosely()
                return self.entrywise("*", a, b)
        elif kinds in (("column", "matrix"), ("matrix", "row")):
            self.loosely()
        self.equate(a.shape[-1], b.shape[0])
        shape = a.shape[:-1] + b.shape[1:]
        text = f"{a.at(PRODUCT)} @ {b.at(POWER)}"
        return Value(text, shape, len(shape) == 1 and len(a.shape) == 1, PRODUCT)

    def is_entrywise(self) -> bool:
        """Whether two vectors side by side multiply entry by entry."""
        return False

    def square(self, value: Value, what: str) -> None:
        if len(value.shape) != 2:
            raise Misfit(f"{what} is taken of a {value.kind}")
        self.equate(*value.shape)
