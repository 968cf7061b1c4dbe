"""Writes the steps of a routine of tensors as one LLVM module. `run(frame)` takes them all.

A pass over the rows is cut into pieces by their number alone. Each piece has its own totals, which
are added in order, so threads cannot change a result.
"""

from dataclasses import replace

from derivs.formula.graph import Node, postorder
from derivs.lower.tensors.sizes import form_of
from derivs.lower.tensors.sources import TIME, parts, shape_of, size_of
from derivs.lower.tensors.steps import Access, Blocks, Call, Nest, Recurrence, Step, access
from derivs.native.arrays.frames import Layout
from derivs.native.arrays.nests import NestWriter, Place, times
from derivs.native.llvm.ir import ONE, ZERO, Function, Module, integer
from derivs.native.llvm.vectors import Lanes
from derivs.native.runtime import threads

# So many of a recurrence's latest terms may stay in registers.
MOST_RECENT = 4
# `threads.share` cuts a count of samples. With so many for each piece, a start tells the piece.
_SHARE = 32


def write(module: Module, layout: Layout, workers: int) -> None:
    run = module.define("run", "void", "i64*")
    for k, step in enumerate(layout.steps):
        function = module.define(f"step{k}", "void", "i64*", hot=_is_hot(step, layout))
        place = Place(function, layout, function.args[0])
        if isinstance(step, Blocks):
            _write_pass(place, step, workers)
        elif isinstance(step, Recurrence):
            _write_recurrence(place, step)
        else:
            _write_simple(place, step)
        run.call(function, *run.args)


def _is_hot(step: Step, layout: Layout) -> bool:
    """Whether it may loop for long, and so repays careful compiling."""
    if not isinstance(step, Nest):
        return isinstance(step, Recurrence)
    return len(step.indices) > 1 or any(size_of(i) is layout.rows for i in step.indices)


def operands(node: Node) -> list[Access]:
    """The three buffers of a routine. It ignores those that it does not need."""
    if node.op == "tensor":
        return [*map(access, node.args), Access(node, parts(node).axes)]
    first, last = node.args[0], node.args[-1]
    read = {"factored": (node, first), "banded": (last, first)}.get(node.op, (first, last))
    return [Access(buffer, ()) for buffer in (*read, node)]


def _write_simple(place: Place, step: Nest | Call) -> None:
    if isinstance(step, Nest):
        NestWriter(place, step).write()
        return
    f, pointers = place.function, [place.pointer(buffer) for buffer, _ in operands(step.node)]
    words = f.cast(place.word("words", step), "i64*", "inttoptr")
    rows = place.start, place.stop or place.word("stop", step)
    f.call_address(place.word("routine", step), "void", words, *pointers, *rows)


def _clear(f: Function, pointer: str, count: str) -> None:
    size = f.binary("mul", count, integer(8))
    f.module.declarations["memset"] = "declare void @llvm.memset.p0i8.i64(i8*, i8, i64, i1)"
    f.do(f"call void @llvm.memset.p0i8.i64({f.cast(pointer, 'i8*')}, i8 0, {size}, i1 0)")


def _write_recurrence(outside: Place, step: Recurrence) -> None:
    f, (is_backward, length) = outside.function, step.loop.value
    members = list(step.members.values())
    place = replace(outside, length=length, members=step.members, recent={})
    for member in members:
        _clear(f, place.pointer(member), place.word("length", member))
    for nest in step.steps:
        if isinstance(nest, Nest):
            place.prepare(nest)
    # The terms of a member with one entry a step need not wait for memory.
    single = [m for m in members if all(size in place.layout.ones for size in shape_of(m)[1:])]
    toward = 1 if is_backward else -1
    held = [(m, toward * lag) for m in single for lag in range(1, _longest_lag(step) + 1)]
    terms, count = ["double 0.0"] * len(held), place.whole(length)
    with f.repeat(ZERO, count, 1, terms) as k:
        place.time = f.binary("sub", count, k) if is_backward else f.binary("add", k, ONE)
        place.recent |= zip(held, terms, strict=True)
        for inner in step.steps:
            _write_simple(place, inner)
        terms[:] = [place.recent[member, lag - toward] for member, lag in held]


def _longest_lag(step: Recurrence) -> int:
    reads = (n for n in postorder(*step.loop.args) if n.op == "view" and n.args[0].op == "previous")
    lags = (form_of(read.indices[0]) - form_of(TIME) for read in reads)
    return min(
        max((abs(lag.constant) for lag in lags if not lag.multiples), default=0), MOST_RECENT
    )


def _write_pass(place: Place, step: Blocks, workers: int) -> None:
    f, piece = place.function, _write_piece(place, step)
    pieces, frame = place.word("pieces", step), f.cast(place.frame, "double**")
    count, nothing = times(f, pieces, integer(_SHARE)), "double* null"
    is_shared = f.binary("and", f.test("sgt", pieces, ONE), threads.is_started(f, workers))
    with f.when(is_shared):
        threads.share(f, piece, 0, pieces, workers, frame, nothing, count, nothing)
    with f.when(f.test("eq", is_shared, "i1 0")), f.repeat(ZERO, count, _SHARE) as start:
        f.call(piece, frame, nothing, start, ZERO, nothing, ZERO)
    totals = f.cast(place.word("totals", step), "double*", "inttoptr")
    f.call(_adder(f.module), totals, place.word("totals length", step), pieces)


def _adder(module: Module) -> Function:
    """Adds the other pieces' totals to the first's."""
    if "add_pieces" not in module.functions:
        f = module.define("add_pieces", "void", "double*", "i64", "i64", hot=True)
        (totals, length, pieces), lanes = f.args, Lanes(f, module.target.width)
        with f.loop(ONE, pieces) as k, f.loop(ZERO, length, len(lanes)) as i:
            own = f.offset(totals, f.binary("mul", k, length))
            lanes.store(lanes.load(totals, i) + lanes.load(own, i), totals, i)
    return module.functions["add_pieces"]


def _write_piece(outside: Place, step: Blocks) -> Function:
    module, layout, name = outside.function.module, outside.layout, outside.function.name
    f = module.define(f"{name}.piece", "void", *threads.PIECE)
    place = Place(f, layout, f.cast(f.args[0], "i64*"))
    number, length = f.binary("sdiv", f.args[2], integer(_SHARE)), place.word("totals length", step)
    offset = f.binary("mul", number, length)
    _clear(f, f.offset(f.cast(place.word("totals", step), "double*", "inttoptr"), offset), length)
    # Each thread has its own local buffers, which so stay in its core's cache.
    scratch = f.binary("mul", f.args[-1], place.word("scratch length"))

    bounds = f.offset(f.cast(place.word("bounds", step), "i64*", "inttoptr"), number)
    end, block = f.load(bounds, 1), place.word("block")
    with f.repeat(f.load(bounds), end, block) as start:
        stop = f.smaller(f.binary("add", start, block), end)
        for place_in_pass, inner in enumerate(step.steps):
            own = module.define(
                f"{name}.{place_in_pass}", "void", "i64*", *["i64"] * 4, hot=_is_hot(inner, layout)
            )
            frame, first, last, local, piece = own.args
            totals = frozenset(step.totals)
            _write_simple(Place(own, layout, frame, first, last, local, piece, totals), inner)
            f.call(own, place.frame, start, stop, scratch, offset)
    return f
