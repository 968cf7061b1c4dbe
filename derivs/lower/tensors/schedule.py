"""Orders tensors into loop nests, and those into passes over blocks of rows.

The rows are the values of one size, usually the samples. Whatever treats each row by itself runs
block by block, so its buffers stay in the cache and do not grow with the data. Within a pass,
formulas with the same indices share one loop unless something must be finished between them.
"""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import cache
from typing import TypeAlias

from derivs.formula.graph import Node, postorder
from derivs.formula.operations import CONDITIONS, CONSTANTS
from derivs.lower.tensors.sequences import varies_with_time
from derivs.lower.tensors.sources import (
    TIME,
    Having,
    axes_of,
    is_plain,
    parts,
    shape_of,
    size_of,
    view,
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
    buffer_shape,
    in_loop_order,
)

# These are cheap, so each loop that needs one makes its own.
_REPEATED = frozenset({*CONDITIONS, *CONSTANTS, "index", "size", "count", "delta"})
# These read whole buffers.
_CALLED = ("factored", "of_matrix", "banded")


@dataclass(frozen=True)
class _Sink:
    """The writing of an output, or of a recurrence's term."""

    indices: tuple[Node, ...]
    store: Store


# Something to compute.
_Unit: TypeAlias = Node | _Sink
# What it reads: the unit that makes that, and its subscripts if a loop reads it.
_Input: TypeAlias = tuple[Node, tuple[Node, ...] | None]


def scheduled(outputs: Sequence[Node], rows: Node | None) -> list[Step]:
    return _Scheduler(rows).steps([_sink(k, (), output) for k, output in enumerate(outputs)])


def _sink(target: Buffer, first: tuple[Node, ...], source: Node) -> _Sink:
    if source.op == "tensor" and not parts(source).summed:
        body, axes, _, _ = parts(source)
        return _Sink(source.indices, Store(Access(target, first + axes), body))
    axes = parts(source).axes
    value = view(source, axes) if source.op == "tensor" else source
    return _Sink(axes, Store(Access(target, first + axes), value))


def _terms(loop: Node) -> list[_Sink]:
    return [_sink(Node("member", (loop,), k), (TIME,), term) for k, term in enumerate(loop.args)]


class _Scheduler:
    def __init__(self, rows: Node | None) -> None:
        self.rows, self.in_step = rows, varies_with_time()
        self.inputs, self.is_rowwise = cache(self._inputs), cache(self._is_rowwise)
        # The units whose values some other loop reads.
        self.stored: set[Node] = set()

    def steps(self, sinks: list[_Sink]) -> list[Step]:
        order = self._needed(sinks, lambda _: True)
        level: dict[_Unit, int] = {}
        whole: set[Node] = set()
        for unit in order:
            level[unit] = 0
            for source, subscripts in self.inputs(unit):
                waits = self.is_rowwise(source) and not self._is_aligned(unit, source, subscripts)
                whole.update([source] * waits)
                level[unit] = max(level[unit], level[source] + waits)
        groups: list[tuple[bool, list[_Unit]]] = []
        for now in range(max(level.values()) + 1):
            ready = [unit for unit in order if level[unit] == now]
            ends = [u for u in ready if self.is_rowwise(u) and (u in whole or type(u) is _Sink)]
            # A row's values from an earlier pass are computed again, to save memory.
            rowwise = self._needed(ends, lambda u: self.is_rowwise(u) and u not in whole)
            groups += [(False, [u for u in ready if not self.is_rowwise(u)]), (True, rowwise)]
        for _, units in groups:
            own = set(units)
            self.stored.update(x for u in units for x, _ in self.inputs(u) if x not in own)
        steps: list[Step] = []
        for is_pass, units in groups:
            fused = self._fused(units)
            steps += [self._blocks(fused, whole)] if is_pass and units else fused
        return steps

    def _blocks(self, steps: list[Step], whole: set[Node]) -> Blocks:
        own = [step for step in steps if isinstance(step, Nest | Call)]
        written = [step.node for step in own if isinstance(step, Call)]
        targets = (s.target.buffer for step in own if isinstance(step, Nest) for s in step.stores)
        written += [buffer for buffer in targets if isinstance(buffer, Node)]
        totals = [node for node in written if self.rows not in buffer_shape(node)]
        return Blocks(own, [node for node in written if node not in whole], totals)

    def _needed(self, ends: Sequence[_Unit], is_entered: Callable[[Node], bool]) -> list[_Unit]:
        """The ends, each after the inputs that are entered."""
        done: dict[_Unit, None] = {}
        stack = [(unit, False) for unit in reversed(ends)]
        while stack:
            unit, is_ready = stack.pop()
            if is_ready:
                done[unit] = None
            elif unit not in done:
                stack.append((unit, True))
                stack += [(x, False) for x, _ in reversed(self.inputs(unit)) if is_entered(x)]
        return list(done)

    def _inputs(self, unit: _Unit) -> list[_Input]:
        if isinstance(unit, _Sink):
            return list(_read_by([unit.store.value]))
        if unit.op == "loop":
            inside = self._needed(_terms(unit), self.in_step)
            return [(x, None) for u in inside for x, _ in self.inputs(u) if not self.in_step(x)]
        if unit.op in _CALLED:
            return [(arg, None) for arg in unit.args]
        return list(_read_by(unit.args))

    def _is_rowwise(self, unit: _Unit) -> bool:
        if isinstance(unit, Node) and unit.op in ("factored", "of_matrix"):
            batch = buffer_shape(unit if unit.op == "factored" else unit.args[0])
            sizes = shape_of(unit.args[-1]) if unit.args[-1].op == "tensor" else ()
            matrix = shape_of(unit.args[0] if unit.op == "factored" else unit.args[0].args[0])
            return batch.count(self.rows) == 1 and self.rows not in (
                *matrix[-2:],
                *sizes[len(batch) :],
            )
        own = [i for i in _space(unit) if size_of(i) is self.rows]
        if isinstance(unit, Node) and unit.op == "tensor" and parts(unit).kind == "max":
            return len(own) == 1 and own[0] in parts(unit).axes
        return len(own) == 1

    def _is_aligned(self, unit: _Unit, source: Node, subscripts: tuple[Node, ...] | None) -> bool:
        """Whether a row of the unit reads only the same row of the source."""
        sizes = buffer_shape(source)
        if not self.is_rowwise(unit) or self.rows not in sizes:
            return False
        if subscripts is None:
            return True
        row = subscripts[sizes.index(self.rows)]
        return row.op == "index" and size_of(row) is self.rows

    def _fused(self, units: list[_Unit]) -> list[Step]:
        users: dict[_Unit, list[_Unit]] = defaultdict(list)
        depth: dict[_Unit, int] = {}
        for unit in units:
            own = [x for x, _ in self.inputs(unit) if x in depth]
            depth[unit] = max((depth[x] + (not _can_share(x, unit)) for x in own), default=0)
            for source in own:
                users[source].append(unit)
        # A formula waits for its first user, so that it need not be stored.
        for unit in filter(_is_entrywise, reversed(units)):
            latest = (depth[user] - (not _can_share(unit, user)) for user in users[unit])
            depth[unit] = min(latest, default=depth[unit])
        nests: dict[tuple[int, object], list[_Unit]] = defaultdict(list)
        for unit in sorted(units, key=depth.__getitem__):
            nests[depth[unit], _space(unit) if _is_in_nest(unit) else unit].append(unit)
        return [self._step(members, users) for members in nests.values()]

    def _step(self, members: list[_Unit], users: dict[_Unit, list[_Unit]]) -> Step:
        if isinstance(first := members[0], Node) and first.op == "loop":
            inside = self._fused(self._needed(_terms(first), self.in_step))
            return Recurrence(first, [step for step in inside if isinstance(step, Nest | Call)])
        if isinstance(first, Node) and not _is_in_nest(first):
            return Call(first)
        own, stores, nodes = set(members), [], []
        for unit in members:
            if isinstance(unit, _Sink):
                stores.append(unit.store)
            elif unit.op == "tensor":
                body, axes, summed, kind = parts(unit)
                stores.append(Store(Access(unit, axes), body, summed, kind))
                nodes += [body] * len(unit.args[1:])
            else:
                nodes.append(unit)
                if unit in self.stored or not own.issuperset(users[unit]):
                    stores.append(Store(access(unit), unit))
        return Nest(in_loop_order(_space(first), self.rows), _computed(nodes, stores), stores)


def _computed(nodes: list[Node], stores: list[Store]) -> list[Node]:
    """The nodes, with the cheap ones that they use. Anything else is read from a buffer."""
    own = set(nodes)
    read = Having(lambda node: node not in own and node.op not in _REPEATED)
    return postorder(*nodes, *(store.value for store in stores), known=read)


def _read_by(formulas: Iterable[Node]) -> Iterator[_Input]:
    stack, seen = list(formulas)[::-1], set()
    while stack:
        if (node := stack.pop()) in seen:
            continue
        seen.add(node)
        if node.op in _REPEATED:
            stack += node.args[::-1]
        elif node.op != "view":
            yield node, tuple(axes_of(node))
        elif (source := node.args[0]).op == "member":
            yield source.args[0], None
        elif source.op not in ("variable", "previous"):
            yield source, node.indices


def _space(unit: _Unit) -> frozenset[Node]:
    return frozenset(unit.indices) if isinstance(unit, _Sink) or unit.op == "tensor" else unit.free


def _is_entrywise(unit: _Unit) -> bool:
    return isinstance(unit, Node) and unit.op not in ("tensor", "loop", *_CALLED)


def _is_in_nest(unit: _Unit) -> bool:
    if isinstance(unit, _Sink) or _is_entrywise(unit):
        return True
    if unit.op != "tensor":
        return False
    return len(unit.args) == 1 or not all(map(_is_stored_plainly, unit.args))


def _is_stored_plainly(factor: Node) -> bool:
    if factor.op == "view":
        return is_plain(factor) and factor.args[0].op != "previous"
    return factor.op not in _REPEATED


def _can_share(source: _Unit, user: _Unit) -> bool:
    """Whether the user can take the value as it is computed, in the same loop."""
    return _is_entrywise(source) and _is_in_nest(user) and _space(source) == _space(user)
