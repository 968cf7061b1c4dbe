"""Writes a draft in a model's text, given how many axes each variable has."""

import re
from collections.abc import Mapping
from dataclasses import replace

from derivs.document.infer.algebra import (
    ATOM,
    POWER,
    PRODUCT,
    SUM,
    Algebra,
    Misfit,
    SizeMisfit,
    Value,
)
from derivs.document.notation.tree import Tree, number, tree
from derivs.document.resolve.draft import Draft
from derivs.document.skips import Skip

# The size that each index runs over.
Ranges = dict[str, int]

_ARRAY_DERIVATIVE = 1.2
_SQUARED_VECTOR = 1.0
_ARRAY_ARGUMENT = 0.3
_SIZE = re.compile("<([0-9]+)>")
_SIZE_NAMES = "npqrmdsuvw"
_COUNTS = ("n", "N", "m")
_MINUS_ONE = tree("neg", number(1))


class Writer(Algebra):
    def __init__(
        self, draft: Draft, ranks: Mapping[str, int], options: frozenset[str] = frozenset()
    ) -> None:
        """`options` holds "transposed" for that layout, and "entrywise" for such products."""
        super().__init__()
        self.draft, self.options = draft, options
        self.axes = {key: [self.size() for _ in range(rank)] for key, rank in ranks.items()}
        self.has_arrays = any(ranks.values())
        self.defined: dict[str, Value] = {}
        self.definitions: dict[str, str] = {}
        # The options that would have changed something.
        self.relevant: set[str] = set()
        # The shapes of each arbitrary function's arguments, and what must be zero.
        self.arguments: dict[str, list[tuple[int, ...]]] = {}
        self.zeros: list[str] = []
        self._unbounded: list[int] = []
        self._sizes_used: list[int] = [size for sizes in self.axes.values() for size in sizes]
        free: Ranges = {}
        sides = [self.write(draft.sides[0], free)]
        # The matrices that are square only because the answer needs it.
        own = draft.variables(draft.sides[0]) & self.axes.keys()
        self.oblong = {key for key in own if len({*map(self.root, self.axes[key])}) == 2}
        sides.append(self.write(draft.sides[1], free))
        self._compare(*sides)
        self.sides = [side.text for side in sides]
        tied = draft.equation.args if draft.equation else ()
        self.equation = " = ".join(self.write(side, {}).text for side in tied)
        self.conditions = [self.write(condition, free).text for condition in draft.conditions]

    def is_entrywise(self) -> bool:
        return self._takes("entrywise")

    def _takes(self, option: str) -> bool:
        self.relevant.add(option)
        return option in self.options

    def _compare(self, subject: Value, answer: Value) -> None:
        if len(subject.shape) != len(answer.shape):
            raise Misfit(f"one side is a {subject.kind} and the other a {answer.kind}")
        for a, b in zip(subject.shape, answer.shape, strict=True):
            self.equate(a, b)

    @property
    def may_count(self) -> bool:
        """Whether a variable such as `n` may be the unwritten limit of a sum."""
        return bool(self._counts) and any(not self.label(size) for size in self._unbounded[:1])

    @property
    def _counts(self) -> list[str]:
        slopes = (p for p in self.draft.parts(*self.draft.sides) if p.op == "derivative")
        taken = {*self._sizes, *(key for p in slopes for by in p.args[1:] for key in by.keys)}
        return [x for x in _COUNTS if self.axes.get(x) == [] and x not in taken]

    def name_sizes(self, guesses_count: bool) -> list[str]:
        """Name every size, and list the names."""
        taken = {*self.axes, *self.defined, *self.draft.arbitrary}
        taken |= {part.text for part in self.draft.parts(*self.draft.sides) if part.op == "index"}
        if guesses_count:
            self.equate(self._unbounded[0], self.size(self._counts[0]))
        for size in self._sizes_used:
            if not self.label(size):
                unused = (x + k for k in ("", "1", "2", "3") for x in _SIZE_NAMES)
                name = next((x for x in unused if x not in taken and x not in self._sizes), None)
                if name is None:
                    raise Skip("it has too many sizes")
                self.equate(size, self.size(name))
        return [x for x in dict.fromkeys(map(self.label, self._sizes_used)) if not x.isdigit()]

    def finished(self, text: str) -> str:
        return _SIZE.sub(lambda size: self.label(int(size[1])), text)

    def write(self, part: Tree, ranges: Ranges) -> Value:
        try:
            return self._write(part, ranges)
        except Misfit as error:
            if not (error.part or isinstance(error, SizeMisfit) or part.has("unknown")):
                error.part = part
            raise

    def _write(self, part: Tree, ranges: Ranges) -> Value:
        match part.op:
            case "number" if part.is_bold and part.text == "1" and self.has_arrays:
                return Value(f"ones(<{(size := self._new_size())}>)", (size,))
            case "number" | "literal" | "formal":
                return Value(self._formal(part.text) if part.op == "formal" else part.text)
            case "index":
                ranges.setdefault(part.text, self.size())
                return Value(part.text)
            case "name" if part.text not in self.axes:
                size = self._new_size()
                return Value(f"eye(<{size}>)", (size, size))
            case "name":
                return self._entry(Value(part.text, (*self.axes[part.text],)), part.args, ranges)
            case "defined":
                return self._entry(self._definition(part.text), part.args, ranges)
            case "entry":
                return self._entry(self.write(part.args[0], ranges), part.args[1:], ranges)
            case "unknown":
                return self._unknown(
                    part.args[0], [self.write(x, ranges) for x in part.args[1:]], ranges
                )
            case "sum" | "prod" | "mean" | "array":
                return self._reduction(part, ranges)
            case "apply" if part.text in ("log", "ln") and _is_determinant(part.args[0]):
                inside = self.write(part.args[0].args[0], ranges)
                if len(inside.shape) == 2:
                    self.square(inside, "a determinant")
                    return Value(f"logdet({inside.text})")
        return self._operation(part, [self.write(arg, ranges) for arg in part.args], ranges)

    def _operation(self, part: Tree, args: list[Value], ranges: Ranges) -> Value:
        listed = ", ".join(arg.text for arg in args)
        match part.op, args:
            case "add", _:
                return self.add(args)
            case "neg", [a]:
                return replace(a, text=f"-{a.at(PRODUCT)}", level=SUM)
            case "mul", _ if (
                part.text == "cross" and [arg.kind for arg in args].count("column") == 2
            ):
                return self.cross(args)
            case "mul", _:
                return self.product(args, has_dot=bool(part.text))
            case "hadamard", [a, b]:
                if not (a.shape and b.shape):
                    self.loosely()
                return self.entrywise("*", a, b)
            case "div", [a, b]:
                if b.shape:
                    self.loosely()
                return self.entrywise("/", a, b)
            case "pow", [a, b]:
                return self._power(a, b, part.args[1])
            case "transpose", [a]:
                return self.transpose(a)
            case "bars", [a] if len(a.shape) == 2:
                self.square(a, "a determinant")
                return Value(f"det({listed})")
            case "bars" | "norm", [a]:
                self.cost += part.op == "norm" and not a.shape
                return Value(f"norm({listed})" if a.shape else f"abs({listed})")
            case "apply", _:
                return self._call(part, args, ranges)
            case "derivative", [f, *variables]:
                return self._derivative(part.text or "partial", f, variables)
            case "integral", [f, _, low, high] if not (low.shape or high.shape):
                return replace(f, text=f"integral({listed})", level=ATOM)
            case "given", [f, *zeros]:
                self.zeros += [zero.text for zero in zeros]
                return f
            case "expect", [f] if self.draft.is_pathwise:
                return f
            case "expect" | "variance", [f] if part.op == "expect" or not f.shape:
                return replace(f, text=f"{part.op}({listed})", level=ATOM)
            case "law", [variable, law] if not (variable.shape or law.shape):
                return Value(f"{variable.text.partition('[')[0]} ~ {law.text}")
            case "at", [f, *pairs]:
                for variable, value in zip(pairs[::2], pairs[1::2], strict=True):
                    if value.text != "0":
                        self._compare(variable, value)
                return replace(f, text=f"at({listed})", level=ATOM)
            case "vector", [a, b] if part.text == "angle" and a.shape and b.shape:
                return self.product([self.transpose(a), b], has_dot=True)
            case "vector", _ if len({len(arg.shape) for arg in args}) == 1:
                inner = self.alike(args)
                if inner.shape and not all(arg.op == "vector" for arg in part.args):
                    raise Misfit("a matrix is made of blocks")
                shape = (self.size(str(len(args))), *inner.shape)
                return Value(f"[{listed}]", shape, bool(part.text) and not inner.shape)
            case "compare", _ if part.text == "&":
                return Value(" & ".join(arg.at(ATOM) for arg in args), level=SUM)
            case "compare", [a, b]:
                text = f"Eq({listed})" if part.text == "=" else f"{a.text} {part.text} {b.text}"
                return replace(self.alike(args), text=text, level=SUM)
            case "cases", _:
                branches = zip(args[::2], args[1::2], strict=True)
                text = ", ".join(f"({value.text}, {test.text})" for value, test in branches)
                return replace(self.alike(args), text=f"Piecewise({text})", level=ATOM)
        raise Misfit(f"`{part.op}` is not read for these shapes")

    def _unknown(self, name: Tree, args: list[Value], ranges: Ranges) -> Value:
        shapes = self.arguments.setdefault(name.text, [arg.shape for arg in args])
        for arg, shape in zip(args, shapes, strict=True):
            self._compare(arg, Value("", shape))
        call = f"{name.text}({', '.join(arg.text for arg in args)})"
        return self._entry(Value(call, (*self.axes[name.text],)), name.args, ranges)

    def _new_size(self) -> int:
        self._sizes_used.append(size := self.size())
        return size

    def _formal(self, key: str) -> str:
        """An argument would take the shape of an array of its name."""
        return f"{key}_arg" if self.axes.get(key) or key in self._sizes else key

    def _definition(self, key: str) -> Value:
        if key not in self.defined:
            found, ranges = self.draft.definitions[key], Ranges()
            value = self.write(found.body, ranges)
            if any(index.text not in ranges for index in found.indices):
                raise Misfit(f"the definition of `{key}` does not use its index")
            shape = (*(ranges[index.text] for index in found.indices), *value.shape)
            head = f"[{', '.join(index.text for index in found.indices)}]" * bool(found.indices)
            head += f"({', '.join(map(self._formal, found.formals))})" * bool(found.formals)
            self.definitions[key + head] = value.text
            self.defined[key] = Value(key, shape, value.is_row and not found.indices)
        return self.defined[key]

    def _entry(self, whole: Value, subscripts: tuple[Tree, ...], ranges: Ranges) -> Value:
        if len(subscripts) > len(whole.shape):
            raise Misfit(f"`{whole.text}` has more subscripts than axes")
        texts, kept = [], []
        for subscript, size in zip(subscripts, whole.shape, strict=False):
            texts.append(":" if subscript.op == "colon" else self.write(subscript, ranges).text)
            kept += [size] * (subscript.op == "colon")
            for index in subscript.free_indices:
                self.equate(ranges[index], size)
        shape = (*kept, *whole.shape[len(subscripts) :])
        return Value(f"{whole.at(ATOM)}[{', '.join(texts)}]", shape) if texts else whole

    def _reduction(self, part: Tree, ranges: Ranges) -> Value:
        (body, *limits), index, size = part.args, part.text, self._new_size()
        inner = {**ranges, index: size}
        term = self.write(body, inner)
        ranges |= {i: found for i, found in inner.items() if i != index}
        is_used = index in {i for p in body.walk() if p.op != "index" for i in _subscripts(p)}
        counts = _counts_by(body, index)
        if not limits:
            self._unbounded.insert(0 if index == "i" else len(self._unbounded), size)
        ends = [self.write(end, ranges).text for end in limits] or ["1", f"<{size}>"]
        upper = [p.text for end in limits[1:] for p in end.walk() if p.op == "name"]
        if ends[0] == "0":
            if counts:
                raise Skip("a sum from 0 uses its index as a number")
            is_short = upper and ends[1] == f"{upper[0]} - 1"
            upper = upper[:1] if is_short else [f"{x}_plus_1" for x in upper]
            ends = ["1", *upper]
        for name in upper[:1]:
            self.equate(size, self.size(name))
        is_whole = ends[0] == "1" and (not limits or ends[1:] == upper)
        if part.op == "array":
            if not is_whole or not is_used or len(term.shape) > 1:
                raise Misfit("dots do not run along one whole axis")
            return Value(f"array({term.text}, {index})", (size, *term.shape))
        extent = "" if is_whole and is_used else f", {', '.join(ends)}"
        return replace(term, text=f"{part.op}({term.text}, {index}{extent})", level=ATOM)

    def _power(self, base: Value, power: Value, printed: Tree) -> Value:
        if len(base.shape) == 2 and printed in (_MINUS_ONE, number(2)):
            self.square(base, "a power")
            if printed == _MINUS_ONE:
                return Value(f"inv({base.text})", base.shape)
            return self.product([base, base], has_dot=False)
        if len(base.shape) == 1 and printed == number(2) and not self.is_entrywise():
            self.cost += _SQUARED_VECTOR
            return Value(f"norm({base.text})^2", level=POWER)
        if base.shape or power.shape:
            self.loosely()
        text = f"{base.at(ATOM)}^{power.at(ATOM)}"
        return replace(self.alike([base, power]), text=text, level=POWER)

    def _call(self, part: Tree, args: list[Value], ranges: Ranges) -> Value:
        name = part.text.rstrip("'")
        text = f"{part.text}({', '.join(arg.text for arg in args)})"
        if name in ("trace", "det", "logdet"):
            self.square(args[0], f"`{name}`")
            return Value(text)
        if name == "softmax":
            if len(args[0].shape) != 1:
                raise Misfit(f"`softmax` is taken of a {args[0].kind}")
            powers = f"exp({args[0].text})"
            return replace(args[0], text=f"{powers}/sum({powers}[i_0], i_0)", level=PRODUCT)
        if name == "diag":
            if len(args[0].shape) != 1:
                self.square(args[0], "`diag`")
                self.loosely()
                return Value(f"diag({text})", args[0].shape)
            return Value(text, args[0].shape * 2)
        if name == "delta" and all(arg.op == "index" for arg in part.args):
            self.equate(*(ranges[arg.text] for arg in part.args))
        if name in self.draft.definitions and self._definition(name).shape:
            raise Misfit(f"the function `{name}` gives an array")
        widest = self.alike(args)
        if widest.shape and name in ("max", "min") and not args[1:]:
            raise Misfit(f"`{name}` is never defined")
        self.cost += _ARRAY_ARGUMENT * (len(widest.shape) + widest.is_row)
        self.is_loose |= len(widest.shape) > 1
        return replace(widest, text=text, level=ATOM)

    def _derivative(self, kind: str, f: Value, variables: list[Value]) -> Value:
        shape = (*f.shape, *(size for variable in variables for size in variable.shape))
        if len(shape) > 2:
            raise Misfit("a derivative has more than two axes")
        self.cost += _ARRAY_DERIVATIVE * (0 < len(f.shape) < len(shape))
        text = f"{kind}({', '.join(value.text for value in (f, *variables))})"
        if len(shape) == 2 and len(f.shape) < 2 and self._takes("transposed"):
            return Value(f"{text}.T", shape[::-1])
        return Value(text, shape, len(shape) == 1 and any(v.is_row for v in (f, *variables)))


def _is_determinant(part: Tree) -> bool:
    return part.op == "bars" or (part.op, part.text) == ("apply", "det")


def _subscripts(part: Tree) -> set[str]:
    given = part.args[part.op == "entry" :] if part.op in ("name", "defined", "entry") else ()
    return {index for subscript in given for index in subscript.free_indices}


def _counts_by(part: Tree, index: str) -> bool:
    """Whether an index stands anywhere but alone in a subscript."""
    if part.op in ("name", "defined"):
        return any(arg.op != "index" and index in arg.free_indices for arg in part.args)
    if part.op == "index":
        return part.text == index
    return any(_counts_by(arg, index) for arg in part.args)
