"""A small writer of LLVM text: modules, functions, loops and branches.

An operand is a string with its type, such as `i64 %7`. Text is written directly, which is several
times quicker than building llvmlite's objects. Pointers are typed, which LLVM 15 requires.
"""

import ctypes
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from itertools import count

from derivs.native.llvm.targets import Target

ZERO, ONE = "i64 0", "i64 1"


def integer(value: int) -> str:
    return f"i64 {value}"


def type_of(operand: str) -> str:
    return operand[: operand.index(">") + 1] if operand[0] == "<" else operand.split(" ", 1)[0]


def bare(operand: str) -> str:
    return operand[len(type_of(operand)) + 1 :]


class Module:
    def __init__(self, target: Target) -> None:
        self.target = target
        self.functions: dict[str, Function] = {}
        self.declarations: dict[str, str] = {}

    def define(self, name: str, returns: str, *types: str, hot: bool = False) -> "Function":
        """Only `hot` functions get LLVM's careful choice of instructions, which takes longer."""
        self.functions[name] = Function(self, name, returns, types, hot)
        return self.functions[name]

    def __str__(self) -> str:
        unlikely = '!0 = !{!"branch_weights", i32 1, i32 10000}'
        return "\n".join(
            [*self.declarations.values(), *map(str, self.functions.values()), unlikely]
        )


class Function:
    """A function being written. It reuses the result of an instruction that it has seen."""

    def __init__(
        self, module: Module, name: str, returns: str, types: Sequence[str], hot: bool
    ) -> None:
        self.module, self.name, self.returns = module, name, returns
        self.attributes = "nounwind" if hot else "nounwind noinline optnone"
        self.args = [f"{kind} %a{i}" for i, kind in enumerate(types)]
        self.lines: list[str] = []
        self.block = "entry"
        self._stack: list[str] = []
        self._seen: dict[str, str] = {}
        self._numbers = count()

    def __str__(self) -> str:
        head = f"define {self.returns} @{self.name}({', '.join(self.args)}) {self.attributes} {{"
        last = ["ret void"] if self.returns == "void" else []
        return "\n".join([head, "entry:", *self._stack, *self.lines, *last, "}"])

    @property
    def pointer(self) -> str:
        return f"{self.returns}({','.join(map(type_of, self.args))})* @{self.name}"

    def do(self, instruction: str, returns: str = "void") -> str:
        """An instruction that reads or writes memory, and so is never reused."""
        if returns == "void":
            self.lines.append(instruction)
            return ""
        name = f"%v{next(self._numbers)}"
        self.lines.append(f"{name} = {instruction}")
        return f"{returns} {name}"

    def compute(self, instruction: str, returns: str) -> str:
        if instruction not in self._seen:
            self._seen[instruction] = self.do(instruction, returns)
        return self._seen[instruction]

    def binary(self, op: str, a: str, b: str, returns: str = "") -> str:
        # An operation that may be fused need not be, if its result is already there.
        unfused = self._seen.get(f"{op.removesuffix(' contract')} {a}, {bare(b)}")
        return unfused or self.compute(f"{op} {a}, {bare(b)}", returns or type_of(a))

    def test(self, relation: str, a: str, b: str) -> str:
        return self.binary(f"icmp {relation}", a, b, "i1")

    def select(self, condition: str, a: str, b: str) -> str:
        return self.compute(f"select {condition}, {a}, {b}", type_of(a))

    def smaller(self, a: str, b: str) -> str:
        return self.select(self.test("slt", a, b), a, b)

    def cast(self, operand: str, kind: str, op: str = "bitcast") -> str:
        return (
            operand if type_of(operand) == kind else self.compute(f"{op} {operand} to {kind}", kind)
        )

    def intrinsic(self, name: str, returns: str, *args: str, flags: str = "") -> str:
        types = ", ".join(map(type_of, args))
        self.module.declarations[name] = f"declare {returns} @llvm.{name}({types})"
        return self.compute(f"call {flags} {returns} @llvm.{name}({', '.join(args)})", returns)

    def call(self, callee: "Function", *args: str) -> str:
        return self.do(f"call {callee.returns} @{callee.name}({', '.join(args)})", callee.returns)

    def call_address(self, address: str, returns: str, *args: str) -> str:
        kind = f"{returns}({','.join(map(type_of, args))})*"
        pointer = bare(self.cast(address, kind, "inttoptr"))
        return self.do(f"call {returns} {pointer}({', '.join(args)})", returns)

    def call_python(self, name: str, *args: str, returns: str = "i64") -> str:
        """A function of Python's C interface, with objects as their addresses."""
        address = ctypes.cast(getattr(ctypes.pythonapi, name), ctypes.c_void_p).value
        return self.call_address(integer(address or 0), returns, *args)

    def allocate(self, kind: str, length: int) -> str:
        name = f"%v{next(self._numbers)}"
        self._stack.append(f"{name} = alloca {kind}, i32 {max(length, 1)}, align 64")
        return f"{kind}* {name}"

    def offset(self, pointer: str, index: str | int) -> str:
        if index == 0:
            return pointer
        kind, index = type_of(pointer), integer(index) if isinstance(index, int) else index
        return self.compute(f"getelementptr {kind[:-1]}, {pointer}, {index}", kind)

    def load(self, pointer: str, index: str | int = 0, kind: str = "") -> str:
        """The element at `index`, or a value of another `kind` that starts there."""
        kind = kind or type_of(pointer)[:-1]
        address = self._retyped(self.offset(pointer, index), kind)
        return self.do(f"load {kind}, {address}, align 1", kind)

    def store(self, value: str, pointer: str, index: str | int = 0) -> None:
        address = self._retyped(self.offset(pointer, index), type_of(value))
        self.do(f"store {value}, {address}, align 1")

    def prefetch(self, pointer: str, index: str | int, level: int = 1) -> None:
        """Ask for an element's line in the cache of that level. The address need not be valid."""
        self.module.declarations["prefetch"] = (
            "declare void @llvm.prefetch.p0i8(i8*, i32, i32, i32)"
        )
        address = self.cast(self.offset(pointer, index), "i8*")
        self.do(f"call void @llvm.prefetch.p0i8({address}, i32 0, i32 {4 - level}, i32 1)")

    def _retyped(self, pointer: str, kind: str) -> str:
        return self.cast(pointer, f"{kind}*")

    def merge(self, *arrivals: tuple[str, str]) -> str:
        """The value that came with whichever block ran last, from (value, block) pairs."""
        kind = type_of(arrivals[0][0])
        choices = ", ".join(f"[{bare(value)}, %{block}]" for value, block in arrivals)
        return self.do(f"phi {kind} {choices}", kind)

    @contextmanager
    def when(self, condition: str, *, rare: bool = False) -> Iterator[None]:
        inside, after = self._label(), self._label()
        self.do(f"br {condition}, label %{inside}, label %{after}{', !prof !0' * rare}")
        with self._scope(inside, after):
            yield
            if not self.lines[-1].startswith("ret "):
                self.do(f"br label %{after}")

    @contextmanager
    def loop(
        self, start: str, stop: str, step: int | str = 1, carried: list[str] | None = None
    ) -> Iterator[str]:
        """Like `repeat`, but it may run no turn at all."""
        carried = [] if carried is None else carried
        before, initial = self.block, list(carried)
        with self.when(self.test("slt", start, stop)):
            with self.repeat(start, stop, step, carried) as index:
                yield index
            last = self.block
        carried[:] = [
            self.merge((old, before), (new, last))
            for old, new in zip(initial, carried, strict=True)
        ]

    @contextmanager
    def repeat(
        self, start: str, stop: str, step: int | str = 1, carried: list[str] | None = None
    ) -> Iterator[str]:
        """A loop of one turn or more. Each turn finds in `carried` what the last one put there."""
        carried = [] if carried is None else carried
        inside, after, before = self._label(), self._label(), self.block
        self.do(f"br label %{inside}")
        with self._scope(inside, after):
            initial, first = [start, *carried], len(self.lines)
            own = [f"{type_of(value)} %{inside}.{k}" for k, value in enumerate(initial)]
            carried[:] = own[1:]
            yield own[0]
            following = self.binary("add", own[0], integer(step) if isinstance(step, int) else step)
            self.do(f"br {self.test('slt', following, stop)}, label %{inside}, label %{after}")
            self.lines[first:first] = [
                f"{bare(x)} = phi {type_of(x)} [{bare(a)}, %{before}], [{bare(b)}, %{self.block}]"
                for x, a, b in zip(own, initial, [following, *carried], strict=True)
            ]

    def _label(self) -> str:
        return f"b{next(self._numbers)}"

    @contextmanager
    def _scope(self, inside: str, after: str) -> Iterator[None]:
        """Blocks that may not run, so that what they compute is forgotten after them."""
        known = len(self._seen)
        self.block = inside
        self.lines.append(f"{inside}:")
        yield
        while len(self._seen) > known:
            self._seen.popitem()
        self.block = after
        self.lines.append(f"{after}:")
