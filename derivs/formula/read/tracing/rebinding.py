"""Copies a function so that it sees tracer-aware versions of the libraries that it uses.

`math.exp`, `numpy.asarray`, `len` and their kin offer no hook for foreign types. The copy has its
own globals, so nothing is patched, and other threads see no change.
"""

import builtins
import inspect
import sys
import sysconfig
from collections.abc import Callable, Iterator
from functools import partial
from types import CellType, CodeType, FunctionType, MethodType, ModuleType
from typing import Any

import numpy as np

from derivs.formula.read.tracing.laws import law_for
from derivs.formula.read.tracing.rules import rule_for
from derivs.formula.read.tracing.tracer import Tracer, Vector, combine, current_run, value

_LONGEST_VECTOR = 100
_LIBRARIES = tuple(sysconfig.get_path(name) for name in ("stdlib", "purelib", "platlib"))
_FOUNDATIONS = {"numpy", "scipy", "pandas", "derivs", *sys.stdlib_module_names} - {"__main__"}

Rules = Callable[[Any], Any]


class _ActsAsFloat(type):
    """Makes `float(x)` keep a tracer, while `dtype=float` and `isinstance` still work."""

    dtype = np.dtype(float)

    def __call__(cls, x: Any = 0.0) -> Any:
        if not isinstance(x, Tracer):
            return np.float64(x)
        return current_run.get().on_entries(lambda one: combine(value(one), one))(x)

    def __instancecheck__(cls, x: Any) -> bool:
        return isinstance(x, float)


_Float = _ActsAsFloat("float", (), {})


def _is_instance(thing: Any, kinds: Any) -> bool:
    """A tracer answers as the array or the number that it stands for."""
    if isinstance(thing, Tracer):
        thing = np.zeros(1) if thing.ndim else np.float64(0)
    return isinstance(thing, kinds)


class _View:
    """A module or an object, with each attribute rebound as it is fetched."""

    def __init__(self, thing: Any, rebind: Callable[[Any], Any]) -> None:
        self.__thing, self.__rebind = thing, rebind

    def __getattr__(self, name: str) -> Any:
        found = getattr(self.__thing, name)
        if isinstance(found, MethodType) and found.__self__ is self.__thing:
            return MethodType(self.__rebind(found.__func__), self)
        return self.__rebind(found)

    def __call__(self, *args: Any, **options: Any) -> Any:
        return self.__getattr__("__call__")(*args, **options)

    # `super()` and `isinstance` look here.
    __class__ = property(lambda self: type(self.__thing))


class _Aware:
    """A library function that follows its rule when it is handed a tracer."""

    def __init__(self, function: Any, rule: Any) -> None:
        self.function, self.rule = function, rule

    def __call__(self, *args: Any, **options: Any) -> Any:
        traced = _holds_tracer([*args, *options.values()])
        return (self.rule if traced else self.function)(*args, **options)

    def __getattr__(self, name: str) -> Any:
        return getattr(self.function, name)

    def __getitem__(self, parts: Any) -> Any:
        """For `np.r_` and `np.c_`."""
        listed = parts if isinstance(parts, tuple) else (parts,)
        return self.rule(listed) if _holds_tracer(listed) else self.function[parts]


def _blank(make: _Aware, shape: Any, *args: Any, **options: Any) -> Any:
    """A short vector, such as a gradient, is about to be filled with tracers."""
    array = make(shape, *args, **options)
    is_short = isinstance(shape, int) and shape <= _LONGEST_VECTOR and array.dtype == float
    return Vector([0.0] * shape) if is_short else array


def _blank_array(make: _Aware, shape: Any, *args: Any, **options: Any) -> Any:
    """Likewise for any small array, where tracers have shapes."""
    array = make(shape, *args, **options)
    is_small = isinstance(array, np.ndarray) and array.size <= _LONGEST_VECTOR
    return make.rule(array.shape) if is_small and array.dtype == float else array


def _holds_tracer(thing: Any) -> bool:
    if isinstance(thing, list | tuple):
        return any(map(_holds_tracer, thing))
    return isinstance(thing, Tracer)


def rebound(function: Any, rebinder: "_Rebinder | None" = None) -> Callable[..., Any]:
    while isinstance(function, np.vectorize) or hasattr(function, "py_func"):
        function = getattr(function, "py_func", None) or function.pyfunc
    if hasattr(function, "cache_info"):
        function = function.__wrapped__
    if isinstance(inspect.getattr_static(function, "__call__", None), FunctionType):
        function = function.__call__
    inner = inspect.unwrap(getattr(function, "func", function))
    result: Callable[..., Any] = (rebinder or _Rebinder(_package(inner), rule_for)).rebind(function)
    return result


def _package(function: Any) -> str:
    return str(getattr(function, "__module__", "")).partition(".")[0]


class _Rebinder:
    blank = staticmethod(_blank)

    def __init__(self, package: str, rules: Rules) -> None:
        self.package, self.rules = package, rules
        self.copies: dict[FunctionType, FunctionType] = {}
        self.builtins = vars(builtins) | {
            **{name: self.rebind(getattr(builtins, name)) for name in ("len", "sum", "float")},
            "isinstance": _is_instance,
            "__import__": lambda *args, **options: self.rebind(__import__(*args, **options)),
        }

    def rebind(self, thing: Any) -> Any:
        if thing is float or thing is np.float64:
            return _Float
        if isinstance(thing, np.ufunc):
            return thing
        if thing is np.zeros or thing is np.empty:
            return partial(self.blank, _Aware(thing, self.rules(thing)))
        if rule := self.rules(thing):
            return _Aware(thing, rule)
        if law := law_for(thing):
            return law
        if isinstance(thing, ModuleType):
            return _View(thing, self.rebind)
        if isinstance(thing, partial):
            return partial(self.rebind(thing.func), *thing.args, **thing.keywords)
        if isinstance(thing, MethodType):
            if law := law_for(thing.__self__):
                return getattr(law, thing.__name__)
            if isinstance(thing.__self__, type) or not self._is_users(thing.__func__):
                return MethodType(self.rebind(thing.__func__), thing.__self__)
            return MethodType(self.rebind(thing.__func__), _View(thing.__self__, self.rebind))
        if self._is_users(thing):
            return self.copies.get(thing) or self._copy(thing)
        return thing

    def _is_users(self, thing: Any) -> bool:
        return isinstance(thing, FunctionType) and (
            _package(thing) == self.package or not thing.__code__.co_filename.startswith(_LIBRARIES)
        )

    def code_of(self, function: FunctionType) -> CodeType:
        return function.__code__

    def _copy(self, function: FunctionType) -> FunctionType:
        names = {**function.__globals__, "__builtins__": self.builtins}
        cells = tuple(CellType() for _ in function.__closure__ or ())
        copy = FunctionType(self.code_of(function), names, closure=cells)
        self.copies[function] = copy
        copy.__defaults__ = tuple(map(self.rebind, function.__defaults__ or ()))
        copy.__kwdefaults__ = function.__kwdefaults__
        vars(copy).update(vars(function))
        for name in names.keys() & set(_used_names(function.__code__)):
            names[name] = self.rebind(names[name])
        for cell, original in zip(cells, function.__closure__ or (), strict=True):
            cell.cell_contents = self.rebind(original.cell_contents)
        return copy


class DeepRebinder(_Rebinder):
    """It also reaches into other packages and their objects.

    A library's model keeps its data in an object, and calls `np.asarray` in its methods.
    """

    blank = staticmethod(_blank_array)

    def __init__(self, rules: Rules) -> None:
        self.views: dict[int, _View] = {}
        super().__init__("", rules)

    def rebind(self, thing: Any) -> Any:
        is_object = hasattr(thing, "__dict__") and not isinstance(thing, type | Tracer)
        if is_object and type(thing) is not _View and _package(type(thing)) not in _FOUNDATIONS:
            return self.views.setdefault(id(thing), _View(thing, self.rebind))
        return super().rebind(thing)

    def _is_users(self, thing: Any) -> bool:
        return isinstance(thing, FunctionType) and _package(thing) not in _FOUNDATIONS


class LengthRebinder(_Rebinder):
    """For other libraries' tracers, whose symbolic lengths `len` would turn into plain numbers."""

    def __init__(self) -> None:
        super().__init__("", lambda _: None)

    def rebind(self, thing: Any) -> Any:
        if thing is len:
            return lambda x: x.shape[0] if getattr(x, "ndim", 0) else len(x)
        return super().rebind(thing) if self._is_users(thing) else thing


def _used_names(code: CodeType) -> Iterator[str]:
    yield from code.co_names
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from _used_names(constant)
