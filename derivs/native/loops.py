"""Writes the steps of a schedule as LLVM functions.

    scalars(slots)
    sweep(columns, slots, count, totals)     columns: those read, then those written

A sweep runs one loop body, without masks, over blocks of samples. The last few samples are copied
and padded to go through the same body, so a sample's result never depends on its place. Each lane
adds up its own short run of terms, and blocks are added with compensation, so sums do not drift.
"""

from collections.abc import Callable
from typing import Any

from derivs.formula.graph import Node
from derivs.formula.operations import CONSTANTS
from derivs.lower.loops import Scalars, Sweep
from derivs.native import operations
from derivs.native.llvm.ir import ONE, ZERO, Function, Module, integer
from derivs.native.llvm.vectors import Lanes, Vector, exact_sum, fma, split, where
from derivs.native.math import elementary
from derivs.native.runtime import threads
from derivs.native.schedule import Schedule, Work
from derivs.native.sums import FACTORS

# Turns of the loop in a block.
TURNS = 64
# Instructions between branches.
LONGEST_RUN = 400
# A CPU follows about so many columns by itself. Of more, we ask for samples so far ahead.
STREAMS, AHEAD = 16, 32
# The factors 1 + t of a block, for t below this size, have a product near 1.
SMALL = 1 / (TURNS * FACTORS)


class Values:
    """The vector of each node in one function. What it has not computed, it loads from a slot."""

    def __init__(self, lanes: Lanes, plan: Schedule, slots: str, called: set[str]) -> None:
        self.lanes, self.plan, self.slots, self.called = lanes, plan, slots, called
        self.computed: dict[Node, Any] = {}
        self._next_break = LONGEST_RUN

    def __getitem__(self, node: Node) -> Any:
        if node in self.computed:
            return self.computed[node]
        # Loading again at each use is free, and saves a register.
        return self.lanes.spread(self.lanes.function.load(self.slots, self.plan.slots[node]))

    def compute(self, node: Node) -> Any:
        function = self.lanes.function
        if len(function.lines) > self._next_break:
            # LLVM's time grows as the square of a run's length. This branch is never taken.
            with function.when(function.test("eq", self.slots, "double* null"), rare=True):
                function.do("ret void")
            self._next_break = len(function.lines) + LONGEST_RUN
        args = [self[a] for a in node.args if node.op not in CONSTANTS]
        self.computed[node] = operations.apply(node, args, self.lanes, self.called)
        return self.computed[node]


def write_scalars(module: Module, name: str, step: Scalars, plan: Schedule) -> Function:
    function = module.define(name, "void", "double*", hot=True)
    lanes, slots = Lanes(function), function.args[0]
    values = Values(lanes, plan, slots, operations.repeated(step.nodes, 2))
    for node in step.nodes:
        value = values.compute(node)
        if node in plan.slots:
            lanes.store(value, slots, plan.slots[node])
    return function


def write_sweep(module: Module, name: str, step: Sweep, plan: Schedule, workers: int) -> Function:
    """How the samples are cut depends on their number alone, so threads cannot change a sum."""
    function = module.define(name, "void", "double**", "double*", "i64", "double*")
    columns, slots, count, totals = function.args
    piece, work = _write_piece(module, f"{name}.piece", step, plan), Work.of(step)
    with function.when(function.test("sge", count, integer(work.shared_from))):
        pieces = function.binary("sdiv", count, integer(work.piece))
        pieces = function.smaller(pieces, integer(threads.MOST_PIECES))
        threads.share(function, piece, len(step.sums), pieces, workers, *function.args)
        function.do("ret void")
    function.call(piece, columns, slots, ZERO, count, totals, ZERO)
    return function


def _write_piece(module: Module, name: str, step: Sweep, plan: Schedule) -> Function:
    function = module.define(name, "void", *threads.PIECE)
    columns, slots, start, stop, totals, _ = function.args
    lanes = Lanes(function, module.target.width, _registers(step))
    size, sums = len(lanes), len(step.sums)
    block = _write_block(module, f"{name}.block", step, plan, lanes.registers)
    gather = _write_gather(module, f"{name}.gather", sums, lanes.registers)
    # A vector for each sum; then for each, a register of rounded totals and one of their errors.
    fresh = function.allocate("double", sums * (size + 2 * lanes.width))
    one = Lanes(function, lanes.width)
    with function.loop(ZERO, integer(sums * (size + 2 * lanes.width)), lanes.width) as i:
        one.store(0.0, fresh, i)
    gathered = function.offset(fresh, sums * size)

    def run(columns: str, start: str, stop: str, filled: str) -> None:
        function.call(block, columns, slots, start, stop, fresh)
        function.call(gather, fresh, gathered, function.cast(filled, "double", "sitofp"))

    left = function.binary("and", function.binary("sub", stop, start), integer(size - 1))
    end = function.binary("sub", stop, left)
    with function.loop(start, end, TURNS * size) as first:
        last = function.smaller(function.binary("add", first, integer(TURNS * size)), end)
        run(columns, first, last, integer(size))
    with function.when(function.test("ne", left, ZERO)):
        _padded(lanes, step, columns, end, left, lambda padded: run(padded, ZERO, ONE, left))
    with function.loop(ZERO, integer(sums)) as i:
        place = function.offset(gathered, function.binary("mul", i, integer(2 * lanes.width)))
        high, low = one.load(place), one.load(place, lanes.width)
        (total,) = where(high.is_finite(), high + low, high).parts
        adder = f"vector.reduce.fadd.v{lanes.width}f64"
        function.store(
            function.intrinsic(adder, "double", "double 0.0", total, flags="reassoc"), totals, i
        )
    return function


def _registers(step: Sweep) -> int:
    """More registers a turn hide more latency, but a long body overlaps enough by itself."""
    if len(step.sums) > 100:
        # More accumulators than this would not stay in the nearest cache.
        return 1
    cost = Work.of(step).cost
    return 4 if cost < 400 else 2 if cost < 1500 else 1


def _padded(
    lanes: Lanes, step: Sweep, columns: str, first: str, count: str, run: Callable[[str], None]
) -> None:
    """Run on copies of the last `count` samples, with the very last repeated to fill a vector."""
    function, size = lanes.function, integer(len(lanes))
    reads, every = len(step.reads), len(step.columns)
    copies, room = (
        function.allocate("double*", every),
        function.allocate("double", every * len(lanes)),
    )
    last = function.binary("sub", count, ONE)
    with function.loop(ZERO, integer(every)) as k:
        function.store(function.offset(room, function.binary("mul", k, size)), copies, k)
    with function.loop(ZERO, integer(reads)) as k:
        source, copy = function.offset(function.load(columns, k), first), function.load(copies, k)
        with function.loop(ZERO, size) as i:
            function.store(function.load(source, function.smaller(i, last)), copy, i)
    run(copies)
    with function.loop(integer(reads), integer(every)) as k:
        output, copy = function.offset(function.load(columns, k), first), function.load(copies, k)
        with function.loop(ZERO, count) as i:
            function.store(function.load(copy, i), output, i)


def _write_gather(module: Module, name: str, sums: int, registers: int) -> Function:
    """Move the first `filled` lanes of each fresh sum into its compensated total."""
    function = module.define(name, "void", "double*", "double*", "double", hot=True)
    fresh, gathered, filled = function.args
    lanes, one = (
        Lanes(function, module.target.width, registers),
        Lanes(function, module.target.width),
    )
    with function.loop(ZERO, integer(sums)) as i:
        source = function.offset(fresh, function.binary("mul", i, integer(len(lanes))))
        place = function.offset(gathered, function.binary("mul", i, integer(2 * len(one))))
        terms = where(lanes.positions() < lanes.spread(filled), lanes.load(source), 0)
        lanes.store(0.0, source)
        first, *others = (Vector(one, (part,)) for part in terms.parts)
        high, error = exact_sum(one.load(place), sum(others, first))
        one.store(high, place)
        one.store(one.load(place, len(one)) + error, place, len(one))
    return function


def _write_block(
    module: Module, name: str, step: Sweep, plan: Schedule, registers: int
) -> Function:
    function = module.define(name, "void", "double**", "double*", "i64", "i64", "double*", hot=True)
    columns, slots, start, stop, fresh = function.args
    lanes = Lanes(function, module.target.width, registers)
    pointers = [function.load(columns, k) for k in range(len(step.columns))]
    sources = dict(zip(step.reads, pointers, strict=False))
    accumulators = [
        _ACCUMULATORS[node.op](lanes, function.offset(fresh, k * len(lanes)))
        for k, node in enumerate(step.sums)
    ]
    # Each term is added as soon as it is known, which frees its register.
    takers: dict[Node, list[Sum]] = {}
    for node, accumulator in zip(step.sums, accumulators, strict=True):
        for term in node.args:
            takers.setdefault(term, []).append(accumulator)
    with function.loop(start, stop, len(lanes)) as i:
        values = Values(lanes, plan, slots, operations.repeated(step.nodes, 12))
        for node in step.nodes:
            if node in sources:
                values.computed[node] = lanes.load(sources[node], i)
                for line in range(0, len(lanes) if len(sources) > STREAMS else 0, 8):
                    function.prefetch(function.offset(sources[node], i), AHEAD + line)
            else:
                values.compute(node)
            for accumulator in takers.pop(node, ()):
                accumulator.add(values[node])
        for node, waiting in takers.items():
            for accumulator in waiting:
                accumulator.add(values[node])
        for index, pointer in zip(step.writes, pointers[len(sources) :], strict=True):
            lanes.store(values[plan.outputs[index]], pointer, i)
    for accumulator in accumulators:
        accumulator.finish()
    return function


class Sum:
    """The lanes' sums over one block, in memory that starts at zero."""

    def __init__(self, lanes: Lanes, place: str) -> None:
        self.lanes, self.place = lanes, place

    def add(self, term: Vector) -> None:
        total = self.lanes.binary("fadd contract", self.lanes.load(self.place), term)
        self.lanes.store(total, self.place)

    def finish(self) -> None:
        """Leave the sums at `place`."""


class SumOfLogs(Sum):
    """Multiply the mantissas and add the exponents, and take one logarithm for the block."""

    def __init__(self, lanes: Lanes, place: str) -> None:
        super().__init__(lanes, place)
        self.product = self._variable(1.0)

    def _variable(self, start: float) -> str:
        place = self.lanes.function.allocate("double", len(self.lanes))
        self.lanes.store(start, place)
        return place

    def add(self, term: Vector) -> None:
        mantissa, exponent = split(term)
        self.lanes.store(self.lanes.load(self.product) * mantissa, self.product)
        super().add(exponent)

    def finish(self) -> None:
        parts = self.lanes.load(self.product), self.lanes.load(self.place)
        self.lanes.store(self.lanes.outlined("scaled_log", _scaled_log, *parts), self.place)


def _scaled_log(x: Vector, exponent: Vector) -> Vector:
    mantissa, more = split(x)
    return elementary.log_of_parts(mantissa, exponent + more)


class SumOfLog1p(SumOfLogs):
    """Small terms keep their digits in a product less one: (1 + a)(1 + t) = 1 + (a + t + a·t)."""

    def __init__(self, lanes: Lanes, place: str) -> None:
        super().__init__(lanes, place)
        self.excess = self._variable(0.0)

    def add(self, term: Vector) -> None:
        small, excess = abs(term) < SMALL, self.lanes.load(self.excess)
        self.lanes.store(where(small, excess + fma(excess, term, term), excess), self.excess)
        super().add(where(small, 1, 1 + term))

    def finish(self) -> None:
        super().finish()
        Sum.add(self, self.lanes.outlined("log1p", elementary.log1p, self.lanes.load(self.excess)))


_ACCUMULATORS = {"sum": Sum, "sum_log": SumOfLogs, "sum_log1p": SumOfLog1p}
