"""The `Fit`: an estimate, and what can be concluded from it."""

import math
from functools import cached_property
from numbers import Real
from statistics import NormalDist
from typing import Any, NamedTuple

import numpy as np

from derivs.data.tables import Array, Table
from derivs.display import Displayed
from derivs.errors import InputError
from derivs.estimate.inference import formulas, sandwich
from derivs.estimate.inference.comparison import Comparison, Fitted, likelihood_ratio
from derivs.estimate.inference.profiles import Profiler
from derivs.estimate.messages.warnings import about_clusters
from derivs.estimate.prepare.options import check_choice
from derivs.estimate.prepare.task import Task
from derivs.estimate.solution import Solution
from derivs.estimate.solving import one_blas_thread, solve

_PROFILE_REACH = 0.9973  # the level of three standard errors


class Profile(NamedTuple):
    values: Array
    # The most that the log-likelihood reaches at each value; NaN where it does not exist.
    loglik: Array


class Fit(Displayed):
    """A maximum of the likelihood. An array parameter has arrays as its estimate and its errors.

    Vectors and matrices follow `labels`: the parameters in declared order, each row by row.
    """

    def __init__(self, task: Task, solution: Solution) -> None:
        self._task, self._layout, self._solution = task, task.layout, solution
        self._problem, self._peak = problem, peak = solution.problem, solution.peak
        self.model, self.warnings = task.model, solution.warnings
        self._free = problem.declared(peak.theta)
        self.params: dict[str, Any] = self._layout.named(self._layout.flat(self._free))
        # Summed over the rows, without any penalty. A density that is not declared and that no
        # parameter moves is left out.
        self.loglik = float(peak.loglik)
        if problem.programs.penalty:
            self.loglik -= float(problem.programs.penalty(peak.theta)[0])
        # The kind of the standard errors: "model", "robust" or "cluster".
        self.errors = task.options.kind_of_errors
        self._covariance = self._covariance_of(self.errors)
        if self.errors == "cluster":
            groups = len(set(self._table.columns[str(task.options.cluster)].tolist()))
            self.warnings = self.warnings + about_clusters(groups, len(self._free))

    @cached_property
    def stderr(self) -> dict[str, Any]:
        """Of a fixed parameter it is 0."""
        return self._layout.named(self._layout.spread(self._problem.errors(self._covariance)))

    def standard_errors(self, kind: str) -> dict[str, Any]:
        """Those of any kind: "model", "robust" or, if the fit has clusters, "cluster"."""
        check_choice("kind", kind, tuple(dict.fromkeys(("model", "robust", self.errors))))
        errors = self._problem.errors(self._covariance_of(kind))
        return self._layout.named(self._layout.spread(errors))

    @cached_property
    def covariance(self) -> Array:
        basis, spread = self._problem.basis, self._layout.spread
        free = self._covariance if basis is None else basis @ self._covariance @ basis.T
        return spread(spread(free).T).copy()

    @property
    def labels(self) -> list[str]:
        return self._layout.labels

    @property
    def fixed(self) -> list[str]:
        """The labels of the entries that were held fixed."""
        pairs = zip(self.labels, self._layout.entries.flat, strict=True)
        return [label for label, name in pairs if name in self._layout.fixed]

    @property
    def rows(self) -> int:
        """How many rows were fitted."""
        kept = self._task.table.kept
        if kept is None:
            return self._problem.rows
        return len(np.unique(np.delete(kept, self._solution.aside)))

    @property
    def observations(self) -> float:
        """The sum of the rows' weights, or the length of a single series."""
        problem, weights = self._problem, self._weights
        if weights is not None:
            return float(weights.sum())
        return problem.rows if problem.rows > 1 else max(x[0].size for x in problem.arrays.values())

    @property
    def dropped(self) -> list[int]:
        """The rows with a missing value or a weight of 0, counted from 0."""
        table = self._task.table
        return [] if table.kept is None else np.delete(np.arange(table.given), table.kept).tolist()

    @property
    def set_aside(self) -> list[int]:
        """The rows that no parameter value explained, and that were left out on request."""
        return self._task.table.as_given(self._solution.aside.tolist())

    @property
    def ties(self) -> list[dict[str, Any]]:
        """Other parameter values that fit as well."""
        layout, declared = self._layout, self._problem.declared
        return [layout.named(layout.flat(declared(peak.theta))) for peak in self._solution.ties]

    @property
    def learned(self) -> list[str]:
        """The sources whose density was learned from the data."""
        return self._problem.programs.learned

    @property
    def is_global(self) -> bool:
        """Whether the likelihood was proved concave, so that it has no other maximum."""
        return self._problem.is_concave

    @property
    def is_at_kink(self) -> bool:
        """Whether the standard errors come from the scores, since there is no Hessian."""
        return self._peak.is_corner

    @property
    def allows_for_noise(self) -> bool:
        """Whether the intervals were widened, for noise whose level is not known."""
        return bool(np.any(self._solution.allowance))

    @property
    def is_penalised(self) -> bool:
        return self._problem.programs.penalty is not None

    @cached_property
    def df(self) -> float:
        """How many parameters are free. Under a penalty it is their effective number."""
        if self.learned:
            return math.nan
        if (penalty := self._problem.programs.penalty) is None:
            return len(self._free)
        bend = penalty(self._peak.theta)[2]
        return len(self._free) + float(np.sum(self._covariance_of("model") * bend))

    @property
    def aic(self) -> float:
        return 2 * self.df - 2 * self.loglik

    @property
    def bic(self) -> float:
        return math.log(self.observations) * self.df - 2 * self.loglik

    @cached_property
    def sources(self) -> dict[str, Array]:
        """Each source, restored for every row of the data; NaN in the rows left out."""
        if self._problem.model.sources:
            restored = self._problem.sources(self._peak.theta)
            return {name: self._table.with_gaps(values) for name, values in restored.items()}
        return {name: self.predict(name) for name in self.model.sources}

    @cached_property
    def scores(self) -> Array:
        """The gradient of each row's unweighted term; NaN for rows left out and fixed entries."""
        problem, layout = self._problem, self._layout
        with np.errstate(all="ignore"):
            scores: Any = np.hstack(list(self._peak.scores(self._peak.theta)))
        if scores.shape[1] < problem.rows:
            raise InputError("the rows next to a pole have no score", "See the fit's warnings.")
        if problem.basis is not None:
            scores = np.linalg.solve(problem.basis.T, scores)
        scores = layout.spread(scores if self._weights is None else scores / self._weights, np.nan)
        # The two entries of a symmetric matrix that are one parameter share its score.
        _, places, counts = np.unique(layout.entries.flat, return_inverse=True, return_counts=True)
        scores = scores.T / counts[places]
        return self._table.with_gaps(scores) if len(scores) == problem.rows else scores

    def intervals(self, level: float = 0.95, method: str = "wald") -> dict[str, tuple[Any, Any]]:
        """Wald's, cut off at the ends of each domain, or those of the "profile" likelihood."""
        check_choice("method", method, ("wald", "profile"))
        if not (isinstance(level, Real) and 0 < level < 1):
            raise InputError(f"the level is {level}", "Give one between 0 and 1, such as 0.95.")
        ends = self._wald(level) if method == "wald" else self._by_profiles(level)
        ends = np.clip(
            ends + self._solution.allowance, self._problem.box.low, self._problem.box.high
        )
        low, high = (self._layout.named(self._layout.flat(end)) for end in ends)
        return {name: (low[name], high[name]) for name in low}

    def profile(self, name: str, points: int = 25) -> Profile:
        """The profile log-likelihood of a parameter, to 3 standard errors on each side."""
        found = self._layout.find(name)
        if len(found) > 1 or found[0] in self._layout.fixed:
            cause = f"`{name}` is {'an array' if found[1:] else 'fixed'}"
            raise InputError(cause, "Name one free entry, as `labels` spells it.")
        self._task.check_unchanged()
        index = self._layout.free.index(found[0])
        low, high = self._wald(_PROFILE_REACH)[:, index]
        values = np.linspace(low, high, points)
        heights, profiler = np.empty(points), Profiler(self._problem, self._peak, index)
        with np.errstate(all="ignore"), one_blas_thread(self._problem):
            for i in np.argsort(np.abs(values - profiler.estimate)):
                heights[i] = profiler(values[i])
        return Profile(values, heights + (self.loglik - self._peak.loglik))

    def estimate(self, formula: Any) -> tuple[Any, Any]:
        """A function of the parameters, and its standard error by the delta method."""
        flat = self._layout.flat(self._free)
        value, slopes = formulas.estimated(self._task, self._table, flat, formula)
        slopes = self._layout.gathered(slopes)
        if not (np.isfinite(value).all() and np.isfinite(slopes).all()):
            raise InputError("it, or its slope, is undefined at the estimate", "Check the formula.")
        slopes = slopes if self._problem.basis is None else slopes @ self._problem.basis
        error = np.sqrt(np.maximum((slopes @ self._covariance * slopes).sum(axis=-1), 0))
        return (value, error) if value.ndim else (float(value), float(error))

    def predict(self, formula: Any, data: Any = None) -> Array:
        """A formula's value in each row of new data, or of those that were fitted."""
        flat = self._layout.flat(self._free)
        return formulas.predicted(self._task, self._table, flat, formula, data)

    def compare(self, smaller: "Fit") -> Comparison:
        """The likelihood-ratio test against a special case of this model, on the same rows."""
        if not isinstance(smaller, Fit):
            raise InputError(
                f"a {type(smaller).__name__} is not a fit", "Give the result of `fit`."
            )
        return likelihood_ratio(*(Fitted(f._task, f._table, f.loglik) for f in (self, smaller)))

    def refit(self, data: Any) -> "Fit":
        """The same fit on other data. It climbs from this estimate, and searches if that fails."""
        task = Task(self.model, data, self._task.options, like=self._task)
        given = dict(zip(self._layout.free, self._free.tolist(), strict=True))
        return Fit(task, solve(task, given, self._free))

    def plot(self, *names: str) -> Any:
        """A Matplotlib figure of the profile likelihood of the named parameters, or of all."""
        layout = self._layout
        chosen = [x for name in names for x in layout.find(name)] or layout.free
        return self._view("plot", [layout.label_of[name] for name in dict.fromkeys(chosen)])

    def summary(self) -> str:
        return str(self._view("text"))

    def as_json(self, method: str = "wald") -> dict[str, Any]:
        found = {name: getattr(self, name) for name in _JSON_KEYS}
        return dict(as_plain(found | {"intervals": self.intervals(method=method)}))

    def __repr__(self) -> str:
        return self.summary()

    @property
    def _table(self) -> Table:
        """The rows that were fitted."""
        self._task.check_unchanged()
        table, aside = self._task.table, self._solution.aside
        return table.only(~np.isin(np.arange(table.rows), aside)) if len(aside) else table

    @property
    def _weights(self) -> Array | None:
        weights = self._task.weights
        return None if weights is None else self._table.columns[str(self._task.options.weights)]

    def _covariance_of(self, kind: str) -> Array:
        """In the coordinates that were climbed."""
        problem, peak = self._problem, self._peak
        if kind == "model":
            return np.asarray(peak.covariance)
        with np.errstate(all="ignore"), one_blas_thread(problem):
            if kind == "robust":
                return sandwich.robust(problem, peak, self._weights)
            labels = self._table.columns[str(self._task.options.cluster)]
            return sandwich.clustered(problem, peak, labels, self.observations)

    def _wald(self, level: float) -> Array:
        reach, box = (
            _normal_reach(level) * self._problem.errors(self._covariance),
            self._problem.box,
        )
        return np.clip([self._free - reach, self._free + reach], box.low, box.high)

    def _by_profiles(self, level: float) -> Array:
        """With robust errors the fall is scaled to match them, as Rao and Scott propose."""
        self._task.check_unchanged()
        problem, ends = self._problem, []
        scales = problem.errors(self._covariance) / problem.errors(self._peak.covariance)
        with np.errstate(all="ignore"), one_blas_thread(problem):
            for index, scale in enumerate(scales):
                profiler = Profiler(problem, self._peak, index)
                ends.append([profiler.end(way, scale * _normal_reach(level)) for way in (-1, 1)])
        return np.array(ends).T


_JSON_KEYS = (
    *("params", "stderr", "loglik", "warnings", "covariance", "labels", "errors", "fixed"),
    *("aic", "bic", "is_global", "rows", "dropped", "learned", "ties", "set_aside"),
    "allows_for_noise",
)


def _normal_reach(level: float) -> float:
    return NormalDist().inv_cdf((1 + level) / 2)


def as_plain(value: Any) -> Any:
    """With lists for arrays, and None for a number that JSON cannot hold."""
    if isinstance(value, dict):
        return {key: as_plain(entry) for key, entry in value.items()}
    if isinstance(value, np.ndarray):
        return as_plain(value.tolist())
    if isinstance(value, list | tuple):
        return [as_plain(entry) for entry in value]
    return None if isinstance(value, float) and not math.isfinite(value) else value
