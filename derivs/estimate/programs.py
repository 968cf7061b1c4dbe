"""Holds the kernels of a fit, and what is known of its likelihood. Each is made when needed."""

import math
from collections.abc import Iterable, Sequence
from functools import cached_property

import numpy as np

from derivs.compiled.coordinates import Box
from derivs.compiled.kernels import Pieces, pieces
from derivs.data.tables import Array
from derivs.estimate.penalty import Penalty
from derivs.estimate.regression import Design, Regression
from derivs.estimate.structure import margins, roles
from derivs.estimate.structure.concavity import concave_if
from derivs.estimate.structure.predictors import Predictors, predictors
from derivs.formula.functions import log
from derivs.formula.graph import ONE, ZERO, Node, add_all, all_of, build, names, where
from derivs.lower.catalogue import LIKELIHOODS
from derivs.lower.routine import flat
from derivs.model.model import Model
from derivs.native.kernel import Kernel

_FEW_PARAMETERS = 10  # up to which one kernel for the whole Hessian is quicker than products


class Programs:
    """What does not depend on the rows. A kernel takes the values of `Problem.values`."""

    def __init__(
        self,
        model: Model,
        threads: int | None = None,
        prior: Node = ZERO,
        is_thorough: bool = False,
    ) -> None:
        """`prior` is added once to the log-likelihood."""
        self.is_thorough = is_thorough
        self.model, self.threads, self.prior = model, threads, prior
        self.box = Box.of(model.parameters.values())
        self.arguments = [*model.observations, *model.data, *model.sources, *model.parameters]
        self.has_kinks = margins.has_kinks(model)
        # The sources whose density must be learned.
        self.learned = [
            source
            for source in model.sources
            if source not in model.densities
            and (model.noise or any(rate is not ZERO for rate in self.pieces.rates[source]))
        ]
        # Whether `second_order` finds the sources, and checks that they are in their domain.
        self.inverts_itself = bool(model.inverse)
        self.mixers = self._parameters_in(*model.mixing.values())

    @property
    def pieces(self) -> Pieces:
        return pieces(self.model, thorough=True) if self.is_thorough else pieces(self.model)

    @cached_property
    def thorough(self) -> "Programs":
        """The same, with the rewrites that keep more digits and run more slowly."""
        return Programs(self.model, self.threads, self.prior, is_thorough=True)

    @cached_property
    def centre(self) -> Array:
        return self.box.centre

    @cached_property
    def penalty(self) -> Penalty | None:
        return None if self.prior is ZERO else Penalty(self.prior, self.model.parameters)

    @cached_property
    def predictors(self) -> Predictors | None:
        found = None if self.model.sources else predictors(self.model)
        return found if found and found.slopes else None

    @cached_property
    def designs(self) -> dict[str, Design]:
        slopes = self.predictors.slopes if self.predictors else {}
        return {name: Design(list(own.values())) for name, own in slopes.items()}

    @cached_property
    def regression(self) -> Regression | None:
        """The way to evaluate a likelihood whose many parameters act through few predictors."""
        size = len(self.model.parameters)
        if size <= _FEW_PARAMETERS or not self.predictors:
            return None
        regression = Regression(self.model, self.predictors, self.is_thorough)
        return regression if 2 * len(regression.places) <= size else None

    @cached_property
    def concave_if(self) -> list[Node] | None:
        """What must not be negative in any row for the likelihood to be concave."""
        if self.model.sources:
            return None
        return concave_if(self.model, margins.declared(self.model)[0] + self.prior)

    @cached_property
    def is_nearly_concave(self) -> bool:
        """Whether it is a regression that is concave but for one dispersion, at least in form."""
        if not self.predictors:
            return False
        outside = [x for x in names(self.predictors.term) if x in self.model.parameters]
        if len(outside) != 1 or self.model.parameters[outside[0]].bounds != (0, math.inf):
            return False
        term = margins.declared(self.model)[0] + self.prior
        return concave_if(self.model, term, held=outside) is not None

    @cached_property
    def sign_changes(self) -> Array:
        """As rows, those worth a try: of one predictor, of one other parameter, or of all."""
        order = list(self.model.parameters)
        groups = [*self.predictors.slopes.values()] if self.predictors else []
        inner = {name for slopes in groups for name in slopes}
        turned = [*groups, *([name] for name in order if name not in inner), order]
        return np.unique([[-1.0 if x in group else 1.0 for x in order] for group in turned], axis=0)

    @cached_property
    def concavity_breaches(self) -> Kernel:
        conditions = self.concave_if or []
        count = build("sum", where(all_of(c >= 0 for c in conditions), 0, 1))
        return Kernel(count, names(*conditions), threads=self.threads)

    @cached_property
    def amplitudes(self) -> list[int]:
        return [] if self.model.sources else roles.amplitudes(self.model)

    @cached_property
    def centres(self) -> list[tuple[int, str]]:
        return [] if self.model.sources else roles.centres(self.model)

    @cached_property
    def phases(self) -> dict[int, Kernel]:
        """For each parameter that sets a frequency, each row's phase."""
        found = [] if self.model.sources else roles.phases(self.model)
        return {index: self.kernel([phase]) for index, phase in found}

    @cached_property
    def limiters(self) -> list[int]:
        """The parameters that decide whether a row is explained."""
        found = self._parameters_in(*self.model.mixing.values(), *self._margins)
        return found if self.model.sources and found else list(range(len(self.model.parameters)))

    @cached_property
    def misfit(self) -> Kernel:
        excess = add_all(where(margin > 0, margin, 0) for margin in self._margins)
        # A row that fails for a reason with no margin counts as far off.
        distance = where((excess > 0) & (excess < 10**300), log(1 + excess), ONE)
        return self.kernel(build("sum", where(self._explained, 0, x)) for x in (ONE, distance))

    @cached_property
    def breaches(self) -> Kernel:
        holds = all_of(self.model.domain.assumptions)
        return self.kernel([build("sum", where(holds, 0, 1))])

    @cached_property
    def row_margins(self) -> Kernel:
        return self.kernel([where(self._explained, 0, 1), *self._margins])

    @cached_property
    def scores(self) -> Kernel:
        return self.kernel(self.pieces.gradient)

    @cached_property
    def row_loglik(self) -> Kernel:
        return self.kernel([self.pieces.loglik])

    @cached_property
    def weight(self) -> Kernel | None:
        """What may be each row's frequency, if the log-likelihood has such a factor."""
        factors = margins.row_weights(self.model)
        return self.kernel([math.prod(factors, start=ONE)]) if factors else None

    @cached_property
    def first_order(self) -> Kernel:
        return self.kernel(build("sum", x) for x in (self.pieces.loglik, *self.pieces.gradient))

    @cached_property
    def second_order(self) -> Kernel:
        """Of the mean. A fit makes few passes, so it reads the columns in place, unbound."""
        outputs, hidden = self.pieces.own(LIKELIHOODS[2]).outputs, self.model.sources
        taken = [x for x in self.arguments if not (self.inverts_itself and x in hidden)]
        return Kernel(list(flat(outputs)), taken, threads=self.threads)

    def kernel(self, outputs: Iterable[Node], extra: Sequence[str] = ()) -> Kernel:
        return Kernel(list(outputs), [*self.arguments, *extra], threads=self.threads)

    @cached_property
    def _margins(self) -> list[Node]:
        return margins.margins(self.model)

    @cached_property
    def _explained(self) -> Node:
        return margins.is_explained(self.model, self.pieces.loglik)

    def _parameters_in(self, *formulas: Node) -> list[int]:
        used = names(*formulas)
        return [i for i, name in enumerate(self.model.parameters) if name in used]
