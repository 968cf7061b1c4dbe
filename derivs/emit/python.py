"""Prints a model's routines as a readable Python module, for NumPy or a library like it."""

import keyword
import sys
import unicodedata
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import reduce
from operator import or_

from derivs.emit import tensor_support
from derivs.emit.numpy_forms import for_numpy
from derivs.emit.python_tensors import TensorBody
from derivs.emit.statements import (
    AND,
    ATOM,
    MARK,
    OR,
    POWER,
    UNARY,
    Code,
    Names,
    Temporaries,
    assignments,
    called,
    infix,
    listed,
    literal,
    recipe,
    wrapped,
)
from derivs.formula.functions import FUNCTIONS
from derivs.formula.graph import ZERO, Node, is_per_sample, symbol
from derivs.formula.memo import Memo
from derivs.formula.operations import SUMS
from derivs.formula.variables import with_columns
from derivs.lower.routine import Label, Library, Nested, Routine, flat, jointly
from derivs.lower.tensors.sources import depending_on

_HELPERS = {
    "on_floats": '''
def _on_floats(function: Callable[..., Values]) -> Callable[..., Values]:
    """Turn the arguments into arrays of floats."""

    @_wraps(function)
{quiet}    def call(*args: Values, **named: Values) -> Values:
        named = {{name: {floats} for name, x in named.items()}}
        return function(*[{floats} for x in args], **named)

    return call
''',
    "spread": '''
def _spread(value: Values, *arguments: Values) -> Values:
    """A copy of the value, in the shape that all the arguments broadcast to."""
    return {np}.array({np}.broadcast_arrays(value, *arguments)[0], {float})[()]
''',
}
# The bit that says that a node holds a sum.
_SUMMED = 1
_RESERVED = frozenset(
    {"Values", "Callable", "Any", "FINGERPRINT", "_wraps", "_stop_gradient", "_all", "_samples"}
    | {"getattr", "NotImplementedError", "_lapack", "_prod", *tensor_support.NUMPY}
    | {f"_{name}" for name in (*_HELPERS, *FUNCTIONS, "added", "bessel", "jax", "scipy")}
)


@dataclass(frozen=True)
class Dialect:
    """An array library. In its snippets, `{np}` and `{special}` are the names of its modules."""

    alias: str
    imports: Mapping[str, str]
    float: str
    # The argument `x` as floats, and a decorator that silences warnings.
    floats: str
    quiet: str
    # The library's own name for each function, or a snippet with a `{}` for each argument.
    call: Callable[[Node], str]
    adapt: Callable[[Node], Node] = lambda root: root
    adapt_tensors: Callable[[Node], Node] = lambda root: root
    # The source of functions that its snippets call, by name.
    support: Mapping[str, str] = field(default_factory=dict)


def _numpy_call(node: Node) -> str:
    function = FUNCTIONS[node.op]
    name = "" if function.prefers_recipe else function.numpy
    return name.replace("numpy", "{np}").replace("scipy.special", "{special}")


_ADDED = '''
def _added(term: Callable[..., Values], count: int, *args: Values) -> Values:
    """The sum of term(*args, k) for k from 0 to count - 1."""
    total = 0.0
    for k in {np}.arange(count):
        total = total + term(*args, k)
    return total
'''

NUMPY = Dialect(
    alias="np",
    imports={
        "_prod(": "from math import prod as _prod",
        "{np}.": "import numpy as {np}",
        "{special}.": "from scipy import special{as}",
        "_lapack.": "from scipy.linalg import lapack as _lapack",
    },
    float="{np}.float64",
    floats="{np}.asarray(x, {np}.float64)[()]",
    quiet='    @{np}.errstate(all="ignore")\n',
    call=_numpy_call,
    adapt_tensors=for_numpy,
    support={"_added": _ADDED, **tensor_support.NUMPY},
)


def _legal(name: str) -> str:
    # Python reads identifiers in this normal form, in which ϕ and φ are one.
    name = unicodedata.normalize("NFKC", name)
    name = "".join(c if f"_{c}".isidentifier() else "_" for c in name)
    if not name.isidentifier() or name.startswith("__"):
        name = f"f_{name.strip('_')}"
    return f"{name}_" if keyword.iskeyword(name) else name


def identifiers(wishes: Sequence[str]) -> dict[str, str]:
    """The Python name of each of a model's variables, or of each of its routines."""
    return Names(_legal, _RESERVED).for_each(wishes)


def module_name(model_name: str, ending: str = "") -> str:
    """Its folder may come first on the path, so it must hide no module that it needs."""
    name = _legal(model_name) + ending
    return f"{name}_" if name in {*sys.stdlib_module_names, "jax", "numpy", "scipy"} else name


def python_module(library: Library, dialect: Dialect = NUMPY) -> str:
    return _Module(library, dialect).text()


class _Module:
    def __init__(self, library: Library, dialect: Dialect) -> None:
        self.library, self.dialect = library, dialect
        self.functions = identifiers(library.routine_names)
        further = [name for routine in library.routines for name in routine.arguments]
        self.variables = identifiers([*dict.fromkeys([*library.variables, *further])])
        self.names = Names(_legal, [*self.functions.values(), *self.variables.values()])
        self.np, special = self.names.new(dialect.alias), self.names.new("special")
        self.fields = {"np": self.np, "special": special}
        for key in ("float", "floats", "quiet"):
            self.fields[key] = getattr(dialect, key).format(np=self.np)
        self.fields["as"] = "" if special == "special" else f" as {special}"
        self.helpers = {"on_floats": _HELPERS["on_floats"].format(**self.fields).strip()}
        self.snippets = ["{np}."]

    def text(self) -> str:
        functions = [self._function(routine) for routine in self.library.routines]
        used = "".join(self.snippets)
        for name, source in self.dialect.support.items():
            if name in used:
                self.helpers[name] = source.format(**self.fields).strip()
                used += source
        imports = [
            i.format(**self.fields) for key, i in self.dialect.imports.items() if key in used
        ]
        signatures = {self.variables[a] for r in self.library.routines for a in r.arguments}
        ambiguous = [
            code
            for code, names in (("E741", signatures), ("E743", set(self.functions.values())))
            if names & {"l", "I", "O"}
        ]
        head = [
            f"# {MARK}",
            *([f"# ruff: noqa: {', '.join(ambiguous)}"] if ambiguous else []),
            "# fmt: off",
            *_docstring([self.library.title or self.library.name], ""),
            "",
            "from collections.abc import Callable",
            "from functools import wraps as _wraps",
            "from typing import Any",
            "",
            *imports,
            "",
            f'FINGERPRINT = "{self.library.fingerprint}"  # of the model',
            "Values = Any  # a number or an array",
        ]
        return "\n\n\n".join(["\n".join(head), *self.helpers.values(), *functions]) + "\n"

    def _function(self, routine: Routine) -> str:
        arguments = {name: self.variables[name] for name in routine.arguments}
        head = listed(
            f"def {self.functions[routine.name]}(",
            [f"{name}: Values" for name in arguments.values()],
            ") -> Values:",
        )
        if routine.shapes is None:
            body = self._body(routine.outputs, arguments, routine.per_sample, routine.labels)
        else:
            body = self._tensor_body(routine, arguments)
        return "\n".join(["@_on_floats", *head, *_docstring(routine.paragraphs, "    "), *body])

    def _helper(self, op: str) -> str:
        if op not in self.helpers:
            arguments, formula = recipe(op)
            head = f"def _{op}({', '.join(f'{a}: Values' for a in arguments)}) -> Values:"
            body = self._body(formula, {a: a for a in arguments}, frozenset(), {})
            self.helpers[op] = "\n".join([head, *body])
        return f"_{op}"

    def _temporaries(self, arguments: Iterable[str], labels: Mapping[Node, Label]) -> Temporaries:
        """A part may take the name of a variable that is no argument here, such as a source."""
        taken = self.names.taken.difference(self.variables.values()).union(arguments)
        return Temporaries(Names(_legal, taken | _RESERVED), labels)

    def _tensor_body(self, routine: Routine, arguments: Mapping[str, str]) -> list[str]:
        outputs = jointly(self.dialect.adapt_tensors, routine.outputs)
        varies = depending_on(lambda node: node.op in ("view", "index"))

        def helper(name: str) -> str:
            self.snippets.append(name)
            return name

        def spell(node: Node, args: list[Code]) -> Code:
            return self._spell(node, args, lambda part: not varies(part))

        labels = {self.dialect.adapt_tensors(x): label for x, label in routine.labels.items()}
        temporaries = self._temporaries(arguments.values(), {**labels, **routine.labels})
        body = TensorBody(self.np, spell, helper, temporaries)
        name = self.functions[routine.name]
        splits = routine.is_mean and "_by_halves" in self.dialect.support
        itself = name if splits and name not in arguments.values() else None
        lines, code = body.lines(routine, list(flat(outputs)), arguments, itself)
        return [*lines, *_returned(outputs, code, "    return ", "")]

    def _body(
        self,
        outputs: Nested,
        arguments: Mapping[str, str],
        per_sample: frozenset[str],
        labels: Mapping[Node, Label],
    ) -> list[str]:
        outputs = jointly(self.dialect.adapt, outputs)
        temporaries = self._temporaries(arguments.values(), labels)
        shapes = _Broadcasting(arguments)
        groups = {"_all": list(arguments), "_samples": [a for a in arguments if a in per_sample]}
        bundles: set[str] = set()

        def spell(node: Node, args: list[Code]) -> Code:
            if node.op not in (*SUMS, "spread"):
                return self._spell(node, args, shapes.is_constant)
            group = "_samples" if node.op in SUMS else "_all"
            missing = [arguments[name] for name in shapes.missing(node.args[0], groups[group])]
            if len(missing) > 3:
                bundles.add(group)
                missing = [f"*{group}"]
            if missing or node.op == "spread":
                self.helpers["spread"] = _HELPERS["spread"].format(**self.fields).strip()
                args = [called("_spread", [*args, *map(Code, missing)])]
            return called(f"{self.np}.{node.op}", args) if node.op in SUMS else args[0]

        outputs = _spread_out(outputs, shapes)
        known = {with_columns(symbol(x), per_sample): Code(text) for x, text in arguments.items()}
        lines, code = assignments(list(flat(outputs)), spell, temporaries, known)
        return [
            *(
                line
                for bundle in sorted(bundles)
                for line in listed(f"    {bundle} = (", [arguments[a] for a in groups[bundle]], ")")
            ),
            *(f"    {name} = {text}" for name, _, text in lines),
            *_returned(outputs, code, "    return ", ""),
        ]

    def _spell(self, node: Node, args: list[Code], is_constant: Callable[[Node], bool]) -> Code:
        np = self.np
        match node.op:
            case "number":
                return literal(node.value, f"{np}.inf", whole=True)
            case "pi" | "undefined":
                return Code(f"{np}.pi" if node.op == "pi" else f"{np}.nan")
            case "true" | "false":
                return Code(f"{np}.asarray({node.op.title()})")
            # Python's own arithmetic on constants would raise, or turn complex.
            case "pow" if is_constant(node.args[0]):
                return called(f"{np}.float_power", args)
            case "div" if is_constant(node) and (node.args[1].args or node.args[1] is ZERO):
                return called(f"{np}.divide", args)
            case "pow":
                return Code(f"{args[0].at(ATOM)}**{args[1].at(ATOM)}", POWER)
            case "and":
                return Code(f"{args[0].at(UNARY)} & {args[1].at(UNARY)}", AND)
            case "or":
                return Code(f"{args[0].at(UNARY)} | {args[1].at(UNARY)}", OR)
            case "not":
                return called(f"{np}.logical_not", args)
            case "is_finite":
                return called(f"{np}.isfinite", args)
            case "not_nan":
                return Code(f"~{np}.isnan({args[0].text})", UNARY)
            case "where":
                floats = [
                    literal(a.value, f"{np}.inf") if a.op == "number" else code
                    for a, code in zip(node.args, args, strict=True)
                ]
                return called(f"{np}.where", floats)
        if operator := infix(node, args):
            return operator
        if not (snippet := self.dialect.call(node)):
            helper, terms = self._helper(node.op), FUNCTIONS[node.op].terms
            if not terms:
                return called(helper, args)
            self.snippets.append("_added")
            return called("_added", [Code(helper), Code(str(terms)), *args])
        self.snippets.append(snippet)
        text = snippet.format(*(a.text for a in args), **self.fields)
        return Code(text) if "(" in snippet else called(text, args)


class _Broadcasting:
    """Any argument may be an array. This tells which of them give a node its shape."""

    def __init__(self, arguments: Iterable[str]) -> None:
        self.bits = {name: 1 << i for i, name in enumerate(arguments, 1)}
        self._reached = Memo(self._own)

    def _own(self, node: Node, inner: list[int]) -> int:
        if node.op in SUMS:
            return _SUMMED
        return self.bits[node.value] if node.op == "symbol" else reduce(or_, inner, 0)

    def is_constant(self, node: Node) -> bool:
        return not self._reached(node)

    def is_total(self, node: Node) -> bool:
        return bool(self._reached(node) & _SUMMED) and not is_per_sample(node)

    def missing(self, node: Node, among: Iterable[str]) -> list[str]:
        return [name for name in among if not self._reached(node) & self.bits[name]]


def _spread_out(outputs: Nested, shapes: _Broadcasting) -> Nested:
    """Mark the outputs that lack the full shape, or that would be the caller's own array."""
    if not isinstance(outputs, Node):
        return tuple(_spread_out(part, shapes) for part in outputs)
    is_total = shapes.is_total(outputs)
    lacks = shapes.missing(outputs, shapes.bits)
    return Node("spread", (outputs,)) if not is_total and (lacks or not outputs.args) else outputs


def _returned(outputs: Nested, code: Mapping[Node, Code], before: str, after: str) -> Iterator[str]:
    if isinstance(outputs, Node):
        yield f"{before}{code[outputs].text}{after}"
    elif all(isinstance(part, Node) for part in outputs):
        closing = f"{',' * (len(outputs) == 1)}){after}"
        yield from listed(f"{before}(", [code[part].text for part in flat(outputs)], closing)
    else:
        indent = " " * (len(before) - len(before.lstrip()))
        yield f"{before}("
        for part in outputs:
            yield from _returned(part, code, f"{indent}    ", ",")
        yield f"{indent}){after}"


def _docstring(paragraphs: Sequence[str], indent: str) -> list[str]:
    plain = [p.replace('"', "'") for p in paragraphs]
    lines = [line for p in plain for line in ("", *wrapped(p, indent))][1:] or [indent]
    # A raw string keeps LaTeX as it was typed. It cannot end in a backslash, but in a new line.
    opening = f'{indent}{"r" * any(chr(92) in line for line in lines)}"""{lines[0].lstrip()}'
    if len(lines) == 1 and not opening.endswith("\\"):
        return [f'{opening}"""']
    return [opening, *lines[1:], f'{indent}"""']
