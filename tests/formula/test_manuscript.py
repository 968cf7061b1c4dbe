from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import derivs
from derivs.errors import InputError, LimitError

PAPER = Path(__file__).with_name("paper.tex")
PARAMETERS = {"y": "real", "mu": "real", "sigma": "(0, oo)"}
MODEL = derivs.Model(manuscript=PAPER, parameters=PARAMETERS, define={"ell": r"$\eqref{eq:ell}$"})


def read(folder, text, label="a"):
    (folder / "main.tex").write_text(text, encoding="utf-8")
    model = derivs.Model(manuscript=folder / "main.tex", parameters=PARAMETERS)
    return model.read(rf"$\eqref{{{label}}}$")


def equation(body):
    return rf"\begin{{equation}} {body} \label{{a}} \end{{equation}}"


@pytest.mark.parametrize(
    ("label", "line", "text"),
    [
        ("ell", 21, "ell = -log(sigma) - (y - mu)^2/(2*sigma^2)"),
        ("mu", 26, "partial(ell, mu) = (y - mu)/sigma^2"),
        ("sigma", 27, "-partial(ell, sigma) = 1/sigma - (y - mu)^2/sigma^3"),
        ("step", 30, "-partial(ell, sigma) = (sigma^2 - (y - mu)^2)/sigma^3"),
        ("chain", 33, "partial(ell, mu, mu) = -sigma^-2 = -1/sigma^2"),
        ("split", 38, "partial(ell, mu, 3) = abs(y - mu) - sign(y - mu)*(y - mu)"),
        ("multline", 42, "ell + log(sigma) + (y - mu)^2/(2*sigma^2) = 0"),
        ("local", 44, "mu = mu"),
        ("after", 45, "y - mu = y - mu"),
        ("cases", 48, "abs(y) = where(y >= 0, y, -y)"),
    ],
)
def test_a_label_gives_its_equation_and_line(label, line, text):
    reading = MODEL.read(rf"$\eqref{{eq:{label}}}$")
    assert reading.node is MODEL.read(text).node
    assert reading.origin == f"paper.tex:{line}"


@pytest.mark.parametrize(
    ("label", "message"),
    [
        ("eq:bad", r"paper.tex:50 .*unknown macro `\\undefined`"),
        ("eq:sigam", "no label `eq:sigam`. Did you mean `eq:sigma`"),
        ("sec:cases", "paper.tex:46: `sec:cases` is not the label of an equation"),
    ],
)
def test_an_error_points_into_the_manuscript(label, message):
    with pytest.raises(InputError, match=message):
        MODEL.read(rf"$\eqref{{{label}}}$")


def test_inputs_are_followed_and_their_changes_noticed(tmp_path):
    (tmp_path / "parts").mkdir()
    (tmp_path / "parts" / "body.tex").write_text("\n" + equation(r"\z = \w"))
    (tmp_path / "mine.sty").write_text(r"\def\w{y}")
    for name in ("mu", "pi"):
        (tmp_path / "macros.tex").write_text(rf"\newcommand{{\z}}{{\{name}}}")
        reading = read(tmp_path, "\\usepackage{bm,mine}\\input macros\n\\include{parts/body}")
        assert reading.node is MODEL.read(f"{name} = y").node
        assert reading.origin == "parts/body.tex:2"


@pytest.mark.parametrize(
    ("rows", "text"),
    [
        (r"y &= \mu \label{a} \\ &+ I(y > 0)", "y = mu + where(y > 0, 1, 0)"),
        (r"y &= \mu \label{a} \\ &+ 1 = 2", "y = mu + 1 = 2"),
        (r"y &= \mu \label{a} \\ &= 1 \\ &\le 2", "y = mu = 1"),
        (r"y &= \mu \label{a} \\ -y &= 1", "y = mu"),
        (r"y &= \left(\mu \right. \\ &\left. - 1\right) \label{a} \\ 1 &= 2", "y = mu - 1"),
        (r"&y \\ &= \mu \times \\ &\quad \sigma \label{a} \\ &\mu = 1", "y = mu*sigma"),
        (r"y &= \left\{\begin{array}{l} 1 & y > 0 \end{array}\right. \\ y &= 1 \label{a}", "y = 1"),
        (r"y &= 1 \label{b} \\* &{}= 2 \\ &\overset{(a)}{=} 3 \label{a}", "y = 2 = 3"),
    ],
)
def test_a_label_takes_all_the_rows_of_its_equation_and_no_others(tmp_path, rows, text):
    reading = read(tmp_path, rf"\begin{{align}} {rows} \end{{align}}")
    assert reading.node is MODEL.read(text).node


def test_a_step_after_an_approximation_is_not_taken_for_exact(tmp_path):
    text = r"\begin{align} y &\approx \mu \label{b} \\ &= \mu \label{a} \end{align}"
    with pytest.raises(InputError, match="not an equality"):
        read(tmp_path, text)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (r"\input{main}", "inputs itself"),
        (r"\input{gone}", "`gone.tex`, which is missing"),
        (equation("y") + "\n" + equation("y"), "given again at main.tex:2"),
        (r"\begin{equation} y \label{a}", "never ended"),
        (r"\def\z(#1){#1}" + equation(r"\z(y)"), "cannot be expanded"),
        (r"\ifx\a\b \def\z{y} \else \def\z{\mu} \fi" + equation(r"\z"), "cannot decide"),
        (r"\newcommand{\z}{y" + equation("y"), "never closed"),
    ],
)
def test_a_manuscript_that_leaves_doubt_is_refused(tmp_path, text, message):
    with pytest.raises(InputError, match=message):
        read(tmp_path, text)


@pytest.mark.parametrize("macro", [r"\def\z{\z}", r"\def\z{\z\z}", r"\def\z{\z\label{b}}"])
def test_expansion_is_bounded(tmp_path, macro):
    with pytest.raises(LimitError, match=r"macro `\\z`"):
        read(tmp_path, macro + equation(r"\z"))


@settings(max_examples=60)
@given(st.integers(0, 1700), st.integers(0, 12), st.sampled_from(["", *"{}\\&#[]%", r"\end"]))
def test_a_damaged_manuscript_gives_a_reading_or_our_own_error(tmp_path, at, cut, pasted):
    text = PAPER.read_text(encoding="utf-8")
    for label in ("eq:local", "eq:cases", "eq:step"):
        try:
            assert read(tmp_path, text[:at] + pasted + text[at + cut :], label).origin
        except InputError as error:
            assert error.place and error.remedy
