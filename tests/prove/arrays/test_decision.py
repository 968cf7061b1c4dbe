"""Claims on arrays: verdicts, conditions, counterexamples and bad input."""

import random
import re
import time
import tomllib
from functools import cache
from pathlib import Path

import pytest

import derivs
from derivs.errors import InputError
from derivs.prove.arrays.decision import one_entry
from derivs.prove.arrays.search import SizeSearch
from derivs.prove.decision import decide, proves

HERE = Path(__file__).parent
CASES = sorted((HERE.parents[1] / "cases" / "arrays").glob("*/*.toml"))
_, *BLOCKS = re.split(r"^\[\w+\]$", (HERE / "claims.txt").read_text(), flags=re.MULTILINE)
CLAIMS = [
    pytest.param(block, line[2:], line[0] == "T", id=line[:60])
    for block in BLOCKS
    for line in block.splitlines()
    if line[:2] in ("T ", "F ")
]
SLIPS = [
    *((" + ", " - "), (" - ", " + "), ("[t]", "[t - 1]"), ("[t - 1]", "[t]"), (".T", "")),
    *((", 2, n", ", 1, n"), (", 2, n", ", 3, n"), ("n - 1", "n"), (" @ ", ".T @ "), ("2*", "")),
    *(("[j]", "[k]"), ("[i]", "[1]"), ("<=", "<"), (", 1, t", ", 2, t"), ("/p", ""), ("^2", "")),
]


@cache
def model_of(block):
    keys = "\n".join(line[2:] for line in block.splitlines() if line.startswith("| "))
    return derivs.Model(**tomllib.loads(keys))


def decision(model, claim):
    return decide(*model.comparable(claim).args, model.domain, time.monotonic() + 60)


@pytest.mark.parametrize("path", CASES, ids=lambda path: path.stem)
def test_a_case_is_decided_as_text_and_as_latex(path):
    model = derivs.load(path)
    for claim in model.claims.values():
        found = decision(model, claim)
        assert found.status == {"true": "proved", "false": "refuted"}[path.parent.name]
        if smallest := re.search("Smallest failing size: (.*)[.]", path.read_text()):
            sizes = dict(pair.split(" = ") for pair in smallest[1].split(", "))
            assert sizes.items() <= found.counterexample.point.items()


@pytest.mark.parametrize(("block", "claim", "is_true"), CLAIMS)
def test_a_claim_is_decided(block, claim, is_true):
    assert decision(model_of(block), claim).status == ("proved" if is_true else "refuted")


def slipped(claim, rng):
    places = [(m.start(), *slip) for slip in SLIPS for m in re.finditer(re.escape(slip[0]), claim)]
    at, old, new = rng.choice(places or [(0, "", "")])
    return claim[:at] + new + claim[at + len(old) :]


def is_proved_though_false(model, claim, seconds):
    try:
        sides = model.comparable(claim).args
    except InputError:
        return False
    if not proves(*sides, model.domain, time.monotonic() + seconds):
        return False
    return SizeSearch(*one_entry(*sides, model.domain), None).up_to(3) is not None


@pytest.mark.parametrize("seed", range(25))
def test_the_algebra_proves_no_slip_that_fails_when_written_out(seed):
    rng = random.Random(seed)
    block, claim, _ = rng.choice([row for row in CLAIMS if row.values[2]]).values
    assert not is_proved_though_false(model_of(block), slipped(claim, rng), 0.3)


MODEL = derivs.Model(
    sizes=["n", "p"], parameters={"X": "real[n, p]", "y": "real[n]", "beta": "real[p]"}
)


def test_an_inverse_is_a_condition_on_the_sizes():
    verdict = derivs.check(MODEL, "partial(logdet(X.T @ X), X) = 2*X @ inv(X.T @ X)")
    assert verdict.conditions == ("p <= n", "det(X.T @ X) != 0")


def test_an_axis_that_may_be_empty_is_a_condition():
    model = derivs.Model(sizes=["K"], parameters={"a": "real[K - 1]"})
    assert derivs.check(model, "partial(a @ a, a) = 2*a").conditions == ("K - 1 >= 1",)


def test_sides_of_different_shapes_are_refuted():
    verdict = derivs.check(MODEL, "partial(X @ beta, beta) = X.T")
    assert verdict.status == "refuted"
    assert "[n, p]" in verdict.message and "[p, n]" in verdict.message


def test_a_counterexample_is_printed_as_matrices():
    verdict = derivs.check(MODEL, "(X.T @ X)[j, k] = sum(X[i, j], i)*sum(X[i, k], i)")
    assert re.search(r"n = 2, p = 1, j = 1, k = 1, X = \[\[\S+\], \[\S+\]\]", verdict.message)
    column = [eval(verdict.counterexample[f"X[{i}, 1]"]) for i in (1, 2)]
    assert float(verdict.values[0]) == pytest.approx(column[0] ** 2 + column[1] ** 2)


@pytest.mark.parametrize("sign", ["", "-"])
def test_a_difference_that_a_glance_saw_is_found_again(sign):
    sides = MODEL.comparable(f"sum(abs(y[i]), i) = {sign}sum(y[i], i)").args
    search = SizeSearch(*one_entry(*sides, MODEL.domain), None)
    assert search.at((1,), describe=False)
    found = search.at((1,))
    assert found and (eval(found.point["y[1]"]) > 0) == bool(sign)


def test_a_term_with_too_many_indices_is_undecided():
    model = derivs.Model(sizes=["n"], parameters={"A": "real[n, n]"})
    chain = " @ ".join("A" * 70)
    found = decision(model, f"trace({chain}) = trace(({chain}).T @ eye(n) + A - A.T)")
    assert found.status == "undecided" and "64" in found.message


@pytest.mark.parametrize(
    ("claim", "cause"),
    [
        ("X @ y = y", r"\[n, p\] and \[n\]"),
        ("y + beta = y", r"\[n\] and \[p\]"),
        ("sum(y[i]*beta[i], i) = 0", "`i` runs over axes of different sizes, n and p"),
        ("inv(X) = X", r"square matrix, not \[n, p\]"),
        ("sum(y[t - 1], t, 1, n) = 0", "from 0 to n - 1"),
        ("sum(y[s]*y[k]*y[t], s, k, t) = y[k]*y[t]", "could be the ends"),
        ("y[0] = 0", "counted from 1"),
        ("y[i, j] = 0", "too many"),
        ("sum(y) = 0", "Name the index"),
        ("delta(i, j) = 0", "no range"),
        ("y[i] = z", "unknown name `z`"),
    ],
)
def test_a_mismatch_within_a_side_is_an_error(claim, cause):
    with pytest.raises(InputError, match=cause):
        MODEL.expand(claim)


@pytest.mark.parametrize(
    ("define", "cause"),
    [
        ({"h[t]": "h[t - 1] + y[t]"}, r"\[define\] h: this recurrence has no start"),
        ({"h[1]": "0", "h[t]": "h[t - 2] + y[t]"}, "no start, or too few"),
        ({"h[1]": "0", "h[t]": "h[t] + y[t]"}, "depends on itself"),
        ({"h[1]": "0"}, "only single entries"),
        ({"f": "y[i]"}, r"\[define\] f: the index `i` is bound by nothing"),
    ],
)
def test_a_bad_definition_is_an_error(define, cause):
    with pytest.raises(InputError, match=cause):
        derivs.Model(sizes=["n"], parameters={"y": "real[n]"}, define=define)


def test_a_chosen_sample_has_no_derivative_by_the_whole_column():
    with pytest.raises(InputError, match="the formula chooses one"):
        derivs.Model(samples="n", data={"y": "real"}).expand("partial(y[i], y)")


@pytest.mark.parametrize(
    "claim",
    ["C[t] + log(y[t]) = t + 2*log(y[t])", "D[t] + sqrt(x[t]) = sqrt(x[t])*(1 + abs(x[t]) - x[t])"],
)
def test_no_induction_steps_from_a_term_at_which_the_claim_is_undefined(claim):
    model = derivs.Model(
        sizes=["n"],
        parameters={"x": "real[n]", "y": "binary[n]"},
        define={
            **{"C[1]": "y[1]", "C[t]": "C[t - 1] + y[t]"},
            **{"D[1]": "abs(x[1]) - x[1]", "D[t]": "D[t - 1] + abs(x[t]) - x[t]"},
        },
    )
    assert not proves(*model.comparable(claim).args, model.domain, time.monotonic() + 60)


def test_a_power_of_zero_is_not_proved_by_a_condition_that_never_holds():
    assert decision(MODEL, "0^(n - 1) = 0").status != "proved"


@pytest.mark.parametrize("formula", ["partial(partial(u @ u, x), z)", "partial(u @ u, z, u)"])
def test_a_definition_cannot_be_held_where_an_inner_derivative_moves_it(formula):
    model = derivs.Model(
        sizes=["n"], parameters={"x": "real[n]", "c": "real"}, define={"z": "c*x", "u": "c*z"}
    )
    with pytest.raises(InputError, match=r"moves with|not a variable"):
        model.expand(formula)


def test_square_brackets_still_define_a_function_in_a_model_without_arrays():
    model = derivs.Model(parameters={"x": "real"}, define={"f[u]": "u^2"})
    assert decision(model, "partial(f[x], x) = [x + x]").status == "proved"


def test_the_algebra_leaves_out_no_kink_that_fills_a_part_of_the_domain():
    model = derivs.Model(sizes=["n"], parameters={"x": "real[n]", "y": "binary[n]"})
    slope = "partial(sum(max(y[t]*x[t], 0), t), x[k]) = Piecewise(({}, y[k]*x[k] >= 0), (0, True))"
    assert proves(*model.comparable(slope.format("y[k]")).args, model.domain)
    assert not proves(*model.comparable(slope.format("1")).args, model.domain)
