"""The regularised incomplete gamma and beta functions, as in SciPy."""

from flint import acb, arb, ctx

from derivs.formula.functions.calls import (
    absolute,
    equal,
    exp,
    expm1,
    gamma,
    log,
    log1p,
    loggamma,
    polygamma,
    sqrt,
)
from derivs.formula.functions.row import Function
from derivs.formula.functions.tail_balls import BallLaw
from derivs.formula.functions.tails import By, Tails, node_and_weight
from derivs.formula.graph import TRUE, Node, build, where

# exp(u) is far from overflow up to here.
_LARGE = 500


def _gamma_takes_lower(a: Node, x: Node) -> Node:
    return x < a + 1


def _gamma_term(a: Node, x: Node, k: Node) -> tuple[Node, list[Node]]:
    """The variable of integration is x·exp(±u)."""
    is_lower = _gamma_takes_lower(a, x)
    scale = 1 / (1 + absolute(x - a) + sqrt(x))
    u, weight = node_and_weight(k, scale, where(is_lower, 1 / a, 0))
    change = where(is_lower, -u, u)
    return weight * exp(a * change - x * expm1(change)), [change]


def _lower_gamma_ball(a: arb, x: arb) -> arb:
    """Arb's own function takes seconds at a large shape, and loses most of its digits."""
    if x > a + 1:
        return 1 - x.gamma_upper(a, regularized=1)
    # Arb bounds the rest of the series.
    terms = ctx.prec + int(float(a) + 3 * (ctx.prec * float(a)) ** 0.5)
    return x**a * (-x).exp() * (a + 1).rgamma() * acb(x).hypgeom([1], [a + 1], n=terms).real


def _beta_takes_lower(a: Node, b: Node, x: Node) -> Node:
    return x * (a + b + 2) < a + 1


def _beta_term(a: Node, b: Node, x: Node, k: Node) -> tuple[Node, list[Node]]:
    """The logit of the variable of integration is that of x, ±u."""
    is_lower = _beta_takes_lower(a, b, x)
    scale = 1 / (1 + absolute((a + b) * x - a) + sqrt((a + b) * x * (1 - x)))
    u, weight = node_and_weight(k, scale, 1 / where(is_lower, a, b))
    # Of x and 1 - x, one falls to 0 and the other rises to 1.
    falling, rising = where(is_lower, x, 1 - x), where(is_lower, 1 - x, x)
    capped = build("min", u, _LARGE)
    fall, rise = -log1p(rising * expm1(capped)) - (u - capped), -log1p(falling * expm1(-u))
    changes = [where(is_lower, fall, rise), where(is_lower, rise, fall)]
    return weight * exp(a * changes[0] + b * changes[1]), changes


def _log_beta(a: Node, b: Node) -> Node:
    return loggamma(a) + loggamma(b) - loggamma(a + b)


def _beta_slopes(a: Node, b: Node, x: Node) -> dict[By, Node]:
    return {
        (0,): log(x) - polygamma(0, a) + polygamma(0, a + b),
        (1,): log1p(-x) - polygamma(0, b) + polygamma(0, a + b),
        (0, 0): polygamma(1, a + b) - polygamma(1, a),
        (0, 1): polygamma(1, a + b),
        (1, 1): polygamma(1, a + b) - polygamma(1, b),
    }


def _lower_beta_ball(a: arb, b: arb, x: arb, rest: arb) -> arb:
    """`rest` is 1 - x. Arb is quick only in the smaller tail."""
    if x * (a + b + 2) > a + 1:
        return 1 - rest.beta_lower(b, a, regularized=1)
    return x.beta_lower(a, b, regularized=1)


def _beta_density_ball(a: arb, b: arb, x: arb) -> arb:
    log_beta = a.lgamma() + b.lgamma() - (a + b).lgamma()
    return ((a - 1) * x.log() + (b - 1) * (1 - x).log() - log_beta).exp()


def _between(a: Node, b: Node, low: Node, high: Node) -> Node:
    return build("betainc", a, b, high) - where(equal(low, 0), 0, build("betainc", a, b, low))


_GAMMA = Tails(
    "gammainc",
    "gammaincc",
    ("a",),
    domain=lambda a, x: (a > 0) & (x >= 0),
    log_density=lambda a, x: (a - 1) * log(x) - x - loggamma(a),
    log_density_slopes=lambda a, x: {(0,): log(x) - polygamma(0, a), (0, 0): -polygamma(1, a)},
    ends=(0,),
    off_ends=lambda x: (x > 0, TRUE),
    takes_lower=_gamma_takes_lower,
    log_scale=lambda a, x: a * log(x) - x - loggamma(a),
    term=_gamma_term,
    balls=BallLaw(
        _lower_gamma_ball,
        lambda a, x: x.gamma_upper(a, regularized=1),
        lambda a, x: ((a - 1) * x.log() - x - a.lgamma()).exp(),
    ),
    sympy=lambda sympy, a, x: sympy.lowergamma(a, x) / sympy.gamma(a),
)
_BETA = Tails(
    "betainc",
    "betaincc",
    ("a", "b"),
    domain=lambda a, b, x: (a > 0) & (b > 0) & (x >= 0) & (x <= 1),
    log_density=lambda a, b, x: (a - 1) * log(x) + (b - 1) * log1p(-x) - _log_beta(a, b),
    log_density_slopes=_beta_slopes,
    ends=(0, 1),
    off_ends=lambda x: (x > 0, x < 1),
    takes_lower=_beta_takes_lower,
    log_scale=lambda a, b, x: a * log(x) + b * log1p(-x) - _log_beta(a, b),
    term=_beta_term,
    balls=BallLaw(
        lambda a, b, x: _lower_beta_ball(a, b, x, 1 - x),
        lambda a, b, x: _lower_beta_ball(b, a, 1 - x, x),
        _beta_density_ball,
    ),
    sympy=lambda sympy, a, b, x: sympy.betainc_regularized(a, b, 0, x),
)

ROWS = (
    *_GAMMA.rows(),
    *_BETA.rows(),
    # SymPy's forms, so that they can be read back.
    Function(
        "lowergamma", arguments=("a", "x"), means=lambda a, x: gamma(a) * build("gammainc", a, x)
    ),
    Function("betainc_regularized", arguments=("a", "b", "low", "high"), means=_between),
)
