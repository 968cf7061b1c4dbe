"""Writes a loop nest in LLVM. Its innermost loop takes a vector of rows a turn, if it has rows."""

import math
from collections.abc import Hashable, Iterator, Mapping
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field
from functools import reduce

from derivs.formula.arrays.subscripts import Affine
from derivs.formula.graph import Node
from derivs.formula.operations import CONSTANTS
from derivs.lower.tensors.sizes import form_of
from derivs.lower.tensors.sources import TIME, is_whole_axis, size_of
from derivs.lower.tensors.steps import Access, Buffer, Nest, Store, access
from derivs.native import operations
from derivs.native.arrays.frames import PANEL, Layout
from derivs.native.llvm.ir import ONE, ZERO, Function, integer
from derivs.native.llvm.vectors import Lanes, Vector, where
from derivs.native.math.elementary import maximum

# A body of more instructions than this overlaps enough by itself, and takes one register a turn.
LONG_BODY = 400
# One of so many is mostly a chain of results that wait for each other, and takes four.
WAITING_BODY = range(20, 200)
# Algorithms that a body holds more often than this are called, and not inlined.
MOST_INLINED = 3

_NEUTRAL = {"sum": 0.0, "max": -math.inf}


@dataclass
class Place:
    """Where code is being written, and what it may use there."""

    function: Function
    layout: Layout
    frame: str
    # In a pass over blocks: the block's rows, and the offsets of this thread's and piece's buffers.
    start: str = ZERO
    stop: str | None = None
    scratch: str = ZERO
    piece: str = ZERO
    totals: frozenset[Node] = frozenset()
    # In a recurrence: the step from 1, the last one, each `previous`'s member, and recent terms.
    time: str = ZERO
    length: Node | None = None
    members: Mapping[Buffer, Node] = field(default_factory=dict)
    recent: dict[tuple[Node, int], str] = field(default_factory=dict)

    def word(self, *key: Hashable) -> str:
        """A frame never changes, so a word is loaded once."""
        address = self.function.offset(self.frame, self.layout.word(*key))
        return self.function.compute(f"load i64, {address}", "i64")

    def whole(self, form: Node | Affine, at: Mapping[Node, str] | None = None) -> str:
        """A size or a subscript, with each index at its position from 0."""
        f, form = self.function, form_of(form) if isinstance(form, Node) else form
        total, constant = ZERO, form.constant
        for atom, k in form.multiples:
            if atom.op == "index":
                value, constant = (at or {})[atom], constant + k
            elif atom in self.layout.ones:
                value = ONE
            else:
                value = self.time if atom is TIME else self.word("size", atom)
            total = plus(f, total, times(f, value, integer(k)))
        return plus(f, total, integer(constant))

    def pointer(self, buffer: Buffer) -> str:
        """To the first entry. A buffer of one block is moved back by the rows before the block."""
        f, buffer = self.function, self.resolved(buffer)
        pointer = f.cast(self.word("address", buffer), "double*", "inttoptr")
        if buffer in self.layout.local:
            shift = times(f, self.start, self.stride(buffer, self.row_axis(buffer)))
            return f.offset(pointer, f.binary("sub", self.scratch, shift))
        return f.offset(pointer, self.piece) if buffer in self.totals else pointer

    def stride(self, buffer: Buffer, axis: int) -> str:
        buffer = self.resolved(buffer)
        return ONE if axis == self.layout.unit_axis(buffer) else self.word("stride", buffer, axis)

    def along(self, buffer: Buffer, axis: int, position: str) -> str:
        """The offset of a position on one axis."""
        f, layout = self.function, self.layout
        if buffer not in layout.in_panels or axis != layout.unit_axis(buffer):
            return times(f, position, self.stride(buffer, axis))
        is_column = all(size in layout.ones for size in layout.beside_rows(buffer))
        return position if is_column else in_panel(f, position, self.word("spacing", buffer))

    def row_axis(self, buffer: Buffer) -> int:
        return self.layout.shape(buffer).index(self.layout.rows)

    def resolved(self, buffer: Buffer) -> Buffer:
        return self.members.get(buffer, buffer)

    def prepare(self, nest: Nest) -> None:
        """Load the words that a nest needs, ahead of any loop."""
        for buffer, subscripts in (
            *map(access, nest.reads),
            *(store.target for store in nest.stores),
        ):
            self.pointer(buffer)
            for axis, size in enumerate(self.layout.shape(buffer)[: len(subscripts)]):
                self.along(buffer, axis, ONE)
                self.whole(size)


def plus(f: Function, a: str, b: str) -> str:
    return b if a == ZERO else a if b == ZERO else f.binary("add", a, b)


def times(f: Function, a: str, b: str) -> str:
    return ZERO if ZERO in (a, b) else b if a == ONE else a if b == ONE else f.binary("mul", a, b)


def in_panel(f: Function, row: str, spacing: str) -> str:
    """A row's offset, where a panel takes `spacing` floats for each of its rows."""
    panel, place = (f.binary("and", row, integer(mask)) for mask in (-PANEL, PANEL - 1))
    return plus(f, times(f, panel, spacing), place)


class NestWriter:
    def __init__(self, place: Place, nest: Nest) -> None:
        self.place, self.nest, self.f = place, nest, place.function
        last = nest.indices[-1] if nest.indices else None
        self.row = last if last is not None and size_of(last) is place.layout.rows else None
        if self.row is None:
            self.lanes = Lanes(self.f)
        else:
            work = sum(map(cost, nest.nodes))
            registers = 1 if work > LONG_BODY else 4 if work in WAITING_BODY else 2
            self.lanes = Lanes(self.f, self.f.module.target.width, registers)
        # Each index's position, from 0; and the value of each node.
        self.at: dict[Node, str] = {}
        self.values: dict[Node, Vector] = {}

    def write(self) -> None:
        self.place.prepare(self.nest)
        with ExitStack() as loops:
            for i in self.nest.indices:
                if i is not self.row:
                    self.at[i] = loops.enter_context(self._over(i))
            if self.row is None:
                self._body([])
            else:
                self._along(self.row)

    @contextmanager
    def _over(self, i: Node) -> Iterator[str]:
        if size_of(i) in self.place.layout.ones:
            yield ZERO
        else:
            with self.f.repeat(ZERO, self.place.whole(size_of(i))) as position:
                yield position

    def _along(self, row: Node) -> None:
        """Each lane keeps its own sum over the rows, and the lanes are joined at the end."""
        f, lanes, count = self.f, self.lanes, self.lanes.registers
        across = [store for store in self.nest.stores if row in store.summed]
        self.stop = self.place.stop or self.place.whole(size_of(row))
        sums = [part for store in across for part in lanes.vector(_NEUTRAL[store.kind]).parts]
        with f.repeat(self.place.start, self.stop, len(lanes), sums) as self.at[row]:
            self._body(across)
            left = f.cast(f.binary("sub", self.stop, self.at[row]), "double", "sitofp")
            for k, store in enumerate(across):
                term = self[store.value]
                so_far = Vector(lanes, tuple(sums[k * count : (k + 1) * count]))
                is_row = lanes.positions() < lanes.spread(left)
                sums[k * count : (k + 1) * count] = where(
                    is_row, _joined(store.kind, so_far, term), so_far
                ).parts
        for k, store in enumerate(across):
            total = across_lanes(
                Vector(lanes, tuple(sums[k * count : (k + 1) * count])), store.kind
            )
            self._accumulate(store, total, self._address(store.target, self.at))

    def _body(self, across: list[Store]) -> None:
        called = operations.repeated(self.nest.nodes, MOST_INLINED)
        for node in self.nest.nodes:
            self.values[node] = self._computed(node, called)
        for store in self.nest.stores:
            if store not in across:
                self._store(store)

    def _computed(self, node: Node, called: set[str]) -> Vector:
        lanes = self.lanes
        if node.op in ("index", "size", "count"):
            first = lanes.spread(self.f.cast(self.place.whole(node, self.at), "double", "sitofp"))
            return first + lanes.positions() if node is self.row else first
        args = [self[a] for a in node.args if node.op not in CONSTANTS]
        if node.op == "delta":
            return where(args[0].equals(args[1]), 1, 0)
        result: Vector = (
            args[0] if node.op == "spread" else operations.apply(node, args, lanes, called)
        )
        return result

    def __getitem__(self, node: Node) -> Vector:
        if node not in self.values:
            self.values[node] = self._load(access(node))
        return self.values[node]

    def _address(self, where: Access, at: Mapping[Node, str], is_clamped: bool = False) -> str:
        """With `is_clamped`, a subscript outside its axis picks the first entry."""
        f, place, offset = self.f, self.place, ZERO
        for axis, subscript in enumerate(where.subscripts):
            position = place.whole(form_of(subscript) - 1, at)
            if is_clamped and axis in self._doubtful(where):
                position = f.select(self._exists(where, at, [axis]), position, ZERO)
            offset = plus(f, offset, place.along(where.buffer, axis, position))
        return f.offset(place.pointer(where.buffer), offset)

    def _doubtful(self, where: Access) -> list[int]:
        """The axes whose subscripts may fall outside the buffer."""
        layout = self.place.layout
        pairs = enumerate(zip(where.subscripts, layout.shape(where.buffer), strict=True))
        return [
            axis
            for axis, (i, size) in pairs
            if not is_whole_axis(i, size) or (i is self.row and layout.is_callers(where.buffer))
            if i is not TIME or size is not self.place.length
        ]

    def _exists(self, where: Access, at: Mapping[Node, str], axes: list[int]) -> str:
        place, sizes = self.place, self.place.layout.shape(where.buffer)
        positions = {k: place.whole(form_of(where.subscripts[k]) - 1, at) for k in axes}
        tests = (self.f.test("ult", positions[k], place.whole(sizes[k])) for k in axes)
        return reduce(lambda a, b: self.f.binary("and", a, b), tests)

    def _step(self, where: Access) -> str:
        """From one lane's entry to the next's."""
        step = ZERO
        for axis, subscript in enumerate(where.subscripts):
            k = form_of(subscript).indices.get(self.row, 0) if self.row is not None else 0
            step = plus(
                self.f, step, times(self.f, integer(k), self.place.stride(where.buffer, axis))
            )
        return step

    def _load(self, read: Access) -> Vector:
        f, lanes, doubtful = self.f, self.lanes, self._doubtful(read)
        if (term := self._recent(read)) is not None:
            return lanes.spread(term)
        if not doubtful:
            return strided(lanes, self._address(read, self.at), self._step(read))
        if self.row is None or not any(self.row in read.subscripts[k].free for k in doubtful):
            value = strided(lanes, self._address(read, self.at, True), self._step(read))
            exists = self._exists(read, self.at, doubtful)
            return Vector(lanes, lanes.map(lambda a, b: f.select(exists, a, b), value, 0.0))
        # At an edge, the lanes are copied one by one.
        last = self._shifted(integer(len(lanes) - 1))
        is_inside = f.binary("and", *(self._exists(read, at, doubtful) for at in (self.at, last)))
        copy, step = f.allocate("double", len(lanes)), self._step(read)
        is_edge = f.test("eq", is_inside, "i1 0")
        with f.when(is_edge, rare=True), f.repeat(ZERO, integer(len(lanes))) as lane:
            at = self._shifted(lane)
            entry = f.load(self._address(read, at, True))
            f.store(f.select(self._exists(read, at, doubtful), entry, "double 0.0"), copy, lane)
        pointer = f.select(is_inside, self._address(read, self.at), copy)
        return strided(lanes, pointer, ONE if step == ONE else f.select(is_inside, step, ONE))

    def _shifted(self, by: str) -> dict[Node, str]:
        return {i: plus(self.f, at, by) if i is self.row else at for i, at in self.at.items()}

    def _recent(self, read: Access) -> str | None:
        member = self.place.resolved(read.buffer)
        if member is read.buffer or isinstance(member, int):
            return None
        lag = form_of(read.subscripts[0]) - form_of(TIME)
        is_one_term = not lag.multiples and set(self._doubtful(read)) <= {0}
        return self.place.recent.get((member, lag.constant)) if is_one_term else None

    def _store(self, store: Store) -> None:
        f, lanes, value = self.f, self.lanes, self[store.value]
        address, step = self._address(store.target, self.at), self._step(store.target)
        if isinstance(store.target.buffer, Node) and store.target.buffer.op == "member":
            self.place.recent[store.target.buffer, 0] = value.parts[0]
        if self.row is None or step == ONE:
            self._accumulate(store, value, address)
            return
        # The lanes go one by one where rows are not adjacent, or may not be padded.
        lanes.store(value, copy := f.allocate("double", len(lanes)))
        left = f.smaller(f.binary("sub", self.stop, self.at[self.row]), integer(len(lanes)))
        with f.repeat(ZERO, left) as lane:
            one = Lanes(f).load(copy, lane)
            self._accumulate(store, one, f.offset(address, times(f, lane, step)))

    def _accumulate(self, store: Store, value: Vector, address: str) -> None:
        f, lanes = self.f, value.lanes
        earlier = [self.at[i] for i in store.summed if i is not self.row and self.at[i] != ZERO]
        if store.target.buffer in self.place.totals:
            value = value + lanes.load(address)
        elif earlier:
            is_first = f.test("eq", reduce(lambda a, b: f.binary("or", a, b), earlier), ZERO)
            joined = _joined(store.kind, lanes.load(address), value)
            value = Vector(lanes, lanes.map(lambda a, b: f.select(is_first, a, b), value, joined))
        lanes.store(value, address)


def cost(node: Node) -> int:
    return 1 if node.op in ("delta", "spread") else operations.cost(node)


def strided(lanes: Lanes, pointer: str, step: str) -> Vector:
    f, kind = lanes.function, lanes.of("double")
    if step in (ZERO, ONE) or lanes.width == 1:
        return lanes.load(pointer) if step == ONE else lanes.spread(f.load(pointer))
    parts = []
    for first in range(0, len(lanes), lanes.width):
        part = f"{kind} undef"
        for k in range(lanes.width):
            value = f.load(pointer, times(f, integer(first + k), step))
            part = f.compute(f"insertelement {part}, {value}, i32 {k}", kind)
        parts.append(part)
    return Vector(lanes, tuple(parts))


def across_lanes(vector: Vector, kind: str = "sum") -> Vector:
    """The sum or the maximum of all lanes."""
    f, width = vector.lanes.function, vector.lanes.width
    registers = (Vector(Lanes(f, width), (part,)) for part in vector.parts)
    [part] = reduce(lambda a, b: _joined(kind, a, b), registers).parts
    if kind == "sum":
        adder = f"vector.reduce.fadd.v{width}f64"
        return Lanes(f).spread(f.intrinsic(adder, "double", "double -0.0", part, flags="reassoc"))
    each = (f.compute(f"extractelement {part}, i32 {k}", "double") for k in range(width))
    return reduce(maximum, map(Lanes(f).spread, each))


def _joined(kind: str, a: Vector, b: Vector) -> Vector:
    return a.lanes.binary("fadd contract", a, b) if kind == "sum" else maximum(a, b)
