"""Prints a routine of tensors as the body of a C function, with plain loops over its steps."""

from collections.abc import Callable, Iterable, Mapping, Sequence

from derivs.emit.statements import (
    ADD,
    CHOICE,
    MULTIPLY,
    UNARY,
    Code,
    Temporaries,
    whole_number,
)
from derivs.formula.arrays.axes import Shape
from derivs.formula.arrays.subscripts import Affine
from derivs.formula.graph import SAMPLES, Node
from derivs.lower.routine import Nested, Routine, flat
from derivs.lower.tensors.schedule import scheduled
from derivs.lower.tensors.sizes import form_of, sizes_in
from derivs.lower.tensors.sources import (
    TIME,
    is_whole_axis,
    labelled,
    shape_of,
    size_of,
    size_order,
    variable,
)
from derivs.lower.tensors.steps import (
    Access,
    Blocks,
    Buffer,
    Call,
    Nest,
    Recurrence,
    Step,
    Store,
    access,
    as_nest,
    buffer_shape,
)

BLOCK = 64  # rows

# Gives the lines that compute some roots from known nodes, and the code of each node.
Statements = Callable[[Sequence[Node], Mapping[Node, Code]], tuple[list[str], dict[Node, Code]]]

_NUMBERS = ("logdet", "det_sign", "definite")


class TensorFunction:
    """It takes the sizes, the arguments and the results, and returns 1 if memory ran out."""

    def __init__(
        self,
        routine: Routine,
        temporaries: Temporaries,
        statements: Statements,
        helper: Callable[[str], str],
    ) -> None:
        self.temporaries, self.statements, self.helper = temporaries, statements, helper
        names, shapes, outputs = (
            temporaries.names,
            routine.shapes or {},
            list(flat(routine.outputs)),
        )
        sizes = sizes_in([*outputs, *(size for shape in shapes.values() for size in shape)])
        arguments = names.for_each(list(shapes))
        self.atoms = {
            size: "n" if size is SAMPLES else names.new(size.value)
            for size in sorted(sizes, key=size_order)
        }
        self.parameters = [f"ptrdiff_t {name}" for name in self.atoms.values()]
        self.unused = [f"(void){name};" for name in (*self.atoms.values(), *arguments.values())]
        self.atoms[TIME] = "t"
        # The name of each buffer, and the offset and strides of its entries.
        self.buffers: dict[Buffer, tuple[str, list[str], list[str]]] = {}
        self.shapes: dict[Buffer, Shape] = dict(enumerate(map(shape_of, outputs)))
        for name, shape in shapes.items():
            self.parameters.append(f"const double {'*' * bool(shape)}{arguments[name]}")
            self.buffers[variable(name, shape)] = arguments[name], [], self._strides(shape)
        places = []
        for result, part in routine.named_results:
            self.parameters.append(f"double *{(array := names.new(result))}")
            places += [(array, *place) for place in self._places(part)]
        self.buffers |= enumerate(places)
        self.steps = scheduled(outputs, SAMPLES)
        self.local = {x for step in self.steps if isinstance(step, Blocks) for x in step.local}
        self.lengths: dict[str, str] = {}
        self.members: Mapping[Buffer, Node] = {}

    def body(self) -> list[str]:
        lines = [line for step in self.steps for line in self._step(step, None)]
        head, start = list(self.unused), "work"
        if self.lengths:
            total = _added(["1", *self.lengths.values()])
            head += [
                f"double *const work = calloc({total}, sizeof(double));",
                "if (!work) return 1;",
            ]
        for name, length in self.lengths.items():
            head.append(f"double *const {name} = {start};")
            start = f"{name} + {length}"
        return _indented([*head, *lines, *["free(work);"] * bool(self.lengths), "return 0;"])

    def _whole(self, form: Node | Affine) -> Code:
        """An index's variable counts from 0."""
        form = form_of(form) if isinstance(form, Node) else form
        return whole_number(form + sum(form.indices.values()), self.atoms.__getitem__)

    def _count(self, sizes: Iterable[Node]) -> str:
        return _multiplied(self._whole(size).at(MULTIPLY) for size in sizes)

    def _strides(self, shape: Shape, last: str = "1") -> list[str]:
        return [_multiplied([self._count(shape[k + 1 :]), last]) for k in range(len(shape))]

    def _places(self, part: Nested) -> list[tuple[list[str], list[str]]]:
        """One array after another, each row by row. The blocks of a Hessian form one matrix."""
        if isinstance(part, Node) or isinstance(part[0], Node):
            shapes = [*map(shape_of, flat(part))]
            counts = [*map(self._count, shapes)]
            return [(counts[:k], self._strides(shape)) for k, shape in enumerate(shapes)]
        diagonal = [shape_of([*flat(row)][k]) for k, row in enumerate(part)]
        shapes = [shape[: len(shape) // 2] for shape in diagonal]
        counts = [*map(self._count, shapes)]
        width = f"({_added(counts)})"
        return [
            (
                [*(_multiplied([count, width]) for count in counts[:i]), *counts[:j]],
                self._strides(rows, width) + self._strides(columns),
            )
            for i, rows in enumerate(shapes)
            for j, columns in enumerate(shapes)
        ]

    def _buffer(self, buffer: Buffer) -> tuple[str, list[str], list[str]]:
        buffer = self.members.get(buffer, buffer)
        if buffer not in self.buffers and isinstance(buffer, Node):
            lengths = [
                str(BLOCK) if size is SAMPLES and buffer in self.local else self._count([size])
                for size in buffer_shape(buffer)
            ]
            if buffer.op == "factored":
                size = self._count(shape_of(buffer.args[0])[-1:])
                lengths.append(f"({len(_NUMBERS)} + {size} + {size} * {size})")
            strides = [_multiplied(lengths[k + 1 :]) for k in range(len(buffer_shape(buffer)))]
            self.buffers[buffer] = (name := self.temporaries(buffer)), [], strides
            self.lengths[name] = _multiplied(lengths)
        return self.buffers[buffer]

    def _shape(self, buffer: Buffer) -> Shape:
        return self.shapes[buffer] if isinstance(buffer, int) else buffer_shape(buffer)

    def _entry(self, where: Access) -> str:
        """With fewer subscripts than axes, the others are the first."""
        (name, offset, strides), shape = self._buffer(where.buffer), self._shape(where.buffer)
        if isinstance(where.buffer, Node) and where.buffer.op == "variable" and not shape:
            return name
        for subscript, stride, size in zip(where.subscripts, strides, shape, strict=False):
            position = self._whole(form_of(subscript) - 1)
            if size is SAMPLES and where.buffer in self.local:
                position = Code(f"{position.text} - start", ADD)
            offset = [*offset, _multiplied([position.at(MULTIPLY), stride])]
        return f"{name}[{_added(offset)}]"

    def _read(self, where: Access) -> Code:
        pairs = zip(where.subscripts, self._shape(where.buffer), strict=True)
        tests = [
            f"{self._whole(i).text} >= 1 && {self._whole(i).text} <= {self._whole(size).text}"
            for i, size in pairs
            if not is_whole_axis(i, size) and form_of(i) != form_of(size)
        ]
        entry = self._entry(where)
        return Code(f"{' && '.join(tests)} ? {entry} : 0.0", CHOICE) if tests else Code(entry)

    def _loops(
        self, indices: Sequence[Node], within: Blocks | None, body: Callable[[], list[str]]
    ) -> list[str]:
        self.atoms |= {i: f"i{k}" for k, i in enumerate(indices)}
        lines = body()
        for i in reversed(indices):
            is_block = within and size_of(i) is SAMPLES
            name, ends = (
                self.atoms[i],
                ("start", "stop") if is_block else ("0", self._count([size_of(i)])),
            )
            head = f"for (ptrdiff_t {name} = {ends[0]}; {name} < {ends[1]}; {name}++) {{"
            lines = [head, *_indented(lines), "}"]
        return lines if indices else ["{", *_indented(lines), "}"]

    def _step(self, step: Step, within: Blocks | None) -> list[str]:
        if isinstance(step, Blocks):
            inner = [line for own in step.steps for line in self._step(own, step)]
            stop = f"const ptrdiff_t stop = n - start < {BLOCK} ? n : start + {BLOCK};"
            head = f"for (ptrdiff_t start = 0; start < n; start += {BLOCK}) {{"
            return [head, *_indented([stop, *inner]), "}"]
        if isinstance(step, Recurrence):
            self.members = step.members
            is_backward, last = step.loop.value[0], self._whole(step.loop.value[1]).text
            steps = f"t = {last}; t >= 1; t--" if is_backward else f"t = 1; t <= {last}; t++"
            inner = [line for own in step.steps for line in self._step(own, None)]
            return [f"for (ptrdiff_t {steps}) {{", *_indented(inner), "}"]
        if isinstance(step, Call) and step.node.op != "tensor":
            return self._of_matrix(step.node, within)
        nest = as_nest(step.node, SAMPLES) if isinstance(step, Call) else step
        # The memory starts at 0, which is right for the totals over all blocks.
        totals = within.totals if within else []
        fresh = [s for s in nest.stores if s.summed and s.target.buffer not in totals]
        lines = [line for store in fresh for line in self._cleared(store, within)]
        return lines + self._loops(nest.indices, within, lambda: self._body(nest))

    def _cleared(self, store: Store, within: Blocks | None) -> list[str]:
        start = "0.0" if store.kind == "sum" else "-HUGE_VAL"
        indices = store.target.subscripts
        return self._loops(indices, within, lambda: [f"{self._entry(store.target)} = {start};"])

    def _body(self, nest: Nest) -> list[str]:
        known = {node: self._read(access(node)) for node in nest.reads}
        for node in nest.nodes:
            if node.op in ("index", "size", "count"):
                known[node] = Code(f"(double){self._whole(node).at(UNARY)}", UNARY)
        lines, code = self.statements([store.value for store in nest.stores], known)
        for target, value, summed, kind in nest.stores:
            entry, text = self._entry(target), code[value].text
            if summed and kind == "max":
                lines.append(f"{entry} = {self.helper('max')}({entry}, {text});")
            else:
                lines.append(f"{entry} {'+=' if summed else '='} {text};")
        return lines

    def _of_matrix(self, node: Node, within: Blocks | None) -> list[str]:
        factored = node if node.op == "factored" else node.args[0]
        [matrix], kind = factored.args, node.value
        sizes = (
            shape_of(node)[:-1]
            if node is not factored and kind not in _NUMBERS
            else buffer_shape(factored)
        )
        indices = tuple(labelled("axis", sizes))
        batch, size = indices[: len(buffer_shape(factored))], self._count(shape_of(matrix)[-1:])

        def along(buffer: Node, at: tuple[Node, ...]) -> str:
            """A pointer, and the strides of the axes that are left."""
            return ", ".join(
                [f"&{self._entry(Access(buffer, at))}", *self._buffer(buffer)[2][len(at) :]]
            )

        def call() -> list[str]:
            record = along(factored, batch)
            if node is factored:
                given = f"{size}, {record}, {along(matrix, batch)}, {int(kind)}"
                return [f"{self.helper('factor')}({given});"]
            if kind in _NUMBERS:
                return [f"{self._entry(Access(node, batch))} = ({record})[{_NUMBERS.index(kind)}];"]
            # A row of the inverse solves the transposed system for a row of the identity.
            right = (
                along(node.args[1], indices) + ", 0"
                if kind != "inverse"
                else f"NULL, 0, {self.atoms[indices[-1]]}"
            )
            given = f"{size}, {record}, {right}, {along(node, indices)}, {int(kind != 'solution')}"
            return [f"{self.helper('solve')}({given});"]

        return self._loops(indices, within, call)


def _added(terms: Iterable[str]) -> str:
    return " + ".join(term for term in terms if term != "0") or "0"


def _multiplied(factors: Iterable[str]) -> str:
    factors = [factor for factor in factors if factor != "1"]
    return "0" if "0" in factors else " * ".join(factors) or "1"


def _indented(lines: Iterable[str]) -> list[str]:
    return [f"    {line}" for line in lines]
