"""Prints a routine of tensors as the body of a function on whole arrays.

Each part of a formula is an array with an axis for each of its free indices, in one fixed order,
so that operands only need new axes to broadcast.
"""

from collections.abc import Callable, Mapping, Sequence
from string import ascii_letters

from derivs.emit.numpy_forms import HELPERS
from derivs.emit.statements import (
    ADD,
    ATOM,
    MULTIPLY,
    UNARY,
    Code,
    Spell,
    Temporaries,
    assignments,
    called,
    listed,
    whole_number,
)
from derivs.formula.arrays.subscripts import Affine, inside
from derivs.formula.graph import SAMPLES, TRUE, Node, postorder
from derivs.lower.routine import Routine
from derivs.lower.tensors.sequences import varies_with_time
from derivs.lower.tensors.sizes import form_of, origins
from derivs.lower.tensors.sources import (
    TIME,
    axes_of,
    is_whole_axis,
    parts,
    shape_of,
    size_of,
    variable,
    views_in,
)

_MOST_ROWS = 8192
_OF_MATRICES = {
    "inverse": "{}.inverse()",
    "logdet": "{}.logdet()",
    "det_sign": "{}.sign()",
    "definite": "{}.definite()",
    "solution": "{}.solve({})",
    "transposed_solution": "{}.solve({}, transposed=True)",
}


class TensorBody:
    def __init__(
        self,
        np: str,
        entrywise: Spell,
        helper: Callable[[str], str],
        temporaries: Temporaries,
    ) -> None:
        """`helper` makes a function of the dialect available, and gives its name."""
        self.np, self.entrywise, self.helper, self.temporaries = np, entrywise, helper, temporaries
        self.sizes: dict[Node, str] = {}
        self.earlier = temporaries.names.new("earlier")
        # For each recurrence, the name of its step and the code of the terms that this returns.
        self._steps: dict[Node, tuple[str, list[Code]]] = {}

    def lines(
        self,
        routine: Routine,
        roots: Sequence[Node],
        arguments: Mapping[str, str],
        itself: str | None,
    ) -> tuple[list[str], dict[Node, Code]]:
        """`itself` is the function's name, if it is a mean that may be taken in parts."""
        shapes = routine.shapes or {}
        head = self._sizes(routine, arguments)
        head += self._halving(itself, routine, arguments) if itself else []
        head += self._layouts(roots, arguments)
        known = {variable(x, shape): Code(arguments[x]) for x, shape in shapes.items()}
        in_step = varies_with_time()
        order = postorder(*roots)
        steps = (node for node in order if in_step(node) or node.op == "loop")
        # A root that is named twice gets a variable of its own, outside any step.
        ahead = [a for node in steps for a in node.args if not in_step(a)] * 2
        loops = [node for node in order if node.op == "loop"] * 2
        rows, code = assignments([*roots, *ahead, *loops], self._spell, self.temporaries, known)
        body = []
        for name, node, text in rows:
            if node.op == "loop":
                own = set(postorder(*node.args, known=loops))
                step, terms = self._steps[node]
                body += [
                    "",
                    f"def {step}({self.sizes[TIME]}: Values, {self.earlier}: Values) -> Values:",
                    *(f"    {x} = {value}" for x, n, value in rows if n in own and in_step(n)),
                    f"    return {_tuple([term.text for term in terms])}",
                    "",
                ]
            body += [] if in_step(node) else [f"{name} = {text}"]
        return [line and f"    {line}" for line in head + body], code

    def _sizes(self, routine: Routine, arguments: Mapping[str, str]) -> list[str]:
        """Read the sizes from the arguments, and check every shape."""
        shapes, new = routine.shapes or {}, self.temporaries.names.new
        given = {Node("size", value=x): arguments[x] for x in arguments if x not in shapes}
        self.sizes = given | {TIME: new("t")}
        lines = [f"{name} = int({name})" for name in given.values()]
        for size, name, axis, multiple, rest in origins(shapes, given):
            self.sizes[size] = new("n" if size is SAMPLES else size.value)
            length = whole_number(
                rest * -1, self.sizes.__getitem__, f"{arguments[name]}.shape[{axis}]"
            )
            text = length.text if multiple == 1 else f"{length.at(ATOM)} // {multiple}"
            lines.append(f"{self.sizes[size]} = {text}")
        for name, shape in shapes.items():
            wanted = _tuple([self._whole(size).text for size in shape])
            lines.append(f'{self.helper("_require")}("{name}", {arguments[name]}, {wanted})')
        return lines

    def _halving(self, itself: str, routine: Routine, arguments: Mapping[str, str]) -> list[str]:
        """The arrays of a few thousand samples stay in the cache, and need no fresh pages."""
        sampled = ", ".join(arguments[x] for x in arguments if x in routine.per_sample)
        part = f"lambda {sampled}: {itself}({', '.join(arguments.values())})"
        call = listed(f"    return {self.helper('_by_halves')}(", [part, sampled], ")")
        return [f"if {self.sizes[SAMPLES]} > {_MOST_ROWS}:", *call]

    def _layouts(self, roots: Sequence[Node], arguments: Mapping[str, str]) -> list[str]:
        """NumPy's loops are slow along a short axis, so the samples are made adjacent."""
        order, lines = postorder(*roots), []
        rows = {node.args[0] for node in order if node.op == "gram"}
        entrywise = {
            a
            for node in order
            if node not in rows
            and (node.op != "tensor" or not node.args[1:] or node.args[0].free == node.args[1].free)
            for a in node.args
        }
        for source in dict.fromkeys(n.args[0] for n in order if n.op == "view" and n in entrywise):
            if (
                source.op == "variable"
                and shape_of(source)[:1] == (SAMPLES,)
                and shape_of(source)[1:]
            ):
                lines.append(
                    f"{(x := arguments[source.value[0]])} = {self.helper('_by_columns')}({x})"
                )
        return lines

    def _whole(self, form: Node | Affine, axes: Sequence[Node] = ()) -> Code:
        """A size, or a subscript as an array over the axes."""

        def atom(node: Node) -> str:
            if node.op != "index":
                return self.sizes[node]
            stop = self._whole(form_of(size_of(node)) + 1).text
            return _aligned(Code(f"{self.np}.arange(1, {stop})"), [node], axes).text

        return whole_number(form_of(form) if isinstance(form, Node) else form, atom)

    def _spell(self, node: Node, args: list[Code]) -> Code:
        np = self.np
        match node.op:
            case "size" | "count":
                return Code(self.sizes[node])
            case "index":
                return Code(f"{np}.arange(1.0, {self._whole(form_of(size_of(node)) + 1).text})")
            case "view":
                return self._view(node, args[0])
            case "tensor":
                return self._product(node, args) if args[1:] else self._tensor(node, args[0])
            case "factored":
                return called(self.helper("_Factored"), [*args, Code(f"symmetric={node.value}")])
            case "of_matrix":
                return Code(_OF_MATRICES[node.value].format(*(arg.text for arg in args)))
            case "loop":
                return self._loop(node, args)
            case "banded":
                return called(self.helper("_banded"), [Code(str(node.value)), *args])
            case "gram":
                return called(self.helper("_gram"), args)
            case "neg" if args[0].level == MULTIPLY and " @ " in args[0].text:
                return Code(f"-({args[0].text})", UNARY)
            case "member":
                return Code(f"{args[0].text}[{node.value}]")
            case "previous":
                return Code(f"{self.earlier}[{node.value[0]}]")
            case "delta" if len(node.free) == 2 and node.free == {*node.args}:
                lengths = dict.fromkeys(self._whole(size_of(i)) for i in axes_of(node))
                return called(f"{np}.eye", lengths)
        axes = axes_of(node)
        args = [_aligned(c, axes_of(a), axes) for a, c in zip(node.args, args, strict=True)]
        if node.op in HELPERS:
            return called(self.helper(f"_{node.op}"), args)
        if node.op == "delta":
            return Code(f"{np}.where({args[0].at(ADD)} == {args[1].at(ADD)}, 1.0, 0.0)")
        return self.entrywise(node, args)

    def _view(self, node: Node, source: Code) -> Code:
        pairs = list(zip(node.indices, shape_of(node.args[0]), strict=True))
        whole = [i for i, size in pairs if is_whole_axis(i, size)]
        is_inside = all(i in whole or (not i.free and inside(i, size) is TRUE) for i, size in pairs)
        moved = [next(iter(i.free)) for i, size in pairs if _is_shift(i, size)]
        if not is_inside and len(set(moved)) == len(pairs):
            shifts = _tuple([str(form_of(i).constant) for i in node.indices])
            return _transposed(
                called(self.helper("_shifted"), [source, Code(shifts)]), moved, axes_of(node)
            )
        if len(set(whole)) < len(whole) == len(pairs):
            letter = dict(zip(axes_of(node), ascii_letters[8:], strict=False))
            formula = f'"{"".join(map(letter.__getitem__, whole))}->{"".join(letter.values())}"'
            return called(f"{self.np}.einsum", [Code(formula), source])
        if not is_inside or len(set(whole)) < len(whole):
            subscripts = (self._whole(i, axes_of(node)) for i in node.indices)
            return called(self.helper("_entries"), [source, *subscripts])
        picks = [":" if i in whole else self._whole(form_of(i) - 1).text for i in node.indices]
        return _transposed(_subscripted(source, picks), whole, axes_of(node))

    def _tensor(self, node: Node, body: Code) -> Code:
        formula, axes, summed, kind = parts(node)
        own = axes_of(formula)
        if len(own) < len(node.indices):
            shape = _tuple([self._whole(size_of(i)).text for i in node.indices])
            body = _aligned(body, own, node.indices)
            if not views_in(formula):
                body = Code(f"1.0 * {body.at(MULTIPLY + 1)}", MULTIPLY)
            body = called(f"{self.np}.full", [Code(shape), body])
            own = list(node.indices)
        if summed:
            places = [str(own.index(i)) for i in summed]
            along = f"axis={_tuple(places) if places[1:] else places[0]}"
            body = called(f"{body.at(ATOM)}.{kind}", [Code(along)] * bool(axes))
        return _transposed(body, [i for i in own if i in axes], axes)

    def _product(self, node: Node, operands: list[Code]) -> Code:
        _, axes, summed, _ = parts(node)
        sides = list(zip(operands, map(axes_of, node.args), strict=True))
        shared = node.args[0].free & node.args[1].free
        stack = [i for i in axes if i in shared]
        for (a, left), (b, right) in (sides, sides[::-1]) if len(summed) == 1 else ():
            rows, columns = ([i for i in own if i not in shared] for own in (left, right))
            # The samples should be adjacent in memory, so their axis comes last.
            is_first = bool(columns) and SAMPLES in map(size_of, rows)
            if {len(rows), len(columns)} <= ({1} if stack else {0, 1}) and not is_first:
                a = _transposed(a, left, [*stack, *rows, *summed])
                b = _transposed(b, right, [*stack, *summed, *columns])
                code = Code(f"{a.at(MULTIPLY)} @ {b.at(MULTIPLY + 1)}", MULTIPLY)
                return _transposed(code, stack + rows + columns, axes)
        if not axes and sides[0][1] == sides[1][1]:
            return called(self.helper("_dot"), operands)
        letter = dict(zip(node.indices, ascii_letters[8:], strict=False))
        one, other, out = (
            "".join(map(letter.__getitem__, i)) for i in (sides[0][1], sides[1][1], axes)
        )
        is_plain = shared in (node.args[0].free, node.args[1].free)
        function = f"{self.np}.einsum" if is_plain else self.helper("_contract")
        return called(function, [Code(f'"{one},{other}->{out}"'), *operands])

    def _loop(self, node: Node, terms: list[Code]) -> Code:
        step = self._steps[node][0] if node in self._steps else self.temporaries.names.new("step")
        self._steps[node] = step, terms
        shapes = (shape_of(Node("member", (node,), k)) for k in range(len(terms)))
        each = ", ".join(_tuple([self._whole(size).text for size in shape]) for shape in shapes)
        backwards = ", backwards=True" * node.value[0]
        return Code(f"{self.helper('_recur')}({step}, [{each}]{backwards})")


def _is_shift(subscript: Node, size: Node) -> bool:
    """Whether it is an index of that size, plus a number."""
    multiples = form_of(subscript).multiples
    return len(multiples) == 1 and multiples[0][1] == 1 and is_whole_axis(multiples[0][0], size)


def _tuple(items: Sequence[str]) -> str:
    return f"({', '.join(items)}{',' * (len(items) == 1)})"


def _subscripted(code: Code, picks: list[str]) -> Code:
    while picks and picks[-1] == ":":
        picks = picks[:-1]
    return Code(f"{code.at(ATOM)}[{', '.join(picks)}]") if picks else code


def _aligned(code: Code, own: Sequence[Node], axes: Sequence[Node]) -> Code:
    rest = axes[axes.index(own[0]) :] if own else []
    return _subscripted(code, [":" if i in own else "None" for i in rest])


def _transposed(code: Code, own: Sequence[Node], wanted: Sequence[Node]) -> Code:
    if list(own) == list(wanted):
        return code
    if len(own) > 2 and [*own[:-2], own[-1], own[-2]] == list(wanted):
        return Code(f"{code.at(ATOM)}.mT")
    if len(own) == 2:
        is_transposed = code.level == ATOM and code.text.endswith(".T")
        return Code(code.text[:-2] if is_transposed else f"{code.at(ATOM)}.T")
    return Code(f"{code.at(ATOM)}.transpose({', '.join(str(own.index(i)) for i in wanted)})")
