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
        (r"\def\z((#1)){#1}" + equation(r"\z((y))"), "cannot be expanded"),
        (r"\def\z(#1){#1}" + equation(r"\z y"), "lacks its `.`"),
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


@pytest.mark.parametrize(
    ("text", "meaning"),
    [
        (r"{\global\def\z{\mu}}", "mu"),
        (r"{{\global\long\def\z{\mu}}}", "mu"),
        (r"\begingroup\global\let\z\mu\endgroup", "mu"),
        (r"{\global\let\w\mu \def\z{\mu}}", "y"),
        (r"\bgroup\def\z{\mu}\egroup \[ \def\z{\mu} \]", "y"),
        (r"\newcommand{\set}[1]{\renewcommand{\z}{#1}}\set{\mu}", "mu"),
        (r"\newcommand{\set}{\def\z{\mu}}{\set}", "y"),
        (r"\def\set#1{\def\w##1{##1#1}}\set\mu \def\z{\w{2}}", "2*mu"),
        (r"\def\set#1{\expandafter\def\csname #1\endcsname{\mu}}\set{z}", "mu"),
        (r"\newenvironment{own}{\def\z{\mu}}{}\begin{own}\end{own}", "y"),
        (r"\newif\ifown {\owntrue} \ifown\def\z{\mu}\fi", "y"),
        (r"\newif\ifown {\global\owntrue} \ifown\def\z{\mu}\fi", "mu"),
        (r"\newif\ifown \let\ifown\iftrue \ifown\def\z{\mu}\fi", "mu"),
        (r"\newif\ifown \def\on{\owntrue}\on \ifown\def\z{\mu}\fi", "mu"),
        (r"\AtBeginDocument{\def\z{\mu}}\def\z{1}\begin{document}", "mu"),
        (r"\providecommand{\mu}{2}\def\z{\mu}", "mu"),
        (r"\def\loop#1{\label{b}\loop}\loop", "y"),
        (r"\def\w{\w\label{b}}\begin{equation}\w\end{equation}", "y"),
        (r"\href{a%20b}{c} \lstinline|\def\z{1}| \input{loop} ", "y"),
    ],
)
def test_the_definition_in_force_is_used(tmp_path, text, meaning):
    (tmp_path / "loop.tex").write_text(r"\input{loop}")
    assert read(tmp_path, r"\def\z{y}" + text + equation(r"\z")).node is MODEL.read(meaning).node


@pytest.mark.parametrize(
    "text",
    [
        r"\ifthenelse{\equal{a}{b}}{}{\def\z{\mu}}",
        r"\IfFileExists{other}{\gdef\z{\mu}}{}",
        r"\newcommand{\run}[1]{#1}\run{\def\z{\mu}}",
        r"\newif\ifown \ifx ab\owntrue\fi \ifown\def\z{\mu}\fi",
        r"\unless\iftrue\def\z{\mu}\fi",
        r"\ifx ab\def\sigma{\mu}\fi \def\z{\sigma}",
        r"\def\set((#1)){\def\z{#1}}\set((\mu))",
        r"\def\w{\def\z{\mu}\w}\w",
        r"\csdef{z}{\mu}",
        r"\appto\z{+1}",
        r"\expandafter\def\expandafter\z\expandafter{\z+1}",
        r"\def\w{z}\expandafter\def\csname\w\endcsname{\mu}",
        r"\newcommand{\z}{\mu}",
        r"$\def\z{\mu}$",
    ],
)
def test_a_macro_in_doubt_stops_only_the_equations_that_use_it(tmp_path, text):
    text = r"\def\z{y}" + text + equation(r"\z") + r"\begin{equation} y \label{c} \end{equation}"
    with pytest.raises(InputError, match="cannot be expanded"):
        read(tmp_path, text)
    assert read(tmp_path, text, "c").node is MODEL.read("y").node


def test_a_local_class_is_followed(tmp_path):
    (tmp_path / "own.cls").write_text(r"\renewcommand{\sigma}{\mu}")
    assert (
        read(tmp_path, r"\documentclass{own}" + equation(r"\sigma")).node is MODEL.read("mu").node
    )


def test_a_bad_byte_stops_only_the_equation_that_holds_it(tmp_path):
    text = "Hölder" + equation("y") + r"\begin{equation} y ± 1 \label{b} \end{equation}"
    (tmp_path / "main.tex").write_text(text, encoding="latin-1")
    model = derivs.Model(manuscript=tmp_path / "main.tex", parameters=PARAMETERS)
    assert model.read(r"$\eqref{a}$").node is model.read("y").node
    with pytest.raises(InputError, match=r"main\.tex:1"):
        model.read(r"$\eqref{b}$")


@settings(max_examples=60)
@given(st.integers(0, 1700), st.integers(0, 12), st.sampled_from(["", *"{}\\&#[]%", r"\end"]))
def test_a_damaged_manuscript_gives_a_reading_or_our_own_error(tmp_path, at, cut, pasted):
    text = PAPER.read_text(encoding="utf-8")
    for label in ("eq:local", "eq:cases", "eq:step"):
        try:
            assert read(tmp_path, text[:at] + pasted + text[at + cut :], label).origin
        except InputError as error:
            assert error.place and error.remedy
