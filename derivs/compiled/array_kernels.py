"""Runs a formula of arrays as machine code, at whatever sizes its arguments have."""

from functools import lru_cache
from typing import Any

import numpy as np

from derivs.compiled.accuracy.alarms import doubts
from derivs.compiled.accuracy.survey import survey_of_tensors
from derivs.compiled.accuracy.tensor_audit import TensorAudit
from derivs.compiled.shapes import (
    fixed_sizes,
    given_sizes,
    lengths_of,
    require_assumed,
    require_symmetric,
)
from derivs.formula.functions import unfold
from derivs.formula.graph import SAMPLES, Node, together
from derivs.lower.routine import Routine, flat
from derivs.lower.tensors.sources import shape_of, variable
from derivs.model.model import Model
from derivs.native.arguments import in_order, real_array
from derivs.native.arrays.program import Runner, as_floats
from derivs.native.operations import NATIVE
from derivs.native.program import Machine

# So many patterns of shapes keep their workspaces.
_KEPT = 4


class ArrayKernel:
    """Call it with numbers and arrays, by name or in the order of `names`.

    A variable with samples has them along its first axis, or is given for one sample alone.
    """

    def __init__(
        self, routine: Routine, model: Model, machine: Machine, is_checked: bool = True
    ) -> None:
        self._routine, self._model, self._machine = routine, model, machine
        self._is_checked = is_checked
        self.names = routine.arguments
        self._shapes = {
            x: (SAMPLES,) * (x in model.per_sample) + model.shape_of(x) for x in model.variables
        }
        self._audit, self._outputs = (
            TensorAudit([*flat(routine.unrounded)]),
            (*flat(routine.outputs),),
        )
        compiled = TensorAudit(unfold(together(self._outputs), NATIVE).args)
        harm = survey_of_tensors(compiled, self._audit, model.domain) if is_checked else None
        self._doubts = (doubts(compiled.rounding, harm),) if harm else ()
        self._runner = lru_cache(_KEPT)(self._new_runner)

    def __call__(self, /, *values: Any, **named: Any) -> Any:
        spare = [name for name in named if name in self._shapes and name not in self.names]
        every = (*self.names, *spare)
        given = dict(zip(every, in_order(every, values, named), strict=True))
        numbers = tuple((x, given.pop(x)) for x in self.names if x not in self._shapes)
        arrays = {name: as_floats(real_array(name, value)) for name, value in given.items()}
        has_samples = self._add_samples(arrays)
        given_sizes(self._model, dict(numbers))
        runner = self._runner(tuple((x, array.shape) for x, array in arrays.items()), numbers)
        for name, array in arrays.items():
            if self._model.domain.form(name).is_symmetric:
                require_symmetric(name, array)
        outputs, inputs = self._outputs, {variable(x, self._shapes[x]): arrays[x] for x in arrays}
        results = [np.empty(lengths_of(shape_of(x), runner.sizes)) for x in outputs + self._doubts]
        runner.run(inputs, results)
        if self._doubts and results.pop():
            results = self._audit.mended(inputs, runner.sizes)
        if not has_samples:
            results = [
                r[0] if shape_of(o)[:1] == (SAMPLES,) else r
                for o, r in zip(outputs, results, strict=True)
            ]
        found = tuple(result if result.ndim else float(result) for result in results)
        return found[0] if isinstance(self._routine.outputs, Node) else found

    def __repr__(self) -> str:
        return f"<kernel of {', '.join(self.names) or 'no arguments'}>"

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (self._routine, self._model, self._machine, self._is_checked)

    def _add_samples(self, arrays: dict[str, np.ndarray]) -> bool:
        """Repeat what is given for one sample. Tell whether anything is given for several."""
        own = [name for name in arrays if name in self._model.per_sample]
        single = [name for name in own if arrays[name].ndim == len(self._shapes[name]) - 1]
        counts = [len(arrays[name]) for name in own if name not in single and arrays[name].ndim]
        for name in single:
            arrays[name] = np.broadcast_to(arrays[name], ((counts or [1])[0], *arrays[name].shape))
        return bool(counts) or not own

    def _new_runner(
        self, actual: tuple[tuple[str, tuple[int, ...]], ...], numbers: tuple[tuple[str, int], ...]
    ) -> Runner:
        sizes = fixed_sizes(self._shapes, dict(actual), given_sizes(self._model, dict(numbers)))
        require_assumed(self._model, sizes)
        return Runner(self._outputs + self._doubts, sizes, self._machine)
