"""Runs a model's [kernels] on each target, and gives their true values."""

import ctypes
import math
import shutil
import subprocess
from fractions import Fraction

import numpy as np
import pytest

import derivs
from derivs.emit import folder
from derivs.formula.balls import Missing, evaluate
from derivs.formula.graph import plain

TARGETS = ("numpy", "native", "jax", "c")


def module(model, target="numpy"):
    [text] = folder.sources([model], target).values()
    namespace = {"__name__": "generated_module"}
    exec(text, namespace)
    return namespace


def jax():
    library = pytest.importorskip("jax")
    library.config.update("jax_enable_x64", True)
    return library


def c_library(model, directory):
    if not (compiler := shutil.which("cc") or shutil.which("gcc")):
        pytest.skip("there is no C compiler")
    files = folder.sources([model], "c")
    folder.write(files, directory)
    [source] = [name for name in files if name.endswith(".c")]
    strict = ["-std=c99", "-pedantic", "-Wall", "-Wextra", "-Werror"]
    command = [compiler, *strict, "-shared", "-fPIC", source, "-o", "kernels.so", "-lm"]
    subprocess.run(command, cwd=directory, check=True)
    return ctypes.CDLL(str(directory / "kernels.so"))


def run(target, model, columns, directory):
    """Each kernel's values, by name."""
    names = list(model.kernels)
    if target == "native":
        return dict(zip(names, derivs.kernel(model, names)(**columns), strict=True))
    functions = module(model, "jax" if target == "jax" else "numpy")

    def arguments(name):
        code = functions[name].__wrapped__.__code__
        return [columns[x] for x in code.co_varnames[: code.co_argcount]]

    shape = np.broadcast_shapes(*map(np.shape, columns.values()))
    if target == "c":
        library, results = c_library(model, directory), {}
        for name in names:
            function = getattr(library, f"{model.name}_{name}")
            function.restype = ctypes.c_double
            function.argtypes = [ctypes.c_double] * len(arguments(name))
            rows = zip(*np.broadcast_arrays(np.zeros(shape), *arguments(name)), strict=True)
            results[name] = [function(*row[1:]) for row in rows]
    else:
        if target == "jax":
            jax()
        results = {name: functions[name](*arguments(name)) for name in names}
    return {name: np.broadcast_to(values, shape) for name, values in results.items()}


def truth(model, formula, columns, bits=256, smooth=False):
    """By ball arithmetic on the formula as written: NaN if undefined, and None if unknown."""
    node = plain(model.expand(formula)) if smooth else model.expand(formula)
    values = []
    for row in zip(*np.broadcast_arrays(*columns.values()), strict=True):
        point = {name: Fraction(float(x)) for name, x in zip(columns, row, strict=True)}
        for precision in (bits, 16 * bits, 128 * bits):
            ball = evaluate(node, point, precision)
            sharp = not isinstance(ball, Missing) and ball.rad() <= abs(ball.mid()) / 2**60 + 1e-320
            if sharp or ball is Missing.UNDEFINED:
                break
        values.append(float(ball) if sharp else math.nan if ball is Missing.UNDEFINED else None)
    return values
