"""The cases through `check`, as text and as LaTeX, and the labels of the cases we wrote."""

import random
import re
from pathlib import Path

import pytest
from prove.oracle import Oracle, mp

import derivs

CASES = Path(__file__).parents[1] / "cases"
DIAGNOSES = {
    **{"bernoulli-logit": "domain", "binomial": "term", "cauchit-d4": "order", "gumbel": "term"},
    **{"gumbel-d2": "domain", "laplace": "symbol", "logdet-abs": "term", "nb2": "factor"},
    **{"lq-dJ-l1": "partial-for-total", "quadratic-gradient": "term", "rbf-plain": "factor"},
    **{"squash-scale": "term", "t-loc": "sign", "xlogy": "domain"},
}


def cases(pattern):
    paths = sorted(CASES.glob(f"{pattern}/*.toml"))
    ids = ["/".join(path.with_suffix("").parts[-3:]) for path in paths]
    return pytest.mark.parametrize("path", paths, ids=ids)


def comment(path, label):
    return re.search(f"# {label}: (.*)", path.read_text())[1]


@cases("*derivatives/true")
def test_a_right_derivative_is_proved(path):
    assert derivs.check(path)


@cases("*derivatives/false")
def test_a_wrong_derivative_is_refuted_diagnosed_and_corrected(path):
    kind = comment(path, "Diagnosis") if "more" in path.parts[-3] else DIAGNOSES[path.stem]
    model = derivs.load(path)
    report = derivs.check(model)
    assert [(v.status, v.diagnosis and v.diagnosis.kind) for v in report] == [("refuted", kind)] * 2
    oracle = Oracle(model)
    for verdict in report:
        assert verdict.correction.startswith("$") == (verdict.name == "latex")
        assert oracle.gap(verdict.correction, oracle.random_point(random.Random(0))) < 1e-40


@pytest.mark.parametrize("folder", ["identities", "more-identities"])
def test_no_identity_is_misjudged_and_most_are_decided(folder):
    found = {path: derivs.check(path, timeout=20).status for path in CASES.glob(f"{folder}/*/*")}
    decided = {path: status for path, status in found.items() if status != "undecided"}
    truth = {"true": "proved", "false": "refuted"}
    assert decided == {path: truth[path.parent.name] for path in decided}
    assert len(decided) >= 0.9 * len(found) > 0


@cases("more-*/*")
def test_mpmath_confirms_the_label(path):
    model = derivs.load(path)
    oracle, draws = Oracle(model), random.Random(0)
    digits, tolerance = (450, 1e-200) if "identities" in path.parts[-3] else (160, 1e-40)
    with mp.workdps(digits):
        if path.parent.name == "true":
            gaps = [oracle.gap(model.claims["text"], oracle.random_point(draws)) for _ in range(4)]
            assert max(gaps) < tolerance
        else:
            point = dict(pair.split(" = ") for pair in comment(path, "Fails at").split(", "))
            assert oracle.inside(point)
            assert oracle.gap(model.claims["text"], [point]) > tolerance
