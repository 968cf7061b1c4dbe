"""Climbs from a start that may lie outside the region where the likelihood exists."""

from dataclasses import replace

import numpy as np

from derivs.data.tables import Array
from derivs.estimate.optimise.ascent import ascend
from derivs.estimate.optimise.peaks import Peak, climb, nowhere
from derivs.estimate.problem import Problem
from derivs.estimate.search.feasibility import centre, enter
from derivs.estimate.search.ranking import is_same

_HAIR = 1e-7  # of the way back to the start
_ROUGH_GAIN = 0.1  # nats, at which a preliminary climb stops


def follow(problem: Problem, theta: Array) -> Peak:
    """The one peak that `theta` leads to."""
    if problem.model.sources:
        theta, unexplained = enter(problem, theta)
        if unexplained:
            return nowhere(problem, theta, unexplained)
        theta = centre(problem, theta)[0]
    return refine(problem, fit_densities(problem, theta))


def fit_densities(problem: Problem, theta: Array) -> Array:
    """Move the declared densities' parameters first: until they fit, a pole outweighs them."""
    programs = problem.programs
    if programs.learned or not programs.mixers:
        return theta
    shapes = [i for i in range(len(theta)) if i not in programs.mixers]
    return ascend(problem.evaluate, problem.box, theta, problem.bulk, shapes, _ROUGH_GAIN)[0]


def refine(problem: Problem, theta: Array, covariance: Array | None = None) -> Peak:
    """Climb from `theta`, and again from well inside the region if that met its edge."""
    ascent = blind if problem.programs.learned else climb
    peak = ascent(problem, theta)
    # A climb's own checks let a row lie just on an open end.
    if ascent is climb and problem.programs.inverts_itself and not problem.explains(peak.theta):
        peak = nowhere(problem, theta)
    if peak.unexplained or peak.is_level or (peak.loglik > -np.inf and not problem.model.sources):
        return peak
    theta, unexplained = enter(problem, theta, covariance)
    if unexplained:
        return nowhere(problem, theta, unexplained)
    return ascent(problem, centre(problem, theta)[0])


def blind(problem: Problem, theta: Array) -> Peak:
    from derivs.estimate.blind.learning import climb_blind

    peak = climb_blind(problem, theta)
    if peak.flaw == "edge":
        # A climb that ends on the edge may be past it by a rounding error.
        peak = replace(peak, theta=peak.theta + _HAIR * (theta - peak.theta))
    return admitted(problem, peak)


def admitted(problem: Problem, peak: Peak) -> Peak:
    """A blind peak, moved to where every row is explained if that is a few standard errors away."""
    if peak.flaw == "flat" or problem.explains(peak.theta):
        return peak
    theta, unexplained = enter(problem, peak.theta, peak.covariance)
    if unexplained:
        return nowhere(problem, theta, unexplained)
    moved = replace(peak, theta=theta)
    if peak.flaw or is_same(problem, peak, moved):
        return moved
    return replace(
        moved, covariance=None, flaw="edge", is_level=False, culprits=problem.programs.mixers
    )
