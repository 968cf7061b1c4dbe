"""Names the instruction sets, and compiles LLVM text to machine code in memory."""

import platform
from dataclasses import dataclass
from functools import cache
from typing import TypeAlias

import llvmlite.binding as llvm

from derivs.errors import InputError

Engine: TypeAlias = llvm.ExecutionEngine


@dataclass(frozen=True)
class Target:
    name: str
    architecture: str
    features: tuple[str, ...]
    # Floats in one register.
    width: int
    has_fma: bool = True
    # One instruction each to take a float apart and to multiply it by a power of two.
    has_scaling: bool = False

    @property
    def registers(self) -> int:
        return 32 if self.width == 8 or self.architecture == "aarch64" else 16


# The best first.
TARGETS = {
    target.name: target
    for target in (
        Target("avx512", "x86_64", ("avx512f", "avx512dq", "avx512vl", "fma"), 8, has_scaling=True),
        Target("avx2", "x86_64", ("avx2", "fma"), 4),
        Target("sse2", "x86_64", (), 2, has_fma=False),
        Target("neon", "aarch64", (), 2),
    )
}


@cache
def runnable() -> dict[str, Target]:
    """The targets that this CPU runs, the best first."""
    architecture = llvm.get_process_triple().split("-")[0].replace("arm64", "aarch64")
    found = {
        name: target
        for name, target in TARGETS.items()
        if target.architecture == architecture
        and all(llvm.get_host_cpu_features().get(feature) for feature in target.features)
    }
    return found or {"plain": Target("plain", platform.machine(), (), 2, has_fma=False)}


def choose(name: str | None) -> Target:
    """The target of that name, or the best for this CPU."""
    if name is None:
        return next(iter(runnable().values()))
    if name not in runnable():
        raise InputError(f"this CPU does not run `{name}` code", f"Use {' or '.join(runnable())}.")
    return runnable()[name]


def load(text: str, target: Target) -> Engine:
    """Compile a module. Its functions live as long as the engine.

    No optimiser runs: the text is already the code that we want, and passes would double the wait.
    """
    llvm.initialize_native_target()
    llvm.initialize_native_asmprinter()
    machine = llvm.Target.from_triple(llvm.get_process_triple()).create_target_machine(
        features=",".join(f"+{feature}" for feature in target.features), opt=1, jit=True
    )
    module = llvm.parse_assembly(text)
    module.triple = machine.triple
    engine = llvm.create_mcjit_compiler(module, machine)
    engine.finalize_object()
    return engine
