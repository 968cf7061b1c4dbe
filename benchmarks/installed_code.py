"""Checks the derivatives of statsmodels and the losses of scikit-learn, as they are installed."""

import numpy as np
import statsmodels.api as sm
from sklearn._loss import loss
from sklearn.linear_model._linear_loss import LinearModelLoss
from sklearn.neural_network._base import poisson_loss, squared_loss

import derivs

DERIVATIVES = {"score": "partial(L, params)", "hessian": "partial(L, params, params)"}


def regression(term: str, response: str, params: str = "beta", **keys) -> derivs.Model:
    return derivs.Model(
        sizes=["p"],
        samples="n",
        data={"x": "real[p]", "y": response},
        parameters={"beta": "real[p]", "alpha": "(0, oo)"},
        define={"eta": "x @ beta", "L": f"sum({term})", "params": params},
        **keys,
    )


def statsmodels_checks():
    negative_binomial = (
        "loggamma(y + 1/alpha) - loggamma(1/alpha) + y*(eta + log(alpha))"
        " - (y + 1/alpha)*log(1 + alpha*exp(eta))"
    )
    probit, both = "log(Phi((2*y - 1)*eta))", "concat(beta, alpha)"
    models = [
        (sm.Logit, "", regression("y*eta - log(1 + exp(eta))", "binary")),
        (sm.Probit, "", regression(probit, "binary")),
        (sm.Probit, ", |eta| < 8", regression(probit, "binary", assume=["-8 < eta < 8"])),
        (sm.Poisson, "", regression("y*eta - exp(eta)", "count")),
        (sm.NegativeBinomial, "", regression(negative_binomial, "count", both)),
    ]
    for kind, case, model in models:
        fitted = kind([0, 1, 1], np.eye(3))
        fitted._transparams = False  # take alpha, and not its logarithm
        for method, formula in DERIVATIVES.items():

            def wrapper(x, y, params, fitted=fitted, method=method):
                fitted.exog, fitted.endog = x, y
                return getattr(fitted, method)(params)

            yield f"{kind.__name__}.{method}{case}", model, formula, wrapper


def scikit_learn_checks():
    losses = {
        loss.HalfPoissonLossArrayAPI(xp=np, device="cpu"): ("exp(eta) - y*eta", "count"),
        loss.HalfBinomialLossArrayAPI(xp=np, device="cpu"): ("log(1 + exp(eta)) - y*eta", "binary"),
        loss.HalfGammaLoss(): ("eta + y*exp(-eta)", "(0, oo)"),
    }
    for base, (term, response) in losses.items():
        linear = LinearModelLoss(base, fit_intercept=False)

        def gradient(x, y, beta, linear=linear):
            return linear.gradient(beta, x, y)

        yield (
            f"{type(base).__name__}, gradient",
            regression(term, response),
            "partial(L, beta)/n",
            gradient,
        )
    pairs = derivs.Model(data={"y_true": "count", "y_pred": "(0, oo)"})
    yield "squared_loss", pairs, "mean((y_true - y_pred)^2)/2", squared_loss
    yield (
        "poisson_loss",
        pairs,
        "mean(xlogy(y_true, y_true/y_pred) - y_true + y_pred)",
        poisson_loss,
    )


if __name__ == "__main__":
    for name, model, formula, function in (*statsmodels_checks(), *scikit_learn_checks()):
        verdict = derivs.check_function(model, formula, function)
        print(f"{name}: {verdict.status}. {'' if verdict else verdict.message}")
