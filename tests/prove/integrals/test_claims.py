"""Textbook expectations and integrals. After `?` stands one that must never be proved."""

import re
from functools import cache
from pathlib import Path

import pytest

import derivs
from derivs.formula.laws.table import LAWS
from derivs.prove.decision import decide

PARAMETERS = dict.fromkeys("abcks", "(0, oo)") | {"m": "real", "x": "real", "n": "count"}
PARAMETERS |= dict.fromkeys("pq", "(0, 1)")


def claims():
    for line in Path(__file__).with_name("claims.txt").read_text().splitlines():
        if line.startswith("law "):
            law = line.removeprefix("law ")
        elif line and not line.startswith("#"):
            yield law, line


@cache
def model_of(line):
    domain, law = line.split(" | ")
    keys = {
        "parameters": PARAMETERS,
        "data": {"y": domain},
        "functions": ["f(u, v)", "g(u)", "h(u)"],
    }
    if not re.search(rf"\b({'|'.join(LAWS)})\(", law):
        kind = "discrete" if domain in ("binary", "count", "integer") else "continuous"
        return derivs.Model(**keys, laws={"y": kind}, loglik="l", define={"l": law})
    is_named = re.fullmatch(r"\w+\([^()]*\)", law)
    return derivs.Model(
        **keys, laws={"y": law}, define={"l": f"logpdf({law}, y)"} if is_named else {}
    )


@pytest.mark.parametrize(("law", "claim"), list(claims()))
def test_a_claim_is_decided_rightly(law, claim):
    model = model_of(law)
    status = decide(*model.comparable(claim.lstrip("!?")).args, model.domain).status
    if claim.startswith("?"):
        assert status != "proved"
    else:
        assert status == ("refuted" if claim.startswith("!") else "proved")


def test_a_proof_by_parts_lists_what_it_assumes_at_the_ends():
    # For f = 1/sqrt(1 + t^2) the integral converges, to 2.
    model = derivs.Model(parameters={"a": "real"}, functions=["f(t): (0, oo)"])
    verdict = derivs.check(model, "integral(f(t) + t*f'(t), t, -oo, oo) = 0")
    assert "integration by parts leaves no boundary terms" in verdict.conditions


@pytest.mark.parametrize(
    ("law", "mass"),
    [
        # The masses are from mpmath's quadrature.
        ("(0, oo) | -a*y - y^3", "it is 0.568889"),
        ("real | -exp(y) - a*y^2", "it is 0.662308"),
        ("count | -a*y^2", "it is 1.386318"),
        ("real | -a*sqrt(1 + y^2)", "it is at least 1.203814"),
    ],
)
def test_a_density_with_another_mass_and_no_closed_form_is_an_error(law, mass):
    model = model_of(law)
    with pytest.raises(derivs.InputError, match=f"does not have mass 1: at a = 1 {mass}"):
        decide(*model.comparable("expect(y^2) = a").args, model.domain)
